"""The uncorrected fit, by Newton's method in a whitened frame. The corrected root is followed from it."""

from contextlib import suppress

import numpy as np

from ..method.arguments import Array
from .equation import Rows
from .errors import FitError
from .frame import Frame, SingularError, whitened
from .tangent import CONVERGED, Tangent, same_branch

# Newton's method takes under twenty steps on a regression; a search that takes this many is running away.
MAX_STEPS = 100
# A step ends where the slope along it has fallen to this share (Wolfe's curvature condition).
FLATTER = 0.5
# Enough halvings to bring back a step that overshoots by the whole range of double precision's digits.
MAX_TRIALS = 60
# A Jacobian this near its transpose, relative to its eigenvalues, is a Hessian up to differencing errors.
SYMMETRIC = 1e-2


def naive_fit(rows: Rows, theta0: Array) -> tuple[Frame, Tangent]:
    """A minimum of the loss whose gradient the score is; failing that, any root that is not a saddle."""
    identity = np.eye(len(theta0))
    try:
        start = whitened(rows, theta0, Frame(identity, identity, np.ones(len(theta0))))
    except SingularError:
        raise FitError(
            "The parameters are not identified at the start: some combination of them has no effect on the "
            "score there. Remove a redundant parameter, or pass a theta0 at which each one matters."
        ) from None
    gradient = _curvatures(start[0]) is not None
    # The search that need not go downhill serves other equations, such as a log-likelihood's gradient.
    for downhill in (True, False) if gradient else (False,):
        with suppress(SingularError, np.linalg.LinAlgError):
            if found := _search(rows, *start, downhill):
                if gradient:
                    _require_extremum(found[0])
                return found
    raise FitError(
        "The fit diverged: even the uncorrected equation has no single root that can be reached from the "
        "start. Look for a column that separates the responses, a group with no events, or a redundant "
        "parameter. If the model is not convex, pass a theta0 near the answer."
    )


def _search(rows: Rows, frame: Frame, tangent: Tangent, downhill: bool) -> tuple[Frame, Tangent] | None:
    for _ in range(MAX_STEPS):
        if not tangent.finite:
            break
        if tangent.step_length < CONVERGED:
            # At infinity, or along a ridge of roots, the Jacobian never settles.
            settled = same_branch(tangent, frame.tangent(rows, tangent.root))
            return whitened(rows, tangent.root, frame) if settled else None
        step = gauge = tangent.step
        if downhill and (curvatures := _curvatures(frame)) is not None:
            # Newton's step, reversed along the axes on which it would climb.
            step = (curvatures[1] * np.sign(curvatures[0])) @ (curvatures[1].T @ step)
            gauge = _hessian(frame).T @ step
        theta = _line_search(rows, tangent.theta, frame.basis @ step, frame.gauges @ gauge)
        if theta is None:
            break
        frame, tangent = whitened(rows, theta, frame)
    return None


def _line_search(rows: Rows, start: Array, step: Array, gauge: Array) -> Array | None:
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


def _hessian(frame: Frame) -> Array:
    """basis' J basis, given that gauges' J basis is the identity."""
    units = np.linalg.norm(frame.gauges, axis=1, keepdims=True)
    return np.asarray(np.linalg.solve(frame.gauges / units, frame.basis / units).T)


def _curvatures(frame: Frame) -> tuple[Array, Array] | None:
    """The Hessian's eigenvalues and axes, or None if the score is not the gradient of anything."""
    hessian = _hessian(frame)
    values, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    skew = axes.T @ (hessian - hessian.T) @ axes
    return (values, axes) if (np.abs(skew) < SYMMETRIC * np.abs(np.outer(values, values)) ** 0.5).all() else None


def _require_extremum(frame: Frame) -> None:
    curvatures = _curvatures(frame)
    if curvatures is not None and curvatures[0][0] < 0 < curvatures[0][-1]:
        raise FitError(
            "The only root found is spurious: a saddle point of the loss, not a minimum. Pass a theta0 near "
            "the answer, and check that every component of the score has the sign of a gradient."
        )
