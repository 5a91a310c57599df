"""The uncorrected fit, by Newton's method in a whitened frame. The corrected root is followed from it."""

from contextlib import suppress

import numpy as np

from ..method.arguments import Array
from .equation import Rows
from .errors import FitError
from .frame import Frame, SingularError, whitened
from .tangent import CONVERGED, Tangent

# Newton's method takes under twenty steps on a regression; a search that takes this many is running away.
MAX_STEPS = 100
# A step ends where the slope along it has fallen to this share (Wolfe's curvature condition).
FLATTER = 0.5
# Enough halvings to bring back a step that overshoots by the whole range of double precision's digits.
MAX_TRIALS = 60
# A whitened Jacobian this near its transpose is a Hessian, up to the error of differencing.
SYMMETRIC = 1e-2


def naive_fit(rows: Rows, theta0: Array) -> tuple[Frame, Tangent]:
    """A minimum of the loss whose gradient the score is; failing that, any root that is not a saddle."""
    try:
        start = whitened(rows, theta0, Frame(np.eye(len(theta0)), np.ones(len(theta0))))
    except SingularError:
        raise FitError(
            "The parameters are not identified at the start: some combination of them has no effect on the "
            "score there. Remove a redundant parameter, or pass a theta0 at which each one matters."
        ) from None
    # The second search serves a score of the opposite sign, the gradient of a log-likelihood.
    for downhill in (True, False):
        with suppress(SingularError):
            if found := _search(rows, *start, downhill):
                _require_extremum(found[1])
                return found
    raise FitError(
        "The fit diverged: even the uncorrected equation has no root that can be reached from the start. "
        "Look for a column that separates the responses, a group with no events, or responses that the "
        "model fits exactly. If the model is not convex, pass a theta0 near the answer."
    )


def _search(rows: Rows, frame: Frame, tangent: Tangent, downhill: bool) -> tuple[Frame, Tangent] | None:
    for _ in range(MAX_STEPS):
        if not tangent.finite:
            break
        if tangent.step_length < CONVERGED:
            return whitened(rows, tangent.root, frame)
        if downhill and _is_hessian(tangent.jacobian):
            # Whitened, its eigenvalues are ±1: this is Newton's step, reversed where that would climb.
            step = gauge = -tangent.rows.mean(axis=0)
        else:
            step, gauge = tangent.step, np.linalg.solve(tangent.jacobian.T, tangent.step)
        theta = _line_search(rows, tangent, step, gauge)
        if theta is None:
            break
        frame, tangent = whitened(rows, theta, frame)
    return None


def _line_search(rows: Rows, tangent: Tangent, step: Array, gauge: Array) -> Array | None:
    """A point along ``step`` at which the mean score, read along ``gauge``, is much nearer zero."""
    descent = -tangent.rows.mean(axis=0) @ gauge
    short, length, long = 0.0, 1.0, np.inf
    for _ in range(MAX_TRIALS):
        theta = tangent.theta + length * (tangent.basis @ step)
        slope = (rows(theta) @ (tangent.basis @ gauge)).mean()
        if abs(slope) <= FLATTER * descent:
            return np.asarray(theta)
        short, long = (length, long) if -np.inf < slope < 0 else (short, length)
        length = min(2 * length, (short + long) / 2)
    return None


def _is_hessian(jacobian: Array) -> bool:
    return bool(np.abs(jacobian - jacobian.T).max() < SYMMETRIC)


def _require_extremum(tangent: Tangent) -> None:
    curvatures = np.linalg.eigvalsh(tangent.jacobian)
    if _is_hessian(tangent.jacobian) and curvatures[0] < 0 < curvatures[-1]:
        raise FitError(
            "The only root found is spurious: a saddle point of the loss, not a minimum. Pass a theta0 near "
            "the answer, and check that every component of the score has the sign of a gradient."
        )
