"""Claim: the error of CCSGD falls at the schedule's rate, and to the clean optimum.

Rate and limit are tested apart, because V ~ 0.98Ω has the right slope. Each replicate is paired with clean
SGD on the same rows, which cancels the finite-time bias that any nonlinear score has. A pass is about
preconditioned mini-batch steps from the optimum: plain steps, or a distant start, may still diverge.
"""

from dataclasses import replace

import numpy as np

from ..._util.arrays import Array
from ..._util.text import vector
from ...analysis.pilot import Pilot
from ...analysis.runs import simulate_runs
from ...analysis.whitened_problem import Arm
from ...method.schedules import PowerSchedule
from ...results import Chart, Mark, Series, Verdict
from ...stats.estimates import Estimates
from ...stats.moments import Moments
from ...stats.slopes import log_log_slope, slope_weights
from ...theory.recursion import LinearGradient, exact_moments
from ..check import Check, CheckContext, Decided, Experiment, Finding, Sample
from ..conclusions import banded, bias_tolerance, conclude, floats, replicates_for
from ..noises import one_family
from ..optimum import require_plausible_sign, strongly_convex_optimum
from .shared.batch_size import whitened_problem_and_batch
from .shared.given_optimum import WRONG_ROOT, GivenOptimum

# c λ_min = 2 is well inside the 1/t regime, and this offset makes the first step half of Newton's.
SCHEDULE = PowerSchedule(2, offset=3)
FIRST_CHECKPOINT, CHECKPOINTS = 4, 8
NAIVE_SHARE = 8  # one replicate in this many also runs uncorrected: the control needs no precision
RATE, LIMIT, ROOT = (
    "slope's departure from theory",
    "limit's error",
    "gap from the given optimum to the score's root",
)
UNITS = "standard deviations of one observation's estimate"
ADVICE = {
    LIMIT: "CCSGD settles away from where SGD on clean data does. The holomorphy check names the likely cause.",
    ROOT: WRONG_ROOT,
    RATE: "The error stalls or grows. Check that sample returns independent rows, drawn with the rng it is given.",
}


