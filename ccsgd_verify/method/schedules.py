"""Step sizes η_1, η_2, …, fixed before any draw."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import Array
from .._util.tables import numeric_array
from .._util.text import describe_error
from .._util.validation import positive_number, real_array

StepSize = ArrayLike | Callable[[Array], ArrayLike]


@dataclass(frozen=True)
class PowerSchedule:
    """The step sizes η_t = c / (t + offset)^power, for t = 1, 2, ….

    Parameters
    ----------
    c
        The scale. With ``power`` 1, the squared error falls as 1/t once c exceeds 1 / (2 λ), where λ is the
        smallest eigenvalue of the Hessian.
    offset
        Shortens the first steps, which are the ones that diverge.
    power
        The rate theorems need 1/2 < power ≤ 1. With 0 the step size is constant.

    Examples
    --------
    >>> PowerSchedule(2, offset=3)(np.array([1, 2]))
    array([0.5, 0.4])
    """

    c: float
    offset: float = 0.0
    power: float = 1.0

    def __post_init__(self) -> None:
        positive_number("c", self.c)
        for name, value in (("offset", self.offset), ("power", self.power)):
            if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
                raise ValueError(f"{name} must be a finite number that is not negative, got {value!r}.")

    def __call__(self, t: ArrayLike) -> Array:
        """η at the step numbers t."""
        return np.asarray(self.c / (np.asarray(t, float) + self.offset) ** self.power)


def step_sizes(step_size: StepSize, done: int, steps: int) -> Array:
    """η for the ``steps`` steps that follow the first ``done``."""
    if callable(step_size):
        sizes = real_array("step_size", _scheduled(step_size, np.arange(done + 1, done + steps + 1)))
    else:
        sizes = numeric_array("step_size", step_size)
        sizes = real_array("step_size", sizes[done : done + steps] if sizes.ndim else sizes)
    if sizes.shape not in ((), (steps,)):
        raise _wrong_shape(np.shape(sizes if callable(step_size) else step_size), done + steps)
    if sizes.min() < 0:
        raise ValueError(f"step_size must not be negative, got {sizes.min():g}.")
    return np.broadcast_to(sizes, steps)


def checked_step_size(step_size: StepSize, steps: int | None) -> StepSize:
    """Checks a number or an array in full, and its length if the number of ``steps`` is known."""
    if callable(step_size):
        return step_size
    sizes = real_array("step_size", step_size)
    if sizes.ndim and steps is not None and sizes.shape != (steps,):
        raise _wrong_shape(sizes.shape, steps)
    given = len(sizes) if sizes.ndim else 1
    step_sizes(sizes, 0, max(given, 1))  # refuses negative values, and an empty array
    return sizes


def _scheduled(schedule: Callable[[Array], ArrayLike], t: Array) -> ArrayLike:
    try:
        return schedule(t)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"step_size must take an array of step numbers, as PowerSchedule does, "
            f"but it raised {describe_error(error, verbatim=True)}."
        ) from error


def _wrong_shape(shape: tuple[int, ...], steps: int) -> ValueError:
    return ValueError(
        f"step_size must be a number, a schedule or one value for each of the {steps} steps, got shape {shape}."
    )
