"""Step sizes η_1, η_2, …, fixed before any draw."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import Array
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
        return self.c / (np.asarray(t, float) + self.offset) ** self.power


def checked_step_size(step_size: StepSize) -> StepSize:
    """A number or an array as doubles that are finite and not negative. A schedule is checked when it is called."""
    return step_size if callable(step_size) else _not_negative(step_size)


def require_one_per_step(step_size: StepSize, steps: int) -> None:
    """An array of step sizes must be as long as the run."""
    if not callable(step_size) and (shape := np.shape(step_size)) not in ((), (steps,)):
        raise _wrong_shape(shape, steps)


def step_sizes(step_size: StepSize, done: int, steps: int) -> Array:
    """η for the ``steps`` steps that follow the first ``done``. A number or an array must be checked already."""
    if callable(step_size):
        given = sizes = _not_negative(_scheduled(step_size, np.arange(done + 1, done + steps + 1)))
    else:
        given = np.asarray(step_size, float)
        sizes = given[done : done + steps] if given.ndim else given
    if sizes.shape not in ((), (steps,)):
        raise _wrong_shape(given.shape, done + steps)
    return np.full(steps, sizes)


def _not_negative(values: ArrayLike) -> Array:
    sizes = real_array("step_size", values)
    if (least := sizes.min(initial=0)) < 0:
        raise ValueError(f"step_size must not be negative, got {least:g}.")
    return sizes


def _scheduled(schedule: Callable[[Array], ArrayLike], t: Array) -> ArrayLike:
    try:
        return schedule(t)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"step_size must take an array of step numbers, as PowerSchedule does, "
            f"but it raised {describe_error(error)}."
        ) from error


def _wrong_shape(shape: tuple[int, ...], steps: int) -> ValueError:
    return ValueError(
        f"step_size must be a number, a schedule or one value for each of the {steps} steps, got shape {shape}."
    )