class Runs(Experiment):
    def __init__(self, context: CheckContext[Pilot]) -> None:
        self.effort = context.effort
        # Many parameters need large batches, and steady the squared error: a shorter run shows the slope.
        shortened = self.effort.convergence_steps * 10 // max(context.pilot.score.n_params, 10)
        self.steps = max(shortened, self.effort.convergence_least_steps)
        self.whitened, self.batch = whitened_problem_and_batch(context, self.steps, float(SCHEDULE(1)))
        self.given = context.pilot.problem.optimum is not None
        rank, p = self.whitened.rank, self.whitened.dim
        # The root's own error adds under 1% to the last squared error.
        self.root = np.zeros(p) if self.given else self.whitened.clean_root(context.rng, 100 * self.batch * self.steps)
        self.radius = 12 * (p / self.batch) ** 0.5 + 3 * float(np.linalg.norm(self.whitened.naive_bias))
        self.checkpoints = np.unique(np.geomspace(FIRST_CHECKPOINT, self.steps, CHECKPOINTS).round().astype(int))
        self.times = self.checkpoints + SCHEDULE.offset
        one_direction = exact_moments(
            LinearGradient.additive(np.eye(1), np.eye(1)), np.zeros(1), SCHEDULE, self.checkpoints
        )
        self.theory = one_direction.second[:, 0, 0] * rank / self.batch

        self.band = self.effort.convergence_tolerance
        slope_sd = (2 / rank) ** 0.5 * 1.2 / np.log(self.times[-1] / self.times[0])
        # For the tail guard: χ² has kurtosis 3 + 12 / rank, and the worst of many normal columns shows 4.5.
        self.first_size = max(100 * (4 + 12 // rank), 500, replicates_for(self.band, slope_sd) // 2)
        self.largest_size = 8 * self.first_size
        self.values_per_replicate = self.batch * context.pilot.width

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        counts: dict[Arm, int] = {"corrected": size, "clean": size, "naive": -(-size // NAIVE_SHARE)}
        arms = dict(zip(counts, np.split(np.arange(sum(counts.values())), [size, 2 * size]), strict=True))

        def paired_gradients(done: int, positions: Array) -> Array:
            batches = self.whitened.batches(rng, size, self.batch)
            return np.concatenate(
                [self.whitened.gradients(arm, positions[runs], batches.first(len(runs))) for arm, runs in arms.items()]
            )

        start = np.tile(self.root, (sum(counts.values()), 1))
        history = np.stack(
            [*simulate_runs(start, SCHEDULE(np.arange(1, self.steps + 1)), paired_gradients, self.radius)], axis=1
        )
        projected = (np.linalg.norm(history[:size], axis=2) > 0.999 * self.radius).any(axis=1)
        paths = {arm: history[runs][:, self.checkpoints - 1] - self.root for arm, runs in arms.items()}
        errors = {arm: (path**2).sum(axis=2) for arm, path in paths.items()}
        ends = {arm: path[:, -1] @ self.whitened.axes.T / self.whitened.sd for arm, path in paths.items()}
        followed = self.whitened.axes[self._most_biased]
        return {
            **{f"{arm} errors": Moments.of(errors[arm], joint=True) for arm in counts},
            **{f"{arm} path": Moments.of(paths[arm] @ followed) for arm in counts},
            "slope": Moments.of(errors["corrected"] / self.theory @ slope_weights(self.times)),
            "limit": Moments.of(ends["corrected"] - ends["clean"]),
            "root": Moments.of(ends["clean"]),
            "naive limit": Moments.of(ends["naive"] - ends["clean"][: counts["naive"]]),
            "projected": int(projected.sum()),
            "diverged": int(np.count_nonzero(~np.isfinite(errors["corrected"][:, -1]))),
        }

    @property
    def _most_biased(self) -> int:
        return int(np.argmax(np.abs(self.whitened.axes @ self.whitened.naive_bias / self.whitened.sd)))

    def judge(self, sample: Sample, level: float) -> Finding:
        slope, error = log_log_slope(self.times, sample["corrected errors"])
        predicted = float(slope_weights(self.times) @ np.log(self.theory))
        tolerance = bias_tolerance(self.effort, sample["naive limit"].mean)
        labels = [f"in θ[{j}]" for j in range(len(self.whitened.optimum))]

        def limit(key: str, name: str) -> Estimates:
            return Estimates.of_means(
                sample[key],
                name=name,
                units=UNITS,
                tolerance=tolerance,
                labels=labels,
                exact=False,
                rounding=1e-3 * tolerance,
            )

        rate = Estimates(
            name=RATE,
            units="in log error per log t",
            value=np.array([slope - predicted]),
            error=np.array([error]),
            kurtosis_over_n=sample["slope"].kurtosis_over_n,
            tolerance=self.band,
            exact=False,
        )
        runs = sample["limit"].count
        return conclude(
            [limit("limit", LIMIT), *([limit("root", ROOT)] if self.given else []), rate],
            level,
            passed=f"The error falls with slope {slope:.2f} (theory {predicted:.2f}), to the clean optimum. "
            "The steps were preconditioned by the Hessian; plain steps may diverge.",
            advice=ADVICE,
            evidence={
                "noise": repr(self.whitened.noise),
                "clean optimum": vector(self._optimum),
                "runs": f"{runs:,} of {self.steps} steps η = 2/(t + 3) on H⁻¹g, {self.batch} rows each",
                "runs that were projected": sample["projected"],
                "runs that diverged": sample["diverged"],
            },
            charts=self._charts(sample),
            control=replace(
                limit("naive limit", "uncorrected limit"), exact=True, kurtosis_over_n=np.zeros(len(labels))
            ),
        )

    @property
    def _optimum(self) -> Array:
        return np.asarray(self.whitened.optimum + self.whitened.axes @ self.root)

    def _charts(self, sample: Sample) -> tuple[Chart, ...]:
        rows, j = self.checkpoints * self.batch, self._most_biased

        def curves(kind: str, offset: float = 0.0) -> tuple[Series, Series]:
            ours, naive = sample[f"corrected {kind}"], sample[f"naive {kind}"]
            return (
                banded("CCSGD", "measured", rows, offset + ours.mean, ours.error),
                banded("uncorrected SGD", "control", rows, offset + naive.mean, naive.error),
            )

        theory = Series("theory", "theory", floats(rows), floats(self.theory))
        x_label, fit = f"rows seen (steps t × {self.batch})", float(self._optimum[j])
        return (
            Chart(
                "Error against t",
                x_label,
                "mean squared error (whitened)",
                (*curves("errors"), theory),
                log_x=True,
                log_y=True,
            ),
            Chart(
                f"θ[{j}], which noise biases most",
                x_label,
                f"mean of θ[{j}], started at the clean fit",
                curves("path", fit),
                (Mark("clean fit", "y", fit),),
                log_x=True,
            ),
        )


def design(context: CheckContext[Pilot]) -> Experiment:
    pilot = context.pilot
    require_plausible_sign(pilot, context.rng)
    try:
        strongly_convex_optimum(pilot)
    except Decided as no_rate:
        given = pilot.problem.optimum
        if no_rate.finding.verdict is Verdict.SKIPPED and given is not None and pilot.problem.sample is not None:
            return GivenOptimum(pilot, given, context.effort, no_rate.finding)
        raise
    return Runs(context)


CONVERGENCE = Check(
    "convergence", "The error falls at the schedule's rate, and to the clean optimum.", design, one_family
)
