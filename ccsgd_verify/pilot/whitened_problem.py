"""The neighbourhood of the optimum, in coordinates where every direction is equally hard.

Real columns are ill-conditioned, and scalar steps on them diverge. So runs use H⁻¹g, and positions are
whitened: at the optimum the objective's Hessian and one corrected gradient's covariance are both I.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from .._util.arrays import Array, take
from .._util.blocks import MEMORY_VALUES, block_length
from .._util.precision import ROUNDING_ALLOWANCE
from ..method.gradient import corrected_at
from ..method.noise.base import Noise
from ..solving.preconditioner import Preconditioner
from ..stats.moments import Moments
from .pilot import Pilot

Arm = Literal["corrected", "clean", "naive"]
ARMS: tuple[Arm, ...] = ("corrected", "clean", "naive")

LEAST_ROWS, ROWS_PER_PARAMETER = 8192, 40  # from which the covariance is estimated
NO_VARIANCE = 1e-6  # a direction with less than this share of the largest variance has none to whiten


class OverflowAtOptimumError(ArithmeticError):
    """The corrected score has no finite spread at the optimum, to whiten by."""


class NoiselessGradientError(ArithmeticError):
    """The corrected score does not vary at the optimum, so there is nothing to whiten."""


@dataclass(frozen=True)
class Batches:
    """Clean rows z (R, n, d), their responses, their noisy copies w, and draws v (R, n, m, d)."""

    z: Array
    y: Array | None
    w: Array
    v: Array

    def first(self, count: int) -> "Batches":
        return Batches(self.z[:count], take(self.y, slice(count)), self.w[:count], self.v[:count])


@dataclass(frozen=True)
class WhitenedProblem:
    """θ = optimum + axes @ position, and a gradient g becomes whitener @ g.

    Attributes
    ----------
    sd
        (p,): the spread of H⁻¹G in each parameter.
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
    sd: Array
    rank: int
    naive_bias: Array

    @classmethod
    def of(
        cls, pilot: Pilot, optimum: Array, preconditioner: Preconditioner, noise: Noise, rng: np.random.Generator
    ) -> Self:
        """Whitens in the preconditioner's coordinates, where the Hessian is I and no digits are lost to units."""
        covariance, naive_bias = _moments_at(pilot, optimum, preconditioner, noise, rng)
        rounding = ROUNDING_ALLOWANCE * pilot.precision * pilot.centres[-1].units
        sd = np.sqrt(np.abs(np.vecdot(preconditioner.basis @ covariance, preconditioner.basis)))
        if (sd <= rounding).all():
            raise NoiselessGradientError
        spreads = np.sqrt(np.diag(covariance))
        spreads += NO_VARIANCE * spreads.max()
        variances, vectors = np.linalg.eigh(covariance / np.outer(spreads, spreads))
        least_variance = NO_VARIANCE * variances[-1]
        # A direction without variance keeps its scale. Stretched, its terms of second order would swamp all others.
        root = spreads[:, None] * vectors * np.sqrt(np.where(variances > least_variance, variances, 1))
        return cls(
            pilot,
            noise,
            optimum,
            axes=preconditioner.basis @ root,
            whitener=np.linalg.solve(root, preconditioner.left.T),
            sd=sd + rounding,
            rank=int(np.count_nonzero(variances > least_variance)),
            naive_bias=np.linalg.solve(root, naive_bias),
        )

    @property
    def dim(self) -> int:
        """The length of a position: the number of parameters, less any flat directions."""
        return len(self.whitener)

    def batches(self, rng: np.random.Generator, count: int, rows: int, m: int = 1) -> Batches:
        return draw_batches(self.pilot, self.noise, rng, count, rows, m)

    def by_row(self, arm: Arm, positions: Array, batches: Batches) -> Array:
        """Each row's whitened gradient (R, n, dim), at one position or at R."""
        thetas = self.optimum + np.broadcast_to(positions, (len(batches.z), self.dim)) @ self.axes.T
        return np.asarray(gradients(self.pilot, arm, thetas, batches) @ self.whitener.T)

    def gradients(self, arm: Arm, positions: Array, batches: Batches) -> Array:
        """The whitened mean gradient (R, 1, dim) of each replicate's batch, ready for ``sgd_step``."""
        values = gradients(self.pilot, arm, self.optimum + positions @ self.axes.T, batches)
        return np.asarray((np.einsum("rnp->rp", values) @ self.whitener.T / values.shape[1])[:, None])

    def clean_root(self, rng: np.random.Generator, rows: int) -> Array:
        """The position of the clean score's root, by one Newton step on ``rows`` fresh rows."""
        block = block_length(self.pilot.width)
        means = [
            self.pilot.score(self.optimum, *self.pilot.draw(rng, block)).mean(axis=0) for _ in range(-(-rows // block))
        ]
        return np.asarray(-self.whitener @ np.mean(means, axis=0))


def _moments_at(
    pilot: Pilot, optimum: Array, preconditioner: Preconditioner, noise: Noise, rng: np.random.Generator
) -> tuple[Array, Array]:
    """In the preconditioner's coordinates: the corrected gradient's covariance, and the uncorrected one's bias."""
    rows = max(LEAST_ROWS, ROWS_PER_PARAMETER * len(optimum))
    blocks = -(-rows * pilot.width // MEMORY_VALUES)
    moments, naive_bias = None, np.zeros(len(optimum))
    for _ in range(blocks):
        batches = draw_batches(pilot, noise, rng, 1, -(-rows // blocks))
        corrected, clean, naive = (gradients(pilot, arm, optimum[None], batches)[0] for arm in ARMS)
        of_block = Moments.of(corrected @ preconditioner.left, joint=True)
        if not (np.isfinite(of_block.squares).all() and np.isfinite(naive**2).all()):
            raise OverflowAtOptimumError
        moments = of_block if moments is None else moments + of_block
        naive_bias += (naive - clean).mean(axis=0) / blocks
    assert moments is not None
    return moments.covariance, naive_bias @ preconditioner.left


def draw_batches(pilot: Pilot, noise: Noise, rng: np.random.Generator, count: int, rows: int, m: int = 1) -> Batches:
    z, y = pilot.draw_batches(rng, count, rows)
    return Batches(z, y, z + noise.draw_u(rng, (count, rows)), noise.draw_v(rng, (count, rows, m)))


def gradients(pilot: Pilot, arm: Arm, thetas: Array, batches: Batches) -> Array:
    """One gradient for each row, (R, n, p)."""
    if arm == "corrected":
        return corrected_at(pilot.score, thetas, batches.w, batches.y, batches.v)
    return pilot.score.each(thetas, (batches.z if arm == "clean" else batches.w).copy(), batches.y)
