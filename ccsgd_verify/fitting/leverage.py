"""How much of each estimate rests on each group of rows, which is what a sandwich must know in a small sample.

Without groups, each row is one. Let A_g be group g's share of the Jacobian, so that the A_g sum to the identity.
If a group's score has a variance in proportion to its Jacobian, as a likelihood's does, then the group supplies
the share q = c'A_g c of the variance of the estimate along a unit vector c. But the fit moves towards the group, and
its residual shows only (1 − h) q, where h = |A_g c|² / q is its leverage on that estimate. Dividing by 1 − h makes
the sandwich unbiased; for the rows of a regression that is HC2. Satterthwaite's rule gives it 1 / Σ q² / (1 − h)
degrees of freedom, which is n − 1 for a mean, and Welch's value for a difference of means of equal variance.

If θ can move in a direction that changes the score of one group alone, that group is fitted exactly. Nothing then
shows how it would vary, and the parameters that move have no standard error.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from .._util.arrays import Array, ratio
from ..analysis.linearisation import Rows
from ..analysis.preconditioner import FORWARD_SHARE, Preconditioner
from ..analysis.roots import Root
from .sampling import Sampling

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

    Those are NaN for a parameter that has no standard error.
    """

    values: Array
    dof: Array


def leverage(rows: Rows, root: Root, sampling: Sampling) -> Leverage:
    """From the equation ``rows``, weights included, at its ``root``."""
    preconditioner, theta = _whitened(root.preconditioner), root.theta
    basis, here = preconditioner.basis, rows(theta)

    def shares_of_jacobian() -> Iterator[Array]:
        """Column j of every A_g (groups, r), for each j in turn."""
        for direction, step in zip(basis.T, FORWARD_SHARE * preconditioner.steps, strict=True):
            changes = sampling.totals(rows(theta + step * direction) - here)
            yield changes @ (preconditioner.left / (step * len(here)))

    shares, squares = np.zeros((2, *sampling.totals(here).shape))
    traces = np.zeros(len(shares))
    for j, column in enumerate(shares_of_jacobian()):
        on_parameters = column @ basis.T
        shares += on_parameters * basis[:, j]
        squares += on_parameters**2
        traces += column[:, j]
    shares = np.abs(shares)
    most = MOST_LEVERAGE_OF_NO_GRADIENT if preconditioner.curvatures is None else 1 - ALONE
    values = np.minimum(ratio(squares, shares), traces.clip(0, most)[:, None])  # no eigenvalue exceeds their sum

    if (weights := sampling.weights) is not None:  # a weight enters the Jacobian once, and the variance twice
        shares *= ratio(sampling.totals(weights[:, None] ** 2), sampling.totals(weights[:, None]))
    dof = np.maximum(shares.sum(axis=0) ** 2 / (shares**2 / (1 - values)).sum(axis=0), 1)

    if len(dominant := np.flatnonzero(traces > DOMINANT)):
        left_to_others = np.stack([column.sum(axis=0) - column[dominant] for column in shares_of_jacobian()], axis=-1)
        _, information, directions = np.linalg.svd(left_to_others)
        unseen = np.square(directions[information < ALONE] @ basis.T).sum(axis=0)
        dof[unseen > UNSEEN_VARIANCE * np.square(basis).sum(axis=1)] = np.nan
    return Leverage(values, dof)


def _whitened(preconditioner: Preconditioner) -> Preconditioner:
    """The same with directions that make the Hessian the identity, if there is one, so that each A_g is symmetric."""
    if preconditioner.curvatures is None:
        return preconditioner
    curvatures, axes = preconditioner.curvatures
    stretch = np.abs(curvatures) ** -0.5
    steps = 1 / np.linalg.norm(axes * stretch / preconditioner.steps[:, None], axis=0)
    return Preconditioner(preconditioner.basis @ axes * stretch, preconditioner.left @ axes / stretch, steps)
