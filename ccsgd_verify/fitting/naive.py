"""The uncorrected fit, from which the corrected root is followed."""

from .._util.arrays import Array
from ..analysis.linearisation import Rows
from ..analysis.preconditioner import SingularError
from ..analysis.roots import Root, roots_from
from .errors import FitError


def naive_fit(rows: Rows, theta0: Array) -> Root:
    """A minimum of the loss whose gradient the score is; failing that, any root that is not a saddle."""
    try:
        root = next(roots_from(rows, theta0), None)
    except SingularError:
        raise FitError(
            "The parameters are not identified at the start: some combination of them has no effect on the "
            "score there. Remove a redundant parameter, or pass a theta0 at which each one matters."
        ) from None
    if root is None:
        raise FitError(
            "The fit diverged: even the uncorrected equation has no single root that can be reached from the "
            "start. Look for a column that separates the responses, a group with no events, or a redundant "
            "parameter. If the model is not convex, pass a theta0 near the answer."
        )
    if root.is_saddle:
        raise FitError(
            "The only root found is spurious: a saddle point of the loss, not a minimum. Pass a theta0 near "
            "the answer, and check that every component of the score has the sign of a gradient."
        )
    return root
