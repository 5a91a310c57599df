"""How much of each estimate rests on each group of rows, which is what a sandwich must know in a small sample.

Without groups, each row is one. Let A_g be group g's share of the Jacobian, so that the A_g sum to the identity.
If a group's score has a variance in proportion to its Jacobian, as a likelihood's does, then the group supplies
the share q = c'A_g c of the variance of the estimate along a unit vector c. But the fit moves towards the group, and
its residual shows only (1 − h) q, where h = |A_g c|² / q is its leverage on that estimate. Dividing by 1 − h makes
the sandwich unbiased; for the rows of a regression that is HC2. Satterthwaite's rule gives it 1 / Σ q² / (1 − h)
degrees of freedom, which is n − 1 for a mean, and Welch's value for a difference of means of equal variance.

If θ can move in a direction that changes the score of one group alone, that group is fitted exactly. Nothing then
shows how it would vary, and the parameters that move have no standard error. On the others it has no
leverage, which matters because its corrected score, unlike its residual, is not zero.

For the same reason, a group that is fitted almost exactly is not simply divided by its tiny 1 − h. That would
enlarge the correction, which the fit did not shrink. Its residual is read from the parameter that it decides most,
and can add to any other only what its share q of that one allows.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..._util.arrays import Array, ratio
from ..._util.precision import ROUNDING
from ...solving.linearisation import Linearisation
from ...solving.preconditioner import FORWARD_SHARE, Preconditioner
from ..data.columns import in_coordinates, triangle_of
from ..data.sampling import Groups
from ..equation.general import GeneralEquation

# A group that leaves under this share of the information in some direction to all others is fitted exactly.
ALONE = 1e-3
DOMINANT = 0.9  # only a group whose leverages sum to this much can be one
# A parameter has no standard error if more than this share of its variance lies in such directions.
UNSEEN_VARIANCE = 0.01
# Only a gradient has leverages that are sure to be under 1. Others are held to that of one row in two.
MOST_LEVERAGE_OF_NO_GRADIENT = 0.5


@dataclass(frozen=True)
class Leverage:
    """The leverage (groups, p) of each group on each parameter, and each parameter's degrees of freedom (p,).

    The leverage has one column if it is the same for all. The degrees of freedom are NaN for a parameter that has no
    standard error. ``outliers`` (k,) are the groups that dominate one direction of θ, and ``leads`` (k,) the parameter
    that each decides most. ``reach`` (k, p) is how far each moves the parameters, for a unit move of its lead.
    ``traces`` (groups,) are those of the A_g.
    """

    groups: Groups
    values: Array
    dof: Array
    outliers: Array
    leads: Array
    reach: Array
    traces: Array

    def contributions(self, effects: Array) -> Array:
        """Each group's total of the rows' ``effects`` (n, p), which it overwrites, with what the fit hides put back."""
        effects = self.groups.totals(effects)
        seen = effects[self.outliers]
        effects /= np.sqrt(1 - self.values)
        most = np.hypot(seen, self.reach * effects[self.outliers, self.leads, None])
        most = np.where(self.values[self.outliers] > DOMINANT, most, np.inf)
        effects[self.outliers] = effects[self.outliers].clip(-most, most)
        return effects


def general_leverage(equation: GeneralEquation, at: Linearisation, groups: Groups) -> Leverage:
    """By differences of the equation at its root."""
    preconditioner, theta = _whitened(at.preconditioner), at.root
    basis, left, here = preconditioner.basis, preconditioner.left, equation(theta)

    def derivatives() -> Iterator[Array]:
        """Each group's share (groups, p) of the mean score's derivative, along each direction in turn."""
        for direction, step in zip(basis.T, FORWARD_SHARE * preconditioner.steps, strict=True):
            changes = groups.totals(equation(theta + step * direction) - here)
            yield in_coordinates(changes, left / (step * len(here)))

    shares, squares = np.zeros((2, *groups.totals(here).shape), order="F")
    traces = np.zeros(len(shares))
    for j, changes in enumerate(derivatives()):
        on_parameters = in_coordinates(changes, basis.T)
        shares += on_parameters * basis[:, j]
        squares += on_parameters**2
        traces += changes[:, j]
    np.abs(shares, out=shares)
    most = MOST_LEVERAGE_OF_NO_GRADIENT if preconditioner.curvatures is None else 1 - ALONE
    values = np.minimum(ratio(squares, shares), traces.clip(0, most)[:, None])  # no eigenvalue exceeds their sum

    alone = np.empty((0, len(basis)))
    if len(dominant := np.flatnonzero(traces > DOMINANT)):
        of_others = [changes.sum(axis=0) - changes[dominant] for changes in derivatives()]
        _, information, directions = np.linalg.svd(np.stack(of_others, axis=-1))
        alone = directions[information < ALONE]
    return _summarised(shares, values, traces, alone, basis, groups, equation.rows.weight)


def regression_leverage(x: Array, basis: Array, groups: Groups, weights: Array | None) -> Leverage:
    """The same where, in the coordinates ``basis``, a row of ``x`` (n, p) has the share xx' of the Jacobian."""

    def roots(some: Array) -> Iterator[tuple[Array, Array]]:
        """Blocks of those groups, and for each an R of at most p rows with R'R = A_g."""
        for block, members in groups.by_size(some, len(basis)):
            yield block, triangle_of(x[members]) if members.shape[1] > len(basis) else x[members]

    traces = groups.totals(np.einsum("np,np->n", x, x))
    shares = groups.totals(in_coordinates(x, basis.T) ** 2)
    if groups.codes is None:
        values = np.where(traces > 1 - ALONE, 0, traces)[:, None]
    else:
        squares = np.empty_like(shares)
        for block, root in roots(np.arange(len(shares))):
            on_parameters = np.tensordot(root, basis.T, 1)
            squares[block] = np.einsum("gsp,gsp->gp", root @ root.mT @ on_parameters, on_parameters)
        squares[shares < ROUNDING * shares.sum(axis=0)] = 0  # the group has no bearing on that parameter
        values = np.minimum(ratio(squares, shares), 1 - ALONE)

    alone = [np.empty((0, len(basis)))]
    for _, root in roots(np.flatnonzero(traces > 1 - ALONE)):
        _, singular_values, directions = np.linalg.svd(root, full_matrices=False)
        alone.append(directions[singular_values**2 > 1 - ALONE])
    return _summarised(shares, values, traces, np.concatenate(alone), basis, groups, weights)


