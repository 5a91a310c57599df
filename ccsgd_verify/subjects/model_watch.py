"""The record of what a training loop hands to its model, and of the gradients that come back."""

from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._util.arrays import Array
from .._util.quiet import quiet_depth

MOST_VALUES = 2**22  # inputs that are kept of one run: 64 MB
# Gradients at the output are kept for the first so many calls, and then for one call in so many.
FIRST_GRADIENTS, GRADIENT_STRIDE = 64, 61


@dataclass(frozen=True)
class Call:
    """One use of the model whose gradient was taken. What the framework does not show is None.

    Attributes
    ----------
    q, y
        The inputs (k, d), and the responses (k, ...).
    output, gradient
        What a module returned, and the gradient that the loop sent back into the watched function.
    """

    q: Array
    y: Array | None = None
    output: Any = None
    gradient: Array | None = None


@dataclass
class Watch:
    """Gathers the calls of one run, as far as memory allows, and counts all of them.

    Attributes
    ----------
    dim
        The numbers in one input.
    removes_v
        Whether the model is to get only the real part of its inputs, which undoes the correction.
    records
        Whether anything is to be recorded.
    sees_gradients
        Whether a call counts only once its gradient is taken. If not, evaluations count too.
    removes_floor
        Whether ``corrected_loss`` is to ignore its floor, which shows what the floor does to the loop.
    corrected
        For each call, whether its input had an imaginary part.
    complex_weights, stale_gradient
        Whether a weight had an imaginary part, and whether an optimiser got an earlier step's gradient again.
    has_floor
        Whether the loop gave ``corrected_loss`` a floor, which trades some bias for a smaller loss.
    finishers
        What must be done when the run ends.
    """

    dim: int
    removes_v: bool = False
    records: bool = True
    sees_gradients: bool = True
    removes_floor: bool = False
    calls: list[Call] = field(default_factory=list)
    corrected: list[bool] = field(default_factory=list)
    complex_weights: bool = False
    stale_gradient: bool = False
    has_floor: bool = False
    finishers: ExitStack = field(default_factory=ExitStack)
    _values: int = 0
    _depth: int = field(default_factory=quiet_depth)

    @property
    def is_probed(self) -> bool:
        """Whether the caller is one of our own guards, as in ``corrected_score``, and not the loop itself."""
        return quiet_depth() > self._depth

    def saw(self, q: Array, y: Array | None = None, output: Any = None, gradient: Array | None = None) -> None:
        count = len(self.corrected)
        self.corrected.append(bool(np.imag(q).any()))
        if self._values > MOST_VALUES:
            return
        rows = np.array(q, complex).reshape(-1, self.dim)
        self._values += rows.size
        if count >= FIRST_GRADIENTS and count % GRADIENT_STRIDE:
            output = gradient = None
        y, gradient = (None if values is None else np.array(values) for values in (y, gradient))
        self.calls.append(Call(rows, y, output, gradient))


RUNNING: ContextVar[Watch | None] = ContextVar("watch", default=None)


def keeps_floor() -> bool:
    """Tells the audit, if one is running this loop, that the loss has a floor, and asks whether it is to apply."""
    if watch := RUNNING.get():
        watch.has_floor = True
    return not (watch and watch.removes_floor)
