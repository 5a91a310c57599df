"""The neighbourhood of the optimum, in coordinates where every direction is equally hard.

Real columns are ill-conditioned, and scalar steps on them diverge. So runs use H⁻¹g, and positions are
whitened: at the optimum the objective's Hessian and one corrected gradient's covariance are both I.
"""

from dataclasses import dataclass

import numpy as np

from ..._util.arrays import Array
from ..._util.blocks import MEMORY_VALUES
from ...method.noise.base import Noise
from ...pilot.batches import ARMS, Arm, Batches
from ...pilot.pilot import SIZING_ROWS, Pilot
from ...results import Verdict
from ..check import Decided
from ..optimum import strongly_convex_optimum

ROWS_PER_PARAMETER = 40  # at least, for the covariance: its eigenvalues are then right to a third (Marchenko–Pastur)
NO_VARIANCE = 1e-6  # a direction with less than this share of the largest variance has none to whiten


@dataclass(frozen=True)
class WhitenedProblem:
    """θ = optimum + axes @ position, and a gradient g becomes whitener @ g.

    Attributes
    ----------
    rank
        The number of coordinates in which G varies. They are the last ones.
    naive_bias
        The mean whitened uncorrected gradient, whose length is about the bias that it causes.
    """

    pilot: Pilot
    noise: Noise
    optimum: Array
    axes: Array
    whitener: Array
    rank: int
    naive_bias: Array

    @property
    def dim(self) -> int:
        """The length of a position: the number of parameters, less any flat directions."""
        return len(self.whitener)

    @property
    def varying(self) -> slice:
        """The coordinates in which G varies."""
        return slice(-self.rank, None)

    def thetas(self, positions: Array) -> Array:
        return self.optimum + positions @ self.axes.T

    def batches(self, rng: np.random.Generator, count: int, rows: int, m: int = 1) -> Batches:
        return Batches.draw(self.pilot, self.noise, rng, count, rows, m)

    def by_row(self, arm: Arm, positions: Array, batches: Batches) -> Array:
        """Each row's whitened gradient (R, n, dim), where each batch has its own position."""
        return batches.gradients(arm, self.thetas(positions)) @ self.whitener.T

    def by_batch(self, arm: Arm, positions: Array, batches: Batches) -> Array:
        """The mean of those over each batch, (R, dim)."""
        gradients = batches.gradients(arm, self.thetas(positions))
        return np.einsum("rnp->rp", gradients) @ self.whitener.T / gradients.shape[1]


def whiten(pilot: Pilot, noise: Noise, rng: np.random.Generator) -> WhitenedProblem:
    """The problem in whitened coordinates about its optimum, or else the reason why it has none.

    It is measured in the preconditioner's coordinates, where the Hessian is I and no digits are lost to units.
    """
    optimum, preconditioner = strongly_convex_optimum(pilot)
    basis, left = preconditioner.basis, preconditioner.left
    covariance, naive_bias = _moments_at(pilot.balanced, optimum, left, noise, rng)
    rounding = pilot.rounding * pilot.centre.units
    if (np.vecdot(basis @ covariance, basis) <= rounding**2).all():
        raise Decided(Verdict.SKIPPED, "The gradient has no noise at the optimum, so no stochastic rate applies.")
    spreads = np.sqrt(np.diag(covariance))
    spreads += NO_VARIANCE * spreads.max()
    variances, vectors = np.linalg.eigh(covariance / np.outer(spreads, spreads))
    varies = variances > NO_VARIANCE * variances[-1]
    # A direction without variance keeps its scale. Stretched, its terms of second order would swamp all others.
    root = spreads[:, None] * vectors * np.sqrt(np.where(varies, variances, 1))
    whitener = np.linalg.solve(root, left.T)
    return WhitenedProblem(
        pilot.balanced, noise, optimum, basis @ root, whitener, int(varies.sum()), whitener @ naive_bias
    )


def _moments_at(pilot: Pilot, theta: Array, left: Array, noise: Noise, rng: np.random.Generator) -> tuple[Array, Array]:
    """The covariance of G @ ``left``, and the uncorrected gradient's bias."""
    rows = max(SIZING_ROWS, ROWS_PER_PARAMETER * len(theta))
    blocks = -(-rows * pilot.width // MEMORY_VALUES)
    covariance, naive_bias = np.zeros_like(left.T @ left), np.zeros(len(theta))
    for _ in range(blocks):
        batch = Batches.draw(pilot, noise, rng, 1, rows // blocks)
        corrected, clean, naive = (batch.gradients(arm, theta[None])[0] for arm in ARMS)
        covariance += np.cov(corrected @ left, rowvar=False) / blocks
        naive_bias += (naive - clean).mean(axis=0) / blocks
    if not np.isfinite(covariance.sum() + naive_bias @ naive_bias):
        raise Decided(Verdict.INCONCLUSIVE, "The score overflows at the optimum.", "See the growth check.")
    return covariance, naive_bias
