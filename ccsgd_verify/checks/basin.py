"""The neighbourhood of the optimum, in coordinates where every direction is equally hard.

Real columns are ill-conditioned, and scalar steps on them diverge. So runs use H⁻¹g, and positions are
whitened: at the optimum the objective's Hessian and one corrected gradient's covariance are both I.
"""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from ..method.arguments import BLOCK_VALUES, Array, take
from ..method.gradient import corrected_at
from ..method.noise import Noise
from ..results import Verdict
from .check import Decided
from .conclusions import vector
from .probe import ROUNDING_ALLOWANCE
from .study import Study

Arm = Literal["corrected", "clean", "naive"]

PILOT_ROWS = 8192
SADDLE = -0.05  # a relative curvature below this is no accident of the pilot sample
QUIET = 1e-6  # a direction with less than this share of the largest variance has none to whiten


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
class Basin:
    """θ = optimum + axes @ position, and a gradient g becomes whitener @ g.

    ``sd`` is the spread of H⁻¹G in each parameter, ``rank`` the number of directions in which G varies,
    and ``naive_pull`` the mean whitened uncorrected gradient, whose length is about the bias it causes.
    """

    study: Study
    noise: Noise
    optimum: Array
    axes: Array
    whitener: Array
    sd: Array
    rank: int
    naive_pull: Array

    @classmethod
    def of(cls, study: Study, noise: Noise, rng: np.random.Generator) -> Self:
        optimum, hessian = strongly_convex_optimum(study)
        batches = draw_batches(study, noise, rng, 1, max(PILOT_ROWS, 40 * len(optimum)))
        corrected, clean, naive = (
            np.linalg.solve(hessian, gradients(study, arm, optimum[None], batches)[0].T).T
            for arm in ("corrected", "clean", "naive")
        )
        if not np.isfinite([corrected**2, naive**2]).all():
            raise Decided(Verdict.INCONCLUSIVE, "The score overflows at the optimum.", "See the growth check.")
        rounding = ROUNDING_ALLOWANCE * study.precision * study.centres[-1].units
        if (corrected.std(axis=0) <= rounding).all():
            raise Decided(Verdict.SKIPPED, "The gradient has no noise at the optimum, so no stochastic rate applies.")
        sd = corrected.std(axis=0) + rounding
        values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(corrected / sd, rowvar=False)))
        axes = sd[:, None] * vectors * np.sqrt(np.maximum(values, QUIET * values[-1]))
        pull = np.linalg.solve(axes, (naive - clean).mean(axis=0))
        rank = int(np.count_nonzero(values > QUIET * values[-1]))
        return cls(study, noise, optimum, axes, np.linalg.inv(hessian @ axes), sd, rank, pull)

    def batches(self, rng: np.random.Generator, count: int, rows: int, m: int = 1) -> Batches:
        return draw_batches(self.study, self.noise, rng, count, rows, m)

    def gradients(self, arm: Arm, positions: Array, batches: Batches) -> Array:
        """The whitened mean gradient (R, 1, p) of each replicate's batch, ready for ``descend``."""
        values = gradients(self.study, arm, self.optimum + positions @ self.axes.T, batches)
        return np.asarray((np.einsum("rnp->rp", values) @ self.whitener.T / values.shape[1])[:, None])

    def clean_root(self, rng: np.random.Generator, rows: int) -> Array:
        """The position of the clean score's root, by one Newton step on ``rows`` fresh rows."""
        block = max(4 * BLOCK_VALUES // max(self.noise.dim, len(self.optimum)), 256)
        means = [
            self.study.score(self.optimum, *self.study.draw(rng, block)).mean(axis=0) for _ in range(-(-rows // block))
        ]
        return np.asarray(-self.whitener @ np.mean(means, axis=0))


def strongly_convex_optimum(study: Study) -> tuple[Array, Array]:
    """The optimum and its Hessian, or else the reason why no rate can be checked."""
    if study.problem.sample is None:
        raise Decided(Verdict.SKIPPED, "No sample was given, so there is no optimum to converge to.")
    if study.overparameterised:
        message = "The objective is not convex and most parameters are redundant, so no rate theorem applies."
        raise Decided(Verdict.SKIPPED, message)
    reversed_sign = "SGD moves against the score, so it must be the gradient of a loss: check its sign."
    if study.uphill:
        raise Decided(Verdict.FAIL, "The score's root is a maximum, and SGD runs away from it.", reversed_sign)
    if study.optimum is None or study.hessian is None:
        raise Decided(
            Verdict.INCONCLUSIVE,
            f"No isolated minimum of the clean objective was found from θ = {vector(study.problem.theta0)}.",
            "Give optimum= or a nearer theta0=, and look for collinear columns.",
        )
    if study.curvature < SADDLE:
        message = f"θ = {vector(study.optimum)} is not a minimum: the objective curves downwards there."
        raise Decided(Verdict.FAIL, message, reversed_sign)
    if study.curvature <= 0:
        raise Decided(Verdict.SKIPPED, "The Hessian is singular at the optimum, so the rate theorem does not apply.")
    return study.optimum, study.hessian


def draw_batches(study: Study, noise: Noise, rng: np.random.Generator, count: int, rows: int, m: int = 1) -> Batches:
    z, y = study.draw_batches(rng, count, rows)
    return Batches(z, y, z + noise.errors(rng, (count, rows)), noise.conjugates(rng, (count, rows, m)))


def gradients(study: Study, arm: Arm, thetas: Array, batches: Batches) -> Array:
    """One gradient for each row, (R, n, p)."""
    if arm == "corrected":
        return corrected_at(study.score, thetas, batches.w, batches.y, batches.v)
    return study.score.each(thetas, (batches.z if arm == "clean" else batches.w).copy(), batches.y)
