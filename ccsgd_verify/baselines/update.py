"""What a method subtracts from θ, before the step size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import Array
from .._util.validation import observations, parameters
from ..calling.form import adapt
from ..method.adapter import Score, ScoreFunction


@dataclass(frozen=True)
class Update:
    """Σ weight · Re g(θ; w + offset, y) over the ``terms`` (weight, offset), for each row of w (n, d).

    An offset is real or complex, and is either shared by the rows, (d,), or one for each, (n, d).

    >>> Update(np.array([[3.0]]), [(1.0, np.array([1j]))])(lambda theta, z: z**2, [0])
    array([[8.]])
    """

    w: Array
    terms: Sequence[tuple[float, Array | float]] = ((1.0, 0.0),)

    def __call__(self, score: ScoreFunction, theta: ArrayLike, y: ArrayLike | None = None) -> Array:
        """The update of each row, (n, p), for a bare ``score`` at ``theta``. ``y`` holds the rows' responses."""
        theta, (w, y) = parameters("theta", theta), observations(self.w, y)
        return self.of(adapt(score, theta, w, y), theta, y)

    def of(self, score: Score, theta: Array, y: Array | None) -> Array:
        """The update of each row, for a score that is already adapted and arguments that are already checked."""
        return np.asarray(sum(weight * score(theta, self.w + offset, y) for weight, offset in self.terms))
