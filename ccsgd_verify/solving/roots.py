"""The root finder: Newton's method on the mean of a score's rows, in preconditioned coordinates.

The preconditioner is refined at every iterate, so rescaling or shifting a column changes only the units. Where
the score is a gradient, Newton's step is first reversed along axes of negative curvature, so that the search goes
downhill and saddles repel it. A line search ends each step where the slope has mostly gone. It needs no loss,
since the slope of the loss along a step is the mean score times that step, and it never crosses a pole in θ.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum
from itertools import count

import numpy as np

from .._util.arrays import Array
from .._util.precision import DOUBLE
from .derivatives import ROUGHLY_LINEAR, nonlinearity
from .linearisation import CONVERGED, Linearisation, RowScores, same_branch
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


@dataclass(frozen=True)
class Root:
    """A root of the mean score, with the preconditioner of the last iterate and the equation linearised about it."""

    preconditioner: Preconditioner
    linearisation: Linearisation
    is_saddle: bool = False  # of a loss: the score is a gradient here and at the start, and curves both ways

    @property
    def theta(self) -> Array:
        return self.linearisation.root


def roots_from(
    rows: RowScores, start: Array, directions: Array | None = None, precision: float = DOUBLE
) -> Iterator[Root]:
    """The root that each ``Heading`` leads to. Take as many as you need.

    Parameters
    ----------
    rows
        The score of each row (n, p), as a function of θ. It returns NaN where θ is outside its domain.
    start
        Where every search starts. ``SingularError`` is raised if the Jacobian there is singular.
    directions
        (p, r): the directions of θ to search in. By default, all.
    precision
        The relative rounding error of ``rows``.

    Examples
    --------
    >>> data = np.array([[1.0], [2.0], [6.0]])
    >>> next(roots_from(lambda theta: np.exp(theta) - data, np.zeros(1))).theta.round(4)  # log 3
    array([1.0986])
    """
    directions = np.eye(len(start)) if directions is None else directions
    preconditioner, linearisation = Preconditioner.unrefined(directions).refined(rows, start)
    for heading in [Heading.EITHER] if preconditioner.curvatures is None else Heading:
        root = None
        with suppress(SingularError, np.linalg.LinAlgError):
            root = _newton(rows, preconditioner, linearisation, heading, precision)
        if root is not None:
            yield root


def stable_root(
    rows: RowScores, start: Array, directions: Array | None = None, precision: float = DOUBLE
) -> Root | None:
    """A root at which SGD can settle or, failing that, any root. The arguments are those of ``roots_from``."""
    unstable, calls = None, count()

    def rows_while_affordable(theta: Array) -> Array:
        if next(calls) > MOST_JACOBIANS * (len(start) + 1):
            raise SingularError  # which ends each search that is left
        return rows(theta)

    with suppress(SingularError):
        for root in roots_from(rows_while_affordable, start, directions, precision):
            if is_stable(root.preconditioner):
                return root
            unstable = unstable or root
    return unstable


def _newton(
    rows: RowScores, preconditioner: Preconditioner, linearisation: Linearisation, heading: Heading, precision: float
) -> Root | None:
    start, is_gradient = linearisation.theta, preconditioner.curvatures is not None
    for _ in range(MAX_STEPS):
        if not linearisation.finite:
            return None
        size = np.abs(preconditioner.coordinates) @ np.maximum(np.abs(linearisation.theta), np.abs(start))
        only_rounding = np.linalg.norm(linearisation.step) < LAST_DIGITS * precision * np.linalg.norm(size)
        if only_rounding or linearisation.step_length < CONVERGED:
            # At infinity, or along a ridge of roots, the Jacobian never settles. A forward difference shows a curved
            # ridge too, which a difference that suits a parabola hides.
            about_root = preconditioner.linearise(rows, linearisation.root)
            if not same_branch(linearisation, about_root):
                return None
            curvatures = np.ones(1) if preconditioner.curvatures is None else preconditioner.curvatures[0]
            return Root(preconditioner, about_root, is_gradient and bool(curvatures.min() < 0 < curvatures.max()))
        theta = _next_iterate(rows, preconditioner, linearisation, heading)
        if theta is None:
            return None
        preconditioner, linearisation = preconditioner.refined(rows, theta)
    return None


def _next_iterate(
    rows: RowScores, preconditioner: Preconditioner, linearisation: Linearisation, heading: Heading
) -> Array | None:
    # The slope is the score's component along ``weights``: negative at the start, and zero at Newton's point.
    step = weights = linearisation.step
    if heading is not Heading.EITHER and preconditioner.curvatures is not None:
        curvatures, axes = preconditioner.curvatures
        step = (axes * np.sign(heading * curvatures)) @ (axes.T @ step)
        weights = heading * preconditioner.hessian.T @ step
    move, combination = preconditioner.basis @ step, preconditioner.left @ weights
    length = line_search(lambda length: rows(linearisation.theta + length * move) @ combination)
    return None if length is None else np.asarray(linearisation.theta + length * move)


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
