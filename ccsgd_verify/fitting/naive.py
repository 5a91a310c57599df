"""The uncorrected fit, from which the corrected root is followed."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from .._util.arrays import Array
from .._util.streams import named_stream
from ..solving.linearisation import Linearisation, Rows, same_branch
from ..solving.preconditioner import Preconditioner, SingularError
from ..solving.roots import Root, nan_outside_domain, roots_from
from .continuation import root_on_same_branch
from .equation import Equation
from .errors import DIVERGED, FitError
from .leverage import Leverage, leverage

# With this many rows to each of a subsample's, the search is made on the subsample, and only finished on them all.
WORTH_A_SUBSAMPLE = 3
# A subsample has so many rows, or so many for each parameter if that is more. Its Jacobian is then near that of all.
SUBSAMPLE, ROWS_PER_PARAMETER = 2048, 100
FAR = 30  # standard errors: an equation that is still linear so far out has no other root that matters


class NaiveFit(NamedTuple):
    """The uncorrected equation about its root."""

    preconditioner: Preconditioner
    linearisation: Linearisation
    leverage: Leverage


def naive_fit(equation: Equation, theta0: Array) -> NaiveFit:
    """The fit of any score, by differences. Raises ``FitError`` if there is no root to trust."""
    root = _naive_root(equation, theta0)
    return NaiveFit(root.preconditioner, root.linearisation, leverage(equation.naive, root, equation.sampling))


def _naive_root(equation: Equation, theta0: Array) -> Root:
    size = max(SUBSAMPLE, ROWS_PER_PARAMETER * len(theta0))
    if len(equation.w) >= WORTH_A_SUBSAMPLE * size:
        some = equation.on_rows(named_stream("subsample").choice(len(equation.w), size, replace=False))
        with suppress(FitError, SingularError):  # as where the subsample lacks a rare level
            near = _search(some.naive, theta0)
            if found := root_on_same_branch(equation.naive, near.preconditioner, near.linearisation):
                theta, found = found.root, None  # frees its rows
                return Root(*near.preconditioner.refined(equation.naive, theta))
    return _search(equation.naive, theta0)


def _search(rows: Rows, theta0: Array) -> Root:
    """A minimum of the loss whose gradient the score is; failing that, any root that is not a spurious saddle."""
    try:
        root = next(roots_from(rows, theta0), None)
    except SingularError:
        raise FitError(
            "The parameters are not identified at the start: some combination of them has no effect on the "
            "score there. Remove a redundant parameter, or pass a theta0 at which each one matters."
        ) from None
    if root is None:
        raise FitError(DIVERGED)
    if root.is_saddle and not (_is_linear(rows, root, theta0) or _is_signed_minimum(rows, root)):
        raise FitError(
            "The only root found is spurious: a saddle point of the loss, not a minimum. Pass a theta0 near "
            "the answer, and check that every component of the score has the sign of a gradient."
        )
    return root


def _is_linear(rows: Rows, root: Root, theta0: Array) -> bool:
    """A linear equation has one root, whichever way it curves. A regression with a Lagrange multiplier is one."""
    here = root.linearisation
    move = FAR * here.basis @ np.sqrt(np.diag(here.sandwich))
    points = (theta0, root.theta + move, root.theta - move)
    guarded = nan_outside_domain(rows, here.rows.shape)
    return all(same_branch(here, root.preconditioner.linearise(guarded, theta)) for theta in points)


def _is_signed_minimum(rows: Rows, root: Root) -> bool:
    """Whether the root is a minimum once some components change sign, as for two models that are stacked.

    A component's sign does not affect the root. A true saddle couples its directions, and then the score with
    changed signs is no longer a gradient.
    """
    signs = np.sign(np.diag(root.preconditioner.raw_jacobian))
    try:
        signed, _ = Preconditioner.unrefined(root.preconditioner.basis).refined(lambda at: signs * rows(at), root.theta)
    except SingularError:
        return False
    return signed.curvatures is not None and bool(signed.curvatures[0].min() > 0)
