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

from .._util.arrays import Array, ratio
from ..solving.linearisation import Rows
from ..solving.preconditioner import FORWARD_SHARE, Preconditioner
from ..solving.roots import Root
from .data import in_coordinates, row_blocks
from .sampling import Sampling

# A group that leaves under this share of the information in some direction to all others is fitted exactly.
ALONE = 1e-3
NO_SHARE = 1e-12  # of a parameter's variance: what rounding leaves to a group that has no bearing on it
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
    """

    values: Array
    dof: Array
    outliers: Array
    leads: Array
    reach: Array

    def enlarge(self, effects: Array) -> Array:
        """The groups' effects on the estimates (groups, p), in place, with what the fit hides of them put back."""
        seen = effects[self.outliers]
        effects /= np.sqrt(1 - self.values)
        most = np.hypot(seen, self.reach * effects[self.outliers, self.leads, None])
        most = np.where(self.values[self.outliers] > DOMINANT, most, np.inf)
        effects[self.outliers] = effects[self.outliers].clip(-most, most)
        return effects


def leverage(rows: Rows, root: Root, sampling: Sampling) -> Leverage:
    """From the equation ``rows``, weights included, at its ``root``."""
    preconditioner, theta = _whitened(root.preconditioner), root.theta
    basis, here = preconditioner.basis, rows(theta)

    def derivatives() -> Iterator[Array]:
        """Each group's share (groups, p) of the mean score's derivative, along each direction in turn."""
        for direction, step in zip(basis.T, FORWARD_SHARE * preconditioner.steps, strict=True):
            changes = rows(theta + step * direction)
            changes -= here
            changes /= step * len(here)
            yield sampling.totals(changes)

    shares, squares = np.zeros((2, *sampling.totals(here).shape), order="F")
    traces = np.zeros(len(shares))
    to_parameters = preconditioner.left @ basis.T
    for j, changes in enumerate(derivatives()):
        for block in row_blocks(changes):
            on_parameters = in_coordinates(changes[block], to_parameters)
            shares[block] += on_parameters * basis[:, j]
            squares[block] += on_parameters**2
        traces += changes @ preconditioner.left[:, j]
    np.abs(shares, out=shares)
    most = MOST_LEVERAGE_OF_NO_GRADIENT if preconditioner.curvatures is None else 1 - ALONE
    values = _leverages(squares, shares, traces.clip(0, most)[:, None])

    alone = np.empty((0, basis.shape[1]))
    if len(dominant := np.flatnonzero(traces > DOMINANT)):
        columns = [(changes.sum(axis=0) - changes[dominant]) @ preconditioner.left for changes in derivatives()]
        _, information, directions = np.linalg.svd(np.stack(columns, axis=-1))
        alone = directions[information < ALONE]
    return _summarised(shares, values, traces, alone, basis, sampling)


def regression_leverage(x: Array, basis: Array, sampling: Sampling) -> Leverage:
    """The same where, in the coordinates ``basis``, a row of ``x`` (n, p) has the share xx' of the Jacobian."""
    on_parameters = in_coordinates(x, basis.T)
    traces = sampling.totals(np.einsum("np,np->n", x, x)[:, None])
    shares = sampling.totals(on_parameters**2)
    if sampling.groups is None:
        values = np.where(traces > 1 - ALONE, 0, traces)
    else:
        squares = np.empty_like(shares)
        for groups, rows in sampling.by_size(np.arange(len(shares)), x.shape[1]):
            of_group, on = x[rows], on_parameters[rows]
            if rows.shape[1] < x.shape[1]:  # whichever order of the products is cheaper
                squares[groups] = np.einsum("gsp,gsp->gp", of_group @ of_group.mT @ on, on)
            else:
                squares[groups] = np.einsum("gqp,gqp->gp", moved := of_group.mT @ on, moved)
        squares[shares < NO_SHARE * shares.sum(axis=0)] = 0
        values = _leverages(squares, shares, np.minimum(traces, 1 - ALONE))

    alone = [np.empty((0, x.shape[1]))]
    for _, rows in sampling.by_size(np.flatnonzero(traces > 1 - ALONE), x.shape[1]):
        of_group = x[rows]
        # No eigenvalue of A_g exceeds its norm, so few groups need a decomposition.
        products = of_group @ of_group.mT if rows.shape[1] < x.shape[1] else of_group.mT @ of_group
        suspects = of_group[np.linalg.norm(products, axis=(1, 2)) > 1 - ALONE]
        _, singular_values, directions = np.linalg.svd(suspects, full_matrices=False)
        alone.append(directions[singular_values**2 > 1 - ALONE])
    return _summarised(shares, values, traces[:, 0], np.concatenate(alone), basis, sampling)


def _leverages(squares: Array, shares: Array, traces: Array) -> Array:
    """h = |A_g c|² / q, in the place of ``squares``. No eigenvalue of A_g exceeds their sum."""
    for block in row_blocks(shares):
        squares[block] = np.minimum(ratio(squares[block], shares[block]), traces[block])
    return squares


def _summarised(
    shares: Array, values: Array, traces: Array, alone: Array, basis: Array, sampling: Sampling
) -> Leverage:
    # A_g has room for a second dominant direction only if its trace is twice as large.
    outliers = np.flatnonzero((traces > DOMINANT) & (traces < 2 * DOMINANT))
    of_outliers = shares[outliers] * (values[outliers] > DOMINANT)
    leads = np.argmax(of_outliers / np.square(basis).sum(axis=1), axis=1)
    reach = np.sqrt(ratio(of_outliers, np.take_along_axis(of_outliers, leads[:, None], axis=1)))
    return Leverage(values, _degrees_of_freedom(shares, values, alone, basis, sampling), outliers, leads, reach)


def _degrees_of_freedom(shares: Array, values: Array, alone: Array, basis: Array, sampling: Sampling) -> Array:
    """The rows of ``alone`` are the directions in which some group is fitted exactly."""
    if (weights := sampling.weights) is not None:  # a weight enters the Jacobian once, and the variance twice
        shares *= ratio(sampling.totals(weights[:, None] ** 2), sampling.totals(weights[:, None]))
    squares = sum(np.einsum("gp,gp->p", shares[at] / (1 - values[at]), shares[at]) for at in row_blocks(shares))
    dof = np.maximum(np.einsum("gp->p", shares) ** 2 / squares, 1)
    unseen = np.square(alone @ basis.T).sum(axis=0)
    return np.where(unseen > UNSEEN_VARIANCE * np.square(basis).sum(axis=1), np.nan, dof)


def _whitened(preconditioner: Preconditioner) -> Preconditioner:
    """The same with directions that make the Hessian the identity, if there is one, so that each A_g is symmetric."""
    if preconditioner.curvatures is None:
        return preconditioner
    curvatures, axes = preconditioner.curvatures
    stretch = np.abs(curvatures) ** -0.5
    return preconditioner.transformed(axes * stretch, axes / stretch)
