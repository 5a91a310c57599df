"""Claim: the error of CCSGD falls at the schedule's rate, and to the clean optimum.

Rate and limit are tested apart, because V ~ 0.98Ω has the right slope. Each replicate is paired with clean
SGD on the same rows, which cancels the finite-time bias that any nonlinear score has. A pass is about
preconditioned mini-batch steps from the optimum: plain steps, or a distant start, may still diverge.
"""

from dataclasses import replace

import numpy as np

from ..._util.arrays import Array
from ..._util.text import vector
from ...method.schedules import PowerSchedule
from ...pilot.decorrelation import decorrelation
from ...pilot.pilot import Pilot
from ...pilot.runs import simulate_runs
from ...pilot.whitened_problem import Arm
from ...results import Chart, Mark, Series, Shift, Verdict
from ...stats.estimates import TAIL_GUARD, Estimates, critical_value
from ...stats.moments import Moments
from ...stats.slopes import closeness, log_log_slope, slope_of_typical_size, slope_weights
from ...theory.recursion import LinearGradient, exact_moments
from ..check import Check, CheckContext, Decided, Experiment, Finding, Sample
from ..conclusions import banded, bias_tolerance, conclude, floats
from ..noises import one_family
from ..optimum import require_bounded_descent, require_plausible_sign, strongly_convex_optimum
from .shared.batch_size import whitened_problem_and_batch
from .shared.explanations import explained_bias
from .shared.given_optimum import NO_ROOT, WRONG_ROOT, GivenOptimum
from .shared.run_plans import plan_runs

# c λ_min = 2 is well inside the 1/t regime, and this offset makes the first step half of Newton's.
SCHEDULE = PowerSchedule(2, offset=3)
FIRST_CHECKPOINT, CHECKPOINTS = 4, 8
FEW_PARAMETERS = 10  # more of them need large batches, and steady the squared error, so a shorter run shows the slope
ROOT_ROWS = 100  # times the rows of a run, so that the root's own error adds under 1% to the last squared error
# Runs are projected onto a ball that a sound one never reaches: so many typical gradients, and uncorrected biases.
RADIUS_IN_GRADIENTS, RADIUS_IN_BIASES = 12, 3

RATE = "slope's departure from theory"
LIMIT = "limit's error"
ROOT = "gap from the given optimum to the score's root"
UNITS = "standard deviations of one observation's estimate"
ADVICE = {
    LIMIT: "CCSGD settles away from where SGD on clean data does. The holomorphy check looks for the cause.",
    ROOT: WRONG_ROOT,
    RATE: "The error stalls or grows. Check that sample returns independent rows, drawn with the rng it is given.",
}


