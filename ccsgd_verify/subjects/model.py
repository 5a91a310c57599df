"""What the checks need of a model, whichever framework it is written in."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from .._util.arrays import Array, take
from ..method.adapter import Form, Score
from .model_layout import Layout
from .model_watch import Watch

UNIT_AT_ZERO = 0.1  # the natural step in an array of weights that starts at zero, as biases often do
# Rows in one call of the model. Its hidden layers are far wider than a row, and should stay in the cache.
ROWS_AT_ONCE = 512


class Model(ABC):
    """A model and its loss, as functions of one vector θ of all its weights and of flat rows of data.

    Everything is computed in double precision, so that no verdict depends on the precision that the user trains in.
    Called as ``model(theta, z, y)``, it is a score: the gradient of each row's loss.
    """

    framework: ClassVar[str]
    rows_at_once = ROWS_AT_ONCE

    def __init__(self, name: str, layout: Layout, weights: Sequence[Array]) -> None:
        if not sum(array.size for array in weights):
            raise ValueError("The model has no parameters to train.")
        if any(np.iscomplexobj(array) for array in weights):
            raise ValueError(
                "The model has complex parameters, whose imaginary parts would be trained too. Keep them real: "
                "only the input is complex."
            )
        self.name, self.layout = name, layout
        self.theta0 = flatten(weights).astype(float)
        if not np.isfinite(self.theta0).all():
            raise ValueError("The model's parameters must be finite, but some are NaN or infinite.")
        sizes = [np.sqrt(np.square(array, dtype=float).sum() / max(array.size, 1)) for array in weights]
        self.units = np.repeat([size or UNIT_AT_ZERO for size in sizes], [array.size for array in weights])

    def __call__(self, theta: Array, z: Array, y: Array | None = None) -> Array:
        thetas = np.broadcast_to(theta, (len(z), len(self.theta0)))
        return np.concatenate([self._row_gradients(thetas[rows], z[rows], take(y, rows)) for rows in self._chunks(z)])

    def losses(self, theta: Array, z: Array, y: Array | None = None) -> Array:
        """Each row's loss (n,), which is complex if z is."""
        return np.concatenate([self._losses(theta, z[rows], take(y, rows)) for rows in self._chunks(z)])

    @property
    def loss(self) -> Score:
        """The loss as a score with one component, on which any analysis of scores can run."""
        return Score(self.losses, Form.BATCH, 1, is_model=True)

    def as_it_is_now(self) -> "Model":
        """The model without any code that was compiled for it, since a function that it calls may have changed."""
        return copy.copy(self)

    def as_evaluated(self) -> "Model":
        """The model without dropout."""
        return self

    def after(self, trained: Any) -> "Model":
        """The model with whatever else training has changed, beside θ."""
        return self

    def batch_loss(self, theta: Array, z: Array, y: Array | None) -> float:
        """What training minimises: the real part of the loss of a whole batch."""
        return float(self.losses(theta, z, y).real.mean())

    @abstractmethod
    def gradient(self, theta: Array, z: Array, y: Array | None) -> Array:
        """What training gets from a batch (p,): the gradient of the real part of its loss, by backpropagation."""

    @abstractmethod
    def watched(self, watch: Watch) -> Any:
        """A copy of what the user gave, for their training loop, that reports to ``watch``."""

    @abstractmethod
    def weights_of(self, trained: Any) -> list[Array]:
        """The arrays of weights in what a training loop returned. Raises a TypeError if that is no such model."""

    @abstractmethod
    def _losses(self, theta: Array, z: Array, y: Array | None) -> Array: ...

    @abstractmethod
    def _row_gradients(self, thetas: Array, z: Array, y: Array | None) -> Array: ...

    def _chunks(self, z: Array) -> list[slice]:
        return [slice(start, start + self.rows_at_once) for start in range(0, max(len(z), 1), self.rows_at_once)]


def flatten(arrays: Sequence[Array]) -> Array:
    return np.concatenate(arrays, axis=None)
