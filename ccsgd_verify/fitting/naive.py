"""The uncorrected fit, by Newton's method in a whitened frame. The corrected root is followed from it."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from .._util.arrays import Array
from ..analysis.linearisation import CONVERGED, Linearisation, Rows, same_branch
from ..analysis.preconditioner import Preconditioner, SingularError, whitened
from .errors import FitError

# Newton's method takes under twenty steps on a regression; a search that takes this many is running away.
MAX_STEPS = 100
# A step ends where the slope along it has fallen to this share (Wolfe's curvature condition).
FLATTER = 0.5
# Enough halvings to bring back a step that overshoots by the whole range of double precision's digits.
MAX_TRIALS = 60
# A Jacobian this near its transpose, relative to its eigenvalues, is a Hessian up to differencing errors.
SYMMETRIC = 1e-2
# A stretch is smooth if the rows' second difference on it is under this share of their first. Across a pole
# of 1/θ the share is above 1.
SMOOTH = 0.5

LineSearch = Callable[[Rows, Array, Array, Array], Array | None]  # rows, start, step, gauge → the next θ


def naive_fit(rows: Rows, theta0: Array) -> tuple[Preconditioner, Linearisation]:
    """A minimum of the loss whose gradient the score is; failing that, any root that is not a saddle."""
    identity = np.eye(len(theta0))
    try:
        start = whitened(rows, theta0, Preconditioner(identity, identity, np.ones(len(theta0))))
    except SingularError:
        raise FitError(
            "The parameters are not identified at the start: some combination of them has no effect on the "
            "score there. Remove a redundant parameter, or pass a theta0 at which each one matters."
        ) from None
    gradient = _curvatures(start[0]) is not None
    for direction, line_search in _attempts(gradient):
        with suppress(SingularError, np.linalg.LinAlgError):
            if found := _search(rows, *start, direction, line_search):
                if gradient:
                    _require_extremum(found[0])
                return found
    raise FitError(
        "The fit diverged: even the uncorrected equation has no single root that can be reached from the "
        "start. Look for a column that separates the responses, a group with no events, or a redundant "
        "parameter. If the model is not convex, pass a theta0 near the answer."
    )


def _attempts(gradient: bool) -> Iterator[tuple[int, LineSearch]]:
    """Ways to search, the cheapest first: down the loss (1), up it (−1), or wherever Newton's step leads (0)."""
    # A search that need not go downhill serves other equations, such as a log-likelihood's gradient.
    for direction in (1, 0) if gradient else (0,):
        yield direction, _leap
    for direction in (1, -1) if gradient else (0,):
        yield direction, _walk


def _search(
    rows: Rows, preconditioner: Preconditioner, linearisation: Linearisation, direction: int, line_search: LineSearch
) -> tuple[Preconditioner, Linearisation] | None:
    for _ in range(MAX_STEPS):
        if not linearisation.finite:
            break
        if linearisation.step_length < CONVERGED:
            # At infinity, or along a ridge of roots, the Jacobian never settles.
            settled = same_branch(linearisation, preconditioner.linearisation(rows, linearisation.root))
            return whitened(rows, linearisation.root, preconditioner) if settled else None
        step = gauge = linearisation.step
        if direction and (curvatures := _curvatures(preconditioner)) is not None:
            # Newton's step, reversed along the axes on which it would go the wrong way.
            step = (curvatures[1] * np.sign(direction * curvatures[0])) @ (curvatures[1].T @ step)
            gauge = direction * _hessian(preconditioner).T @ step
        theta = line_search(rows, linearisation.theta, preconditioner.basis @ step, preconditioner.left @ gauge)
        if theta is None:
            break
        preconditioner, linearisation = whitened(rows, theta, preconditioner)
    return None


def _leap(rows: Rows, start: Array, step: Array, gauge: Array) -> Array | None:
    """A point along ``step`` at which the mean score, read along ``gauge``, is much nearer zero."""
    descent = -(rows(start) @ gauge).mean()
    short, length, long = 0.0, 1.0, np.inf
    for _ in range(MAX_TRIALS):
        theta = start + length * step
        slope = (rows(theta) @ gauge).mean()
        if abs(slope) <= FLATTER * descent:
            return np.asarray(theta)
        short, long = (length, long) if -np.inf < slope < 0 else (short, length)
        length = min(2 * length, (short + long) / 2)
    return None


def _walk(rows: Rows, start: Array, step: Array, gauge: Array) -> Array | None:
    """``_leap``, but over smooth stretches only: past a pole, such as a variance of 0, the score is near zero too."""

    def read(length: float) -> Array:
        return np.asarray(rows(start + length * step) @ gauge)

    behind = read(0)
    descent, reached, stride = -behind.mean(), 0.0, 1.0
    for _ in range(MAX_TRIALS):
        middle, ahead = read(reached + stride / 2), read(reached + stride)
        smooth = np.linalg.norm(ahead - 2 * middle + behind) <= SMOOTH * np.linalg.norm(ahead - behind) < np.inf
        if not smooth or ahead.mean() > FLATTER * descent:
            stride /= 2
            continue
        reached, behind, stride = reached + stride, ahead, 2 * stride
        if ahead.mean() >= -FLATTER * descent:
            break
    return np.asarray(start + reached * step) if reached else None


def _hessian(preconditioner: Preconditioner) -> Array:
    """basis' J basis, given that gauges' J basis is the identity."""
    units = np.linalg.norm(preconditioner.left, axis=1, keepdims=True)
    return np.asarray(np.linalg.solve(preconditioner.left / units, preconditioner.basis / units).T)


def _curvatures(preconditioner: Preconditioner) -> tuple[Array, Array] | None:
    """The Hessian's eigenvalues and axes, or None if the score is not the gradient of anything."""
    hessian = _hessian(preconditioner)
    values, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    skew = axes.T @ (hessian - hessian.T) @ axes
    return (values, axes) if (np.abs(skew) < SYMMETRIC * np.abs(np.outer(values, values)) ** 0.5).all() else None


def _require_extremum(preconditioner: Preconditioner) -> None:
    curvatures = _curvatures(preconditioner)
    if curvatures is not None and curvatures[0][0] < 0 < curvatures[0][-1]:
        raise FitError(
            "The only root found is spurious: a saddle point of the loss, not a minimum. Pass a theta0 near "
            "the answer, and check that every component of the score has the sign of a gradient."
        )