def _summarised(
    shares: Array, values: Array, traces: Array, alone: Array, basis: Array, groups: Groups, weights: Array | None
) -> Leverage:
    """The rows of ``alone`` are the directions in which some group is fitted exactly."""
    variances = np.square(basis).sum(axis=1)
    # A_g has room for a second dominant direction only if its trace is twice as large.
    outliers = np.flatnonzero((traces > DOMINANT) & (traces < 2 * DOMINANT))
    of_outliers = shares[outliers] * (values[outliers] > DOMINANT)
    leads = np.argmax(of_outliers / variances, axis=1)
    reach = np.sqrt(ratio(of_outliers, np.take_along_axis(of_outliers, leads[:, None], axis=1)))

    if weights is not None:  # a weight enters the Jacobian once, and the variance twice
        shares *= ratio(groups.totals(weights**2), groups.totals(weights))[:, None]
    dof = np.maximum(np.einsum("gp->p", shares) ** 2 / np.einsum("gp,gp->p", shares / (1 - values), shares), 1)
    dof[np.square(alone @ basis.T).sum(axis=0) > UNSEEN_VARIANCE * variances] = np.nan
    return Leverage(groups, values, dof, outliers, leads, reach, traces)


def _whitened(preconditioner: Preconditioner) -> Preconditioner:
    """The same with directions that make the Hessian the identity, if there is one, so that each A_g is symmetric."""
    if preconditioner.curvatures is None:
        return preconditioner
    curvatures, axes = preconditioner.curvatures
    stretch = np.abs(curvatures) ** -0.5
    return preconditioner.transformed(axes * stretch, axes / stretch)
