"""Claim: E[G_t | past] = ∇F(θ_t).

Many short paths pair each G_t with the clean score on the same rows, so ∇F is not needed. A pass means that
neither a constant, nor the position, nor the last residual predicts the difference, on the paths or at
states frozen off them. A failure names the one that does.
"""

from dataclasses import dataclass

import numpy as np

from ..._util.arrays import Array, ratio, root_mean_square
from ..._util.precision import ROUNDING_ALLOWANCE
from ...analysis.decorrelation import decorrelated
from ...analysis.pilot import Pilot
from ...analysis.runs import simulate_runs
from ...analysis.score_at import ScoreAt
from ...method.gradient import corrected_at
from ...method.noise.base import Noise
from ...stats.estimates import Estimates
from ...stats.moments import Moments
from ..check import Check, CheckContext, Experiment, Finding, Sample
from ..conclusions import bias_chart, bias_tolerance, conclude, replicates_for
from ..noises import affordable_noise, noisy_residuals, row_weights, some_families

STEPS = 5
FIRST_PATHS = 700  # products of near-normal terms have a kurtosis up to 6, and the tail guard wants 100 times it
# Paths that share θ share a call of the score. Each has rows of its own, so their sums are still uncorrelated.
PATHS_PER_THETA = 8
PATH_PILOTS = 8  # a component may all but vanish at one θ, and be many times that size along the paths
OFF_PATH = 1.5  # times the spread of the probes
INSTRUMENTS = ("on the path", "by position", "by last residual", "frozen, near start", "frozen, near end")
UNITS = "standard deviations of the score"