class PairedRuns(Experiment):
    """A replicate is a corrected and a clean run on the same rows, in whitened coordinates."""

    def __init__(self, context: CheckContext[Pilot]) -> None:
        pilot, effort = context.pilot, context.effort
        self.context, self.pilot = context, pilot
        self.effort, self.optimum_is_given = effort, pilot.problem.optimum is not None
        shortened = effort.convergence_steps * FEW_PARAMETERS // max(pilot.score.n_params, FEW_PARAMETERS)
        self.steps = max(shortened, effort.convergence_least_steps)
        self.whitened, self.batch = whitened_problem_and_batch(context, self.steps, float(SCHEDULE(1)))
        dim, rank = self.whitened.dim, self.whitened.rank
        self.step_sizes = SCHEDULE(np.arange(1, self.steps + 1))

        self.root = np.zeros(dim)
        if pilot.optimum_has_sampling_error:
            self.root = self.whitened.clean_root(context.rng, ROOT_ROWS * self.batch * self.steps)
        naive_bias = float(np.linalg.norm(self.whitened.naive_bias))
        self.radius = RADIUS_IN_GRADIENTS * (dim / self.batch) ** 0.5 + RADIUS_IN_BIASES * naive_bias
        self.checkpoints = np.unique(np.geomspace(FIRST_CHECKPOINT, self.steps, CHECKPOINTS).round().astype(int))
        self.times = self.checkpoints + SCHEDULE.offset
        one_direction = exact_moments(
            LinearGradient.additive(np.eye(1), np.eye(1)), np.zeros(1), SCHEDULE, self.checkpoints
        )
        self.predicted_errors = one_direction.second[:, 0, 0] * rank / self.batch

        # From a position to each parameter's error in its own sd. Parameters that a far-off origin makes nearly
        # collinear are separated first, or an error in the intercept at the data would hide behind the slope's.
        separated = self.whitened.axes.T @ decorrelation(self.whitened.axes.T)[0]
        self.to_parameters = separated / np.fmax(np.linalg.norm(separated, axis=0), np.finfo(float).tiny)

        self.plan = plan_runs(
            effort,
            self.step_sizes,
            self.times,
            rank=rank,
            batch=self.batch,
            width=pilot.width,
            tests_root=self.optimum_is_given,
        )
        self.first_size, self.largest_size = self.plan.first_size, self.plan.largest_size
        self.values_per_replicate = self.batch * pilot.width

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        positions, gradients = self._runs(size, rng)
        paths = {arm: runs[:, self.checkpoints - 1] - self.root for arm, runs in positions.items()}
        errors = {arm: (path**2).sum(axis=2) for arm, path in paths.items()}
        ends = {arm: path[:, -1] @ self.to_parameters for arm, path in paths.items()}
        last = {arm: path[:, -1] for arm, path in paths.items()}
        shifts = {arm: last[arm] - last["clean"][: len(last[arm])] for arm in ("corrected", "naive")}
        charted_parameter = self.whitened.axes[self._most_biased]
        on_the_ball = np.isclose(np.linalg.norm(positions["corrected"], axis=2), self.radius)
        return {
            **{f"{arm} errors": Moments.of(errors[arm], joint=True) for arm in paths},
            **{f"{arm} path": Moments.of(paths[arm] @ charted_parameter) for arm in paths},
            "slope": Moments.of(errors["corrected"] / self.predicted_errors @ slope_weights(self.times)),
            "closeness": Moments.of(closeness(errors["corrected"] / self.predicted_errors), joint=True),
            "limit": Moments.of(ends["corrected"] - ends["clean"]),
            "root": Moments.of(ends["clean"]),
            "naive limit": Moments.of(ends["naive"] - ends["clean"][: len(ends["naive"])]),
            **{f"{arm} shift": Moments.of(shift @ self.whitened.axes.T) for arm, shift in shifts.items()},
            "projected": int(on_the_ball.any(axis=1).sum()),
            "diverged": int(np.count_nonzero(~np.isfinite(errors["corrected"][:, -1]))),
            **self.plan.terms(gradients["corrected"], gradients["clean"], self.to_parameters),
        }

    def _runs(self, size: int, rng: np.random.Generator) -> tuple[dict[Arm, Array], dict[Arm, list[Array]]]:
        """For each arm, its runs' positions (run, step, dim), and their gradients (run, part, dim) at each step."""
        total, parts = 2 * size + self.plan.naive_runs(size), self.plan.parts
        arms: dict[Arm, range] = {
            "corrected": range(size),
            "clean": range(size, 2 * size),
            "naive": range(2 * size, total),
        }
        by_step = []

        def on_one_part(positions: Array) -> Array:
            rows = self.whitened.batches(rng, size, -(-self.batch // parts))
            return np.concatenate(
                [self.whitened.gradients(arm, positions[runs], rows.first(len(runs))) for arm, runs in arms.items()]
            )

        def paired_gradients(done: int, positions: Array) -> Array:
            by_step.append(np.concatenate([on_one_part(positions) for _ in range(parts)], axis=1))
            return by_step[-1]

        start = np.tile(self.root, (total, 1))
        positions = np.stack([*simulate_runs(start, self.step_sizes, paired_gradients, self.radius)], axis=1)
        gradients = {arm: [step[runs.start : runs.stop] for step in by_step] for arm, runs in arms.items()}
        return {arm: positions[runs] for arm, runs in arms.items()}, gradients

    def judge(self, sample: Sample, level: float) -> Finding:
        slope, error = log_log_slope(self.times, sample["corrected errors"])
        predicted = float(slope_weights(self.times) @ np.log(self.predicted_errors))
        tolerance = bias_tolerance(self.effort, sample["naive limit"].mean)
        labels = [f"in {name}" for name in self.pilot.problem.parameter_names]

        def by_parameter(key: str, name: str) -> Estimates:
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
            tolerance=self.effort.convergence_tolerance,
            exact=False,
        )
        groups = {"limit": by_parameter("limit", LIMIT), "root": by_parameter("root", ROOT), "slope": rate}
        if not self.optimum_is_given:
            del groups["root"]
        control = by_parameter("naive limit", "uncorrected limit")
        *limits, rate = self.plan.intervals(groups, sample)
        if not rate.kurtosis_over_n.max() < TAIL_GUARD:  # a few runs carry the mean squared error
            departure, error = slope_of_typical_size(self.times, sample["closeness"], self.whitened.rank)
            slope, kurtosis_over_n = predicted + departure, sample["closeness"].kurtosis_over_n.max(keepdims=True)
            rate = replace(rate, value=np.array([departure]), error=np.array([error]), kurtosis_over_n=kurtosis_over_n)
        finding = conclude(
            [*limits, rate],
            level,
            passed=f"The error falls with slope {slope:.2f} (theory {predicted:.2f}), to the clean optimum as "
            "nearly as these runs can tell. The steps were preconditioned by the Hessian; plain steps may diverge.",
            advice=ADVICE,
            evidence=self._evidence(sample),
            charts=self._charts(sample),
            control=replace(control, exact=True, kurtosis_over_n=np.zeros(len(labels))),
            scope=self.whitened.pilot.scope("near the optimum", self.whitened.noise),
        )
        rejected = {label for label, _ in finding.rejected}
        if any(label.startswith(LIMIT) for label in rejected):
            return replace(finding, explain=self._explained)
        if any(label.startswith(ROOT) for label in rejected):
            return replace(finding, cause=NO_ROOT)
        return replace(finding, shifts=self._shifts(sample)) if finding.verdict is Verdict.PASS else finding

    def _explained(self, failure: Finding) -> Finding:
        """Runs this short may still be on their way, so the parameter's chart also marks the limit that is quoted."""
        found = explained_bias(failure, self.context, self.whitened.noise)
        if not found.shifts or (limit := found.shifts[self._most_biased].corrected) is None:
            return found
        *others, parameter = found.charts
        marked = replace(parameter, marks=(*parameter.marks, Mark("CCSGD's limit", "y", limit)))
        return replace(found, charts=(*others, marked))

    def _shifts(self, sample: Sample) -> tuple[Shift, ...]:
        """Where the runs of a pass ended. CCSGD's shifts were shown to be inside the tolerance."""
        corrected, naive, clean = sample["corrected shift"], sample["naive shift"], self._optimum
        columns = floats(clean), floats(clean + corrected.mean), floats(clean + naive.mean)
        margins = floats(critical_value(0.05) * corrected.error)
        names = self.pilot.problem.parameter_names
        return tuple(Shift(*row, matters=False) for row in zip(names, *columns, margins, strict=True))

    @property
    def _optimum(self) -> Array:
        return np.asarray(self.whitened.optimum + self.whitened.axes @ self.root)

    @property
    def _most_biased(self) -> int:
        return int(np.argmax(np.abs(self.whitened.axes @ self.whitened.naive_bias / self.whitened.sd)))

    def _evidence(self, sample: Sample) -> dict[str, int | str]:
        evidence = {
            "noise": self.pilot.noise_in_words(self.whitened.noise),
            "clean optimum": vector(self._optimum),
            "runs": f"{sample['limit'].count:,} of {self.steps} steps η = 2/(t + 3) on H⁻¹g, {self.batch} rows each",
            "runs that were projected": sample["projected"],
            "runs that diverged": sample["diverged"],
        }
        if flat := len(self.whitened.optimum) - self.whitened.dim:
            evidence["flat directions, which SGD never moves in"] = flat
        if (data := self.whitened.pilot.data) is not None and data.table is not None:
            evidence["rare rows"] = "drawn more often, and weighted down to match"
        return evidence

    def _charts(self, sample: Sample) -> tuple[Chart, Chart]:
        rows_seen, j = self.checkpoints * self.batch, self._most_biased
        name = self.pilot.problem.parameter_names[j]

        def curves(kind: str, offset: float = 0.0) -> tuple[Series, Series]:
            corrected, naive = sample[f"corrected {kind}"], sample[f"naive {kind}"]
            return (
                banded("CCSGD", "measured", rows_seen, offset + corrected.mean, corrected.error),
                banded("uncorrected SGD", "control", rows_seen, offset + naive.mean, naive.error),
            )

        theory = Series("theory", "theory", floats(rows_seen), floats(self.predicted_errors))
        x_label, clean_fit = f"rows seen (steps t × {self.batch})", float(self._optimum[j])
        errors = Chart(
            "Error against t",
            x_label,
            "mean squared error (whitened)",
            (*curves("errors"), theory),
            log_x=True,
            log_y=True,
        )
        parameter = Chart(
            f"{name}, which noise biases most",
            x_label,
            f"mean of {name}, started at the clean fit",
            curves("path", clean_fit),
            (Mark("clean fit", "y", clean_fit),),
            log_x=True,
        )
        return errors, parameter


def design(context: CheckContext[Pilot]) -> Experiment:
    pilot = context.pilot
    require_plausible_sign(pilot, context.rng)
    try:
        strongly_convex_optimum(pilot)
    except Decided as no_rate:
        if no_rate.finding.verdict is not Verdict.SKIPPED:
            raise
        require_bounded_descent(pilot, context.rng)
        if (given := pilot.problem.optimum) is not None and pilot.problem.sample is not None:
            return GivenOptimum(pilot, given, context.effort, no_rate.finding)
        raise
    return PairedRuns(context)


CONVERGENCE = Check(
    "convergence", "The error falls at the schedule's rate, and to the clean optimum.", design, one_family
)
