"""Claim: E[G_t | past] = ∇F(θ_t).

Many short paths pair each G_t with the clean score on the same rows, so ∇F is not needed. If the claim holds, the
difference has mean zero when multiplied by any function of the past: an instrument. A pass means that neither a
constant, nor the position, nor the last residual predicts it, on the paths or at values of θ frozen off them. A
failure names the instrument that does.

The tails of a network or of a polynomial of high degree are often too heavy for a sample to settle that. If it is
entire and its variance settles, the claim follows from Cauchy's formula, and the sample need only not contradict it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._util.arrays import Array, ratio, root_mean_square
from ..._util.precision import TINY
from ...method.noise.base import Noise
from ...method.update_rule import project, sgd_step
from ...pilot.batches import ARMS, Batches, batch_means
from ...pilot.decorrelation import decorrelated
from ...pilot.pilot import SIZING_ROWS, SIZING_THETAS, Pilot
from ...results import Verdict
from ...solving.derivatives import CLEAR
from ...stats.moments import Moments
from ..check import Check, CheckContext, Experiment, Finding, Sample
from ..conclusions import replicates_for
from ..noises import affordable_noise, row_weights, some_families
from ..setting import Setting
from .counterexamples.visited import defect_search, steepest_growth
from .residuals import conclude_on_bias

STEPS = 5
FIRST_PATHS = 700  # products of near-normal terms have a kurtosis up to 6, and the tail guard wants 100 times it
# Paths that share θ share a call of the score. Each has rows of its own, so their sums are still uncorrelated.
PATHS_PER_THETA = 8
NONZERO_ROWS = 30  # on which a component is not zero: fewer do not show its size
COSTLY_ROWS = 4  # times fewer are drawn of a network, where they need only not contradict the claim
OFF_PATH = 1.5  # times the radius of the ball that the paths stay in
INSTRUMENTS = ("on the path", "by position", "by last residual", "frozen, near start", "frozen, near end")


@dataclass(frozen=True)
class Sizes:
    """For each component: the clean score's root mean square, the corrected one's sd, and their difference's."""

    clean: Array
    sd: Array
    residual_sd: Array

    @classmethod
    def over(cls, thetas: Array, pilot: Pilot, noise: Noise, rng: np.random.Generator) -> Self:
        """Pooled over some values of θ. If a component is zero on all but a few rows, more of them are drawn."""
        for rows in (SIZING_ROWS // 4, SIZING_ROWS, 4 * SIZING_ROWS):
            batches = Batches.draw(pilot, noise, rng, len(thetas), rows // len(thetas))
            clean = batches.gradients("clean", thetas)
            if np.count_nonzero(clean, axis=(0, 1)).min() >= NONZERO_ROWS:
                break
        size = root_mean_square(clean, (0, 1))
        residuals = (batches.gradients("corrected", thetas) - clean) * row_weights(clean, size)
        residual_sd = root_mean_square(residuals, (0, 1))
        # One that never varies still needs a unit that stands clear of rounding.
        sd = np.hypot(root_mean_square(clean.std(axis=1)), residual_sd) + CLEAR * size + TINY
        return cls(size, sd, residual_sd)


class Paths(Experiment):
    """A replicate is one short path, and as many rows at each frozen θ. Arms are the corrected and the uncorrected."""

    def __init__(self, context: CheckContext[Pilot]) -> None:
        pilot, rng, effort = decorrelated(context.pilot.balanced), context.rng, context.effort
        self.setting = setting = Setting.of(context, affordable_noise(context))
        self.pilot, self.centre = pilot, pilot.centre
        along_paths = np.array([self.centre.near(rng) for _ in range(SIZING_THETAS)])
        self.frozen = [pilot.centres[k].near(rng, OFF_PATH)[None] for k in (0, -1)]
        self.on_path, *self.off_path = (Sizes.over(at, pilot, setting.noise, rng) for at in (along_paths, *self.frozen))

        self.follows_from_cauchy = pilot.is_network and _is_entire_and_tame(setting)
        self.batch = effort.unbiasedness_batch // (COSTLY_ROWS if self.follows_from_cauchy else 1)
        self.first_size, for_tolerance = FIRST_PATHS, replicates_for(effort.sd_share) // (STEPS * self.batch)
        self.largest_size = FIRST_PATHS if self.follows_from_cauchy else 10 * for_tolerance
        self.values_per_replicate = self.batch * pilot.width

        # A model's few components steer as many random directions of its weights.
        theta, width = self.centre.theta, pilot.score.n_params
        self.directions = (
            np.diag(self.centre.units * self.centre.spread)
            if width == len(theta)
            else np.array([self.centre.near(rng) - theta for _ in range(width)])
        )

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        by_instrument = [*self._along_paths(size, rng)]
        for theta, sizes in zip(self.frozen, self.off_path, strict=True):
            steps = [self._residuals(theta, size, sizes, rng)[1] for _ in range(STEPS)]
            by_instrument.append(np.mean(steps, axis=0))
        corrected, naive = np.concatenate(by_instrument, axis=-1)
        return {"corrected": Moments.of(corrected), "naive": Moments.of(naive)}

    def _along_paths(self, size: int, rng: np.random.Generator) -> Array:
        """Mean residuals times each instrument: (instrument, arm, path, p). Positions stay in the unit ball."""
        p, sizes = len(self.directions), self.on_path
        here = project(rng.standard_normal((-(-size // PATHS_PER_THETA), p)) / p**0.5, 0, 1)
        visited, residuals = [], []  # (step, θ, p) and (step, arm, path, p)
        for _ in range(STEPS):
            gradients, by_path = self._residuals(
                self.centre.theta + here @ self.directions, PATHS_PER_THETA, sizes, rng
            )
            visited.append(here)
            residuals.append(by_path[:, :size])
            here = sgd_step(here, p**-0.5, gradients / sizes.sd, 0.0, radius=1.0)

        # Both instruments are scaled to a spread of about 1, and then bounded.
        positions = np.repeat(visited, PATHS_PER_THETA, axis=1)[:, :size] * p**0.5
        standardised = ratio(np.array(residuals)[:, 0], sizes.residual_sd / sizes.sd / self.batch**0.5)
        # A component that only rare rows move has no residual of its own in most batches, and takes the others'.
        # Theirs is scaled to a like size, or the few batches with one of its own would carry the variance.
        pooled = ratio(standardised.sum(axis=2), np.linalg.norm(standardised, axis=2))
        standardised = np.where(standardised == 0, pooled[..., None], standardised)
        previous = np.concatenate([np.zeros((1, size, p)), standardised[:-1]])
        instruments = np.array([np.ones_like(previous), np.tanh(positions), np.tanh(previous)])
        return np.einsum("itrp,tarp->iarp", instruments, residuals) / STEPS

    def _residuals(self, thetas: Array, paths: int, sizes: Sizes, rng: np.random.Generator) -> tuple[Array, Array]:
        """One step of so many paths at each θ: G (θ, row, p), and each arm's mean residual (arm, path, p) in sds."""
        batches = Batches.draw(self.pilot, self.setting.noise, rng, len(thetas), paths * self.batch)
        corrected, clean, naive = (batches.gradients(arm, thetas) for arm in ARMS)
        residuals = (np.array([corrected, naive]) - clean) * (row_weights(clean, sizes.clean) / sizes.sd)
        return corrected, batch_means(residuals.reshape(2, -1, len(sizes.sd)), self.batch)

    def judge(self, sample: Sample, level: float) -> Finding:
        by_instrument = (self.on_path, self.on_path, self.on_path, *self.off_path)
        relative_sizes = np.concatenate([sizes.clean / sizes.sd for sizes in by_instrument])
        finding = conclude_on_bias(
            self.setting,
            sample,
            level,
            INSTRUMENTS,
            passed="Nothing in the past predicts the gradient's error.",
            advice="The steps drift away from the clean gradient. The holomorphy check looks for the cause; "
            "if it passes, look for state that the score keeps between calls.",
            rounding=self.pilot.rounding * relative_sizes,
        )
        is_polynomial = self.pilot.trace.is_entire and not self.pilot.trace.order
        # Monte Carlo has the first word, and a second look if that can be afforded.
        has_tried = (
            sample["corrected"].count > self.first_size or finding.shortfall * self.first_size > self.largest_size
        )
        if finding.verdict is Verdict.INCONCLUSIVE and (self.follows_from_cauchy or (is_polynomial and has_tried)):
            message = "By Cauchy's formula the gradient is unbiased, and Monte Carlo does not contradict that."
            return Finding(Verdict.PASS, message, evidence=finding.evidence, scope=finding.scope)
        return finding


def _is_entire_and_tame(setting: Setting) -> bool:
    search = defect_search(setting)
    return search.defect is None and not search.unresolved and steepest_growth(setting).fall_in_a_run(2) > 0


UNBIASEDNESS = Check(
    "unbiasedness",
    "E[G_t | past] = ∇F(θ_t): no function of the past predicts the gradient's error.",
    Paths,
    some_families,
)
