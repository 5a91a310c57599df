"""The neighbourhood of the optimum, in coordinates where every direction is equally hard.

Real columns are ill-conditioned, and scalar steps on them diverge. So runs use H⁻¹g, and positions are
whitened: at the optimum the objective's Hessian and one corrected gradient's covariance are both I.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from .._util.arrays import Array, take
from .._util.blocks import block_length
from .._util.precision import ROUNDING_ALLOWANCE
from ..method.gradient import corrected_at
from ..method.noise.base import Noise
from .pilot import Pilot

Arm = Literal["corrected", "clean", "naive"]

PILOT_ROWS = 8192
QUIET = 1e-6  # a direction with less than this share of the largest variance has none to whiten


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

    ``sd`` is the spread of H⁻¹G in each parameter, ``rank`` the number of directions in which G varies,
    and ``naive_bias`` the mean whitened uncorrected gradient, whose length is about the bias it causes.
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
    def of(cls, pilot: Pilot, noise: Noise, rng: np.random.Generator) -> Self:
        optimum, hessian = np.asarray(pilot.optimum), np.asarray(pilot.hessian)
        batches = draw_batches(pilot, noise, rng, 1, max(PILOT_ROWS, 40 * len(optimum)))
        corrected, clean, naive = (
            np.linalg.solve(hessian, gradients(pilot, arm, optimum[None], batches)[0].T).T
            for arm in ("corrected", "clean", "naive")
        )
        if not np.isfinite([corrected**2, naive**2]).all():
            raise OverflowAtOptimumError
        rounding = ROUNDING_ALLOWANCE * pilot.precision * pilot.centres[-1].units
        if (corrected.std(axis=0) <= rounding).all():
            raise NoiselessGradientError
        sd = corrected.std(axis=0) + rounding
        values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(corrected / sd, rowvar=False)))
        axes = sd[:, None] * vectors * np.sqrt(np.maximum(values, QUIET * values[-1]))
        pull = np.linalg.solve(axes, (naive - clean).mean(axis=0))
        rank = int(np.count_nonzero(values > QUIET * values[-1]))
        return cls(pilot, noise, optimum, axes, np.linalg.inv(hessian @ axes), sd, rank, pull)

    def batches(self, rng: np.random.Generator, count: int, rows: int, m: int = 1) -> Batches:
        return draw_batches(self.pilot, self.noise, rng, count, rows, m)

    def gradients(self, arm: Arm, positions: Array, batches: Batches) -> Array:
        """The whitened mean gradient (R, 1, p) of each replicate's batch, ready for ``sgd_step``."""
        values = gradients(self.pilot, arm, self.optimum + positions @ self.axes.T, batches)
        return np.asarray((np.einsum("rnp->rp", values) @ self.whitener.T / values.shape[1])[:, None])

    def clean_root(self, rng: np.random.Generator, rows: int) -> Array:
        """The position of the clean score's root, by one Newton step on ``rows`` fresh rows."""
        block = block_length(self.pilot.width)
        means = [
            self.pilot.score(self.optimum, *self.pilot.draw(rng, block)).mean(axis=0) for _ in range(-(-rows // block))
        ]
        return np.asarray(-self.whitener @ np.mean(means, axis=0))


def draw_batches(pilot: Pilot, noise: Noise, rng: np.random.Generator, count: int, rows: int, m: int = 1) -> Batches:
    z, y = pilot.draw_batches(rng, count, rows)
    return Batches(z, y, z + noise.draw_u(rng, (count, rows)), noise.draw_v(rng, (count, rows, m)))


def gradients(pilot: Pilot, arm: Arm, thetas: Array, batches: Batches) -> Array:
    """One gradient for each row, (R, n, p)."""
    if arm == "corrected":
        return corrected_at(pilot.score, thetas, batches.w, batches.y, batches.v)
    return pilot.score.each(thetas, (batches.z if arm == "clean" else batches.w).copy(), batches.y)
