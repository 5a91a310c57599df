"""The root finder: Newton's method on the mean of a score's rows, in preconditioned coordinates.

The preconditioner is refined at every iterate, so rescaling or shifting a column changes only the units. Where
the score is a gradient, Newton's step is first reversed along axes of negative curvature, so that the search goes
downhill and saddles repel it. A line search ends each step where the slope has mostly gone. It needs no loss,
since the slope of the loss along a step is the mean score times that step, and it never crosses a pole in θ.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import IntEnum
from itertools import count

import numpy as np

from .._util.arrays import Array
from .._util.precision import DOUBLE
from .derivatives import ROUGHLY_LINEAR, RowScores, nonlinearity
from .linearisation import CONVERGED, Linearisation, same_branch
from .preconditioner import Preconditioner, SingularError
from .stability import is_stable

# Newton's method takes under twenty steps on a regression; a search that takes this many is running away. So many
# halvings also bring back a step that overshoots by more than all the digits of double precision.
MAX_STEPS = 100
# Calls of the score that ``stable_root`` may make, for each of the p + 1 that a Jacobian takes. Where there is no
# root, a search could otherwise creep on for thousands.
MOST_JACOBIANS = 160
# A step ends where the slope along it has fallen to this share (Wolfe's curvature condition).
FLATTER = 0.5
# A loss that is still falling this many Newton steps away falls without bound.
RUNAWAY = 1e6
# Where a model fits exactly, standard errors vanish, and the last step is under this many roundings of θ.
LAST_DIGITS = 100


class Heading(IntEnum):
    """Which way a search moves on the loss, as the sign that it gives to the curvature. They are tried in turn."""

    DOWNHILL = 1
    EITHER = 0  # wherever Newton's step leads; the only choice if the score is not a gradient
    UPHILL = -1  # for the gradient of a log-likelihood


def roots_from(rows: RowScores, start: Linearisation, precision: float = DOUBLE) -> Iterator[Linearisation]:
    """The equation linearised about the root that each ``Heading`` leads to. Take as many as you need.

    Parameters
    ----------
    rows
        The score of each row (n, p), as a function of θ. It returns NaN where θ is outside its domain.
    start
        Where every search starts, in refined coordinates. It stays in the span of their directions.
    precision
        The relative rounding error of ``rows``.
    """
    for heading in [Heading.EITHER] if start.preconditioner.curvatures is None else Heading:
        with suppress(SingularError, np.linalg.LinAlgError):
            if found := _newton(rows, start, heading, precision):
                yield found


def stable_root(rows: RowScores, start: Array, directions: Array, precision: float = DOUBLE) -> Linearisation | None:
    """A root at which SGD can settle or, failing that, any root, sought along the ``directions`` (p, r) of θ.

    >>> data = np.array([[1.0], [2.0], [6.0]])
    >>> stable_root(lambda theta: np.exp(theta) - data, np.zeros(1), np.eye(1)).root.round(4)  # log 3
    array([1.0986])
    """
    unstable, calls = None, count()

    def affordable_rows(theta: Array) -> Array:
        if next(calls) > MOST_JACOBIANS * (len(start) + 1):
            raise SingularError  # which ends each search that is left
        return rows(theta)

    with suppress(SingularError):
        first = Linearisation.refined(affordable_rows, start, Preconditioner.unrefined(directions))
        for found in roots_from(affordable_rows, first, precision):
            if is_stable(found.preconditioner):
                return found
            unstable = unstable or found
    return unstable


def _newton(rows: RowScores, start: Linearisation, heading: Heading, precision: float) -> Linearisation | None:
    here = start
    for _ in range(MAX_STEPS):
        if not here.finite:
            return None
        size = np.abs(here.preconditioner.coordinates) @ np.maximum(np.abs(here.theta), np.abs(start.theta))
        only_rounding = np.linalg.norm(here.step) < LAST_DIGITS * precision * np.linalg.norm(size)
        if only_rounding or here.length_of(here.step) < CONVERGED:
            # At infinity, or along a ridge of roots, the Jacobian never settles. A forward difference shows a curved
            # ridge too, which a difference that suits a parabola hides.
            about_root = Linearisation.of(rows, here.root, here.preconditioner)
            return about_root if same_branch(here, about_root) else None
        if (theta := _next_iterate(rows, here, heading)) is None:
            return None
        here = Linearisation.refined(rows, theta, here.preconditioner)
    return None


def _next_iterate(rows: RowScores, here: Linearisation, heading: Heading) -> Array | None:
    # The slope is the score's component along ``weights``: negative at the start, and zero at Newton's point.
    step = weights = here.step
    preconditioner = here.preconditioner
    if heading is not Heading.EITHER and preconditioner.curvatures is not None:
        curvatures, axes = preconditioner.curvatures
        step = (axes * np.sign(heading * curvatures)) @ (axes.T @ step)
        weights = heading * preconditioner.hessian.T @ step
    move, combination = here.basis @ step, preconditioner.left @ weights
    length = line_search(lambda length: rows(here.theta + length * move) @ combination)
    return None if length is None else here.theta + length * move


def line_search(slopes: Callable[[float], Array]) -> float | None:
    """A length at which the mean of the rows' ``slopes`` along a step is much nearer zero than it is at 0.

    It advances over roughly linear stretches only: past a pole, such as a variance of 0, the score is near zero too.
    """
    behind = slopes(0)
    descent, reached, stretch = -behind.mean(), 0.0, 1.0
    for _ in range(MAX_STEPS):
        middle, ahead = slopes(reached + stretch / 2), slopes(reached + stretch)
        if nonlinearity(behind, middle, ahead) > ROUGHLY_LINEAR or ahead.mean() > FLATTER * descent:
            stretch /= 2
            continue
        reached, behind, stretch = reached + stretch, ahead, 2 * stretch
        if ahead.mean() >= -FLATTER * descent:
            break
        if reached > RUNAWAY:
            return None
    return reached or None