@dataclass(frozen=True)
class State:
    """A value of θ, with the sizes there of the clean score and of the corrected one."""

    theta: Array
    clean_size: Array
    sd: Array
    residual_share: Array  # of sd

    @classmethod
    def of(cls, score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> "State":
        residual = noisy_residuals(score_at, noise, rng, 2)[0] * row_weights(score_at.clean, score_at.size)[:, None]
        residual_sd = root_mean_square(residual, (0, 1))
        sd = np.hypot(score_at.clean.std(axis=0), residual_sd) + 1e-3 * score_at.size + np.finfo(float).tiny
        return cls(score_at.theta, score_at.size, sd, residual_sd / sd)

    @classmethod
    def typical(cls, states: list["State"]) -> "State":
        sizes = root_mean_square(np.array([(s.clean_size, s.sd, s.sd * s.residual_share) for s in states]))
        return cls(states[0].theta, sizes[0], sizes[1], sizes[2] / sizes[1])


class Paths(Experiment):
    def __init__(self, context: CheckContext[Pilot]) -> None:
        pilot, rng = decorrelated(context.pilot.balanced), context.rng
        self.pilot, self.effort, self.noise = pilot, context.effort, affordable_noise(context)
        self.centre = pilot.centres[-1]
        thetas = [self.centre.near(rng) for _ in range(PATH_PILOTS)]
        thetas += [pilot.centres[k].near(rng, OFF_PATH) for k in (0, -1)]
        states = [State.of(pilot.score_at(theta, rng, 1024), self.noise, rng) for theta in thetas]
        self.on_path, self.frozen = State.typical(states[:PATH_PILOTS]), states[PATH_PILOTS:]

        self.batch = self.effort.unbiasedness_batch
        self.first_size = FIRST_PATHS
        self.largest_size = 10 * replicates_for(self.effort.sd_share) // (STEPS * self.batch)
        self.values_per_replicate = self.batch * pilot.width

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        sums = [*self._along_paths(size, rng), *(self._at(state, size, rng) for state in self.frozen)]
        corrected, naive = np.concatenate(sums, axis=-1)
        return {"corrected": Moments.of(corrected), "naive": Moments.of(naive)}

    def _along_paths(self, size: int, rng: np.random.Generator) -> Array:
        """Instrument-weighted mean residuals, (instrument, arm, path, p). Positions are in a unit ball."""
        p, state, groups = len(self.centre.theta), self.on_path, -(-size // PATHS_PER_THETA)
        start = rng.standard_normal((groups, p)) / p**0.5
        start /= np.maximum(np.linalg.norm(start, axis=1, keepdims=True), 1)
        residuals = []

        def recorded_gradients(done: int, positions: Array) -> Array:
            thetas = self.centre.theta + positions * self.centre.units * self.centre.spread
            gradients, by_row = self._residuals(thetas, PATHS_PER_THETA * self.batch, state, rng)
            residuals.append(np.einsum("arnp->arp", by_row.reshape(2, -1, self.batch, p))[:, :size] / self.batch)
            return np.asarray(gradients / state.sd)

        *visited, _ = start, *simulate_runs(start, [p**-0.5] * STEPS, recorded_gradients, radius=1.0)
        positions = np.repeat(np.array(visited) * p**0.5, PATHS_PER_THETA, axis=1)[:, :size]
        standardised = ratio(np.array(residuals)[:, 0], state.residual_share / self.batch**0.5)
        previous = np.concatenate([np.zeros((1, size, p)), standardised[:-1]])
        instruments = np.array([np.ones_like(previous), np.tanh(positions), np.tanh(previous)])
        return np.asarray(np.einsum("itrp,tarp->iarp", instruments, residuals) / STEPS)

    def _at(self, state: State, size: int, rng: np.random.Generator) -> Array:
        """As many draws as a path has, at a θ that does not move."""
        steps = [self._residuals(state.theta[None], self.batch * size, state, rng)[1] for _ in range(STEPS)]
        return np.asarray(np.reshape(steps, (STEPS, 2, self.batch, size, -1)).mean(axis=(0, 2)))

    def _residuals(self, thetas: Array, rows: int, state: State, rng: np.random.Generator) -> tuple[Array, Array]:
        """G (R, rows, p), and the corrected and uncorrected scores less the clean one, (2, R, rows, p)."""
        shape, score = (len(thetas), rows), self.pilot.score
        z, y = self.pilot.draw_batches(rng, *shape)
        w = z + self.noise.draw_u(rng, shape)
        gradients = corrected_at(score, thetas, w, y, self.noise.draw_v(rng, (*shape, 1)))
        both = score.each(thetas, np.hstack([z, w]), None if y is None else np.hstack([y, y]))
        clean, naive = both[:, :rows], both[:, rows:]
        return gradients, np.array([gradients - clean, naive - clean]) * (
            row_weights(clean, state.clean_size) / state.sd
        )

    def judge(self, sample: Sample, level: float) -> Finding:
        corrected, naive = sample["corrected"], sample["naive"]
        states = (self.on_path,) * 3 + tuple(self.frozen)
        rounding = np.concatenate([ROUNDING_ALLOWANCE * self.pilot.precision * s.clean_size / s.sd for s in states])
        labels = [f"of component {j} ({name})" for name in INSTRUMENTS for j in range(len(self.centre.theta))]
        tolerance = bias_tolerance(self.effort, naive.mean)
        bias = Estimates.of_means(
            corrected, name="bias", units=UNITS, tolerance=tolerance, labels=labels, rounding=rounding
        )
        control = Estimates.of_means(naive, name="uncorrected bias", units=UNITS, tolerance=0.0, rounding=rounding)
        return conclude(
            [bias],
            level,
            passed="Nothing in the past predicts the gradient's error.",
            advice="The steps drift away from the clean gradient. The holomorphy check names the likely cause; "
            "if it passes, look for state that the score keeps between calls.",
            evidence={
                "noise": repr(self.noise),
                "paths": f"{corrected.count:,} of {STEPS} steps, {self.batch} rows each",
            },
            charts=(bias_chart(bias, control, INSTRUMENTS),),
            control=control,
        )


UNBIASEDNESS = Check(
    "unbiasedness",
    "E[G_t | past] = ∇F(θ_t): no function of the past predicts the gradient's error.",
    Paths,
    some_families,
)
