"""Claim: the error of CCSGD falls at the schedule's rate, and to the clean optimum.

Rate and limit are tested apart, because V ~ 0.98Ω has the right slope. Each replicate is paired with clean
SGD on the same rows, which cancels the finite-time bias that any nonlinear score has. A pass is about
preconditioned mini-batch steps from the optimum: plain steps, or a distant start, may still diverge.

The more parameters there are, the fewer runs settle both claims, and hundreds more would serve only the tail guard.
Student's intervals hold if each run's result is a sum of many terms, none of which carries its variance (the method of
batch means). So the guard accepts the steps' gradients in place of the runs.
"""

from dataclasses import replace

import numpy as np

from ..._util.arrays import Array, ratio
from ...method.adapter import Form
from ...method.schedules import PowerSchedule
from ...pilot.batches import ARMS
from ...pilot.decorrelation import decorrelation
from ...pilot.pilot import Pilot
from ...results import Chart, Mark, Series, Shift, Verdict
from ...stats.estimates import TAIL_GUARD, Estimates, critical_value
from ...stats.moments import Moments
from ...stats.slopes import closeness, log_log_slope, slope_of_typical_size, slope_weights
from ...theory.recursion import LinearGradient, exact_moments
from ..check import Check, CheckContext, Decided, Experiment, Finding, Sample
from ..conclusions import REPLICATES_FOR_SQUARES, banded, bias_tolerance, conclude, floats, replicates_for
from ..near_optimum.batch_size import FEW_PARAMETERS
from ..near_optimum.given_optimum import NO_ROOT, WRONG_ROOT, GivenOptimum
from ..near_optimum.local_runs import LocalRuns
from ..noises import affordable_noise, one_family
from ..optimum import require_bounded_descent, require_plausible_sign, strongly_convex_optimum
from ..setting import Setting
from .counterexamples.explanations import explained_bias

# c λ_min = 2 is well inside the 1/t regime, and this offset makes the first step half of Newton's.
SCHEDULE = PowerSchedule(2, offset=3)
MOST_VALUES = 10**9  # up to which heavy tails may call for as many runs of many parameters as one would get
ROOT_ERROR = 0.01  # of the last squared error, which moves the slope by as much at most
CLEAR_STALL = 16  # for the chart, the uncorrected squared bias should be this many times the last squared error
# Runs are projected onto a ball that a sound one never reaches: so many typical gradients, and uncorrected biases.
RADIUS_IN_GRADIENTS, RADIUS_IN_BIASES = 12, 3

RATE = "slope's departure from theory"
LIMIT = "limit's error"
ROOT = "gap from the given optimum to the score's root"
THROWN = "The other runs end near the clean optimum. Expect CCSGD to need small steps, or less noise."
ADVICE = {
    LIMIT: "CCSGD settles away from where SGD on clean data does. The holomorphy check looks for the cause.",
    ROOT: WRONG_ROOT,
    RATE: "The error stalls or grows. Check that sample returns independent rows, drawn with the rng it is given.",
}


class PairedRuns(Experiment):
    """A replicate is a corrected, a clean and an uncorrected run on the same rows, in whitened coordinates."""

    def __init__(self, setting: Setting) -> None:
        self.runs = runs = _local_runs(setting)
        self.setting = replace(setting, noise=runs.noise)
        self.names, effort = setting.pilot.problem.parameter_names, setting.effort
        self.times = runs.checkpoints + SCHEDULE.offset
        additive = LinearGradient.additive(np.eye(1), np.eye(1))
        one_direction = exact_moments(additive, np.zeros(1), SCHEDULE, runs.checkpoints)
        self.predicted = one_direction.second.ravel() * runs.rank / runs.batch
        naive_bias = float(np.linalg.norm(runs.naive_bias))
        self.radius = RADIUS_IN_GRADIENTS * (runs.dim / runs.batch) ** 0.5 + RADIUS_IN_BIASES * naive_bias

        # From a position to each parameter's error in its own sd. Parameters that a far-off origin makes nearly
        # collinear are separated first, or an error in the intercept at the data would hide behind the slope's.
        axes = runs.axes.T
        self.to_parameters = _unit_columns(axes @ decorrelation(axes)[0])
        self.most_biased = int(np.argmax(np.abs(runs.naive_bias @ _unit_columns(axes))))

        # A squared error is χ², with a relative variance of 2 / rank. A few runs have wider intervals than normal ones.
        widening = 1.5 if runs.rank > FEW_PARAMETERS else 1.2
        slope_sd = widening * (2 / runs.rank) ** 0.5 / np.log(self.times[-1] / self.times[0])
        least_runs = max(effort.convergence_least_runs, REPLICATES_FOR_SQUARES // runs.rank)  # each has rank squares
        self.first_size = max(least_runs, replicates_for(effort.convergence_tolerance, slope_sd))
        affordable = MOST_VALUES // (runs.steps * runs.values_per_run)
        self.largest_size = max(16 * self.first_size, min(8 * REPLICATES_FOR_SQUARES, affordable))
        self.values_per_replicate = runs.values_per_run

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        axes, start = self.runs.axes, np.zeros((size, self.runs.dim))
        corrected, clean, naive = self.runs.paths([(arm, SCHEDULE) for arm in ARMS], start, rng, self.radius)
        sample: dict[str, Moments] = {"root": Moments.of(clean[:, -1] @ self.to_parameters)}
        for arm, paths in (("corrected", corrected), ("naive", naive)):
            seen, shifts = paths[:, self.runs.checkpoints], paths[:, -1] - clean[:, -1]
            sample[f"{arm} errors"] = Moments.of((seen**2).sum(axis=2), joint=True)
            sample[f"{arm} path"] = Moments.of(seen @ axes[self.most_biased])
            sample[f"{arm} limit"] = Moments.of(shifts @ self.to_parameters)
            sample[f"{arm} shift"] = Moments.of(shifts @ axes.T)

        is_thrown = np.isclose(np.linalg.norm(corrected, axis=2), self.radius).any(axis=1, keepdims=True)
        sample["thrown"] = Moments.of(1.0 * is_thrown)
        sample["limit of the others"] = Moments.of(~is_thrown * (corrected - clean)[:, -1] @ self.to_parameters)

        relative_errors = (corrected[:, self.runs.checkpoints] ** 2).sum(axis=2) / self.predicted
        gradients, clean_gradients = _gradients_along(corrected), _gradients_along(clean)
        return {
            **sample,
            "slope": Moments.of(relative_errors @ slope_weights(self.times)),
            "closeness": Moments.of(closeness(relative_errors), joint=True),
            # The terms that each estimate sums.
            LIMIT: Moments.of((gradients - clean_gradients) @ self.to_parameters),
            ROOT: Moments.of(clean_gradients @ self.to_parameters),
            RATE: Moments.of((gradients**2).sum(axis=1)),
        }

    def judge(self, sample: Sample, level: float) -> Finding:
        tolerance, runs = bias_tolerance(self.setting.effort, sample["naive limit"].mean), sample["root"].count

        def by_parameter(key: str, name: str) -> Estimates:
            return Estimates.of_means(
                sample[key],
                name=name,
                units="standard deviations of one observation's estimate",
                tolerance=tolerance,
                labels=[f"in {parameter}" for parameter in self.names],
                exact=False,
                rounding=1e-3 * tolerance,
            )

        def with_intervals(estimates: Estimates) -> Estimates:
            guard = np.minimum(estimates.kurtosis_over_n, sample[estimates.name].kurtosis_over_n)
            return replace(estimates, kurtosis_over_n=guard, degrees_of_freedom=runs - 1)

        predicted = float(slope_weights(self.times) @ np.log(self.predicted))
        rate, control = self._rate(sample, predicted), by_parameter("naive limit", "uncorrected limit")
        limits = [by_parameter("corrected limit", LIMIT)]
        if self.setting.pilot.problem.optimum is not None:
            limits.append(by_parameter("root", ROOT))
        finding = conclude(
            [with_intervals(estimates) for estimates in (*limits, rate)],
            level,
            passed=f"The error falls with slope {predicted + rate.value[0]:.2f} (theory {predicted:.2f}), to the clean "
            "optimum as nearly as these runs can tell. The steps were preconditioned by the Hessian; plain steps may "
            "diverge.",
            advice=ADVICE,
            evidence=self.runs.evidence,
            charts=self._charts(sample),
            control=replace(control, exact=True, kurtosis_over_n=np.zeros_like(tolerance)),
            scope=self.runs.scope("at the optimum"),
        )
        rejected = {label for label, _ in finding.rejected}
        if any(label.startswith(LIMIT) for label in rejected):
            # Projection hides heavy tails from the guard, and biases the runs that meet it.
            thrown = sample["thrown"].mean.item()
            if 0 < thrown < 1 / 2 and (np.abs(sample["limit of the others"].mean) <= tolerance).all():
                message = f"Rare large gradients throw {thrown:.1%} of the runs far off, so their limit does not show."
                return Finding(Verdict.INCONCLUSIVE, message, THROWN, evidence=self.runs.evidence, shortfall=np.inf)
            return replace(finding, explain=self._explained)
        if any(label.startswith(ROOT) for label in rejected):
            return replace(finding, cause=NO_ROOT)
        return replace(finding, shifts=self._shifts(sample)) if finding.verdict is Verdict.PASS else finding

    def _rate(self, sample: Sample, predicted: float) -> Estimates:
        """Of the mean squared error or, where a few runs would carry that, of its typical size."""
        slope, error = log_log_slope(self.times, sample["corrected errors"])
        departure, kurtosis_over_n = slope - predicted, sample["slope"].kurtosis_over_n
        if np.minimum(kurtosis_over_n, sample[RATE].kurtosis_over_n) >= TAIL_GUARD:
            departure, error = slope_of_typical_size(self.times, sample["closeness"], self.runs.rank)
            kurtosis_over_n = sample["closeness"].kurtosis_over_n.max(keepdims=True)
        return Estimates(
            name=RATE,
            units="in log error per log t",
            value=np.array([departure]),
            error=np.array([error]),
            kurtosis_over_n=kurtosis_over_n,
            tolerance=self.setting.effort.convergence_tolerance,
            exact=False,
            weight=len(self.names),  # or many limits would take nearly all of the level
        )

    def _explained(self, failure: Finding) -> Finding:
        """Runs this short may still be on their way, so the parameter's chart also marks the limit that is quoted."""
        found = explained_bias(self.setting, failure)
        if not found.shifts or (limit := found.shifts[self.most_biased].corrected) is None:
            return found
        *others, parameter = found.charts
        marked = replace(parameter, marks=(*parameter.marks, Mark("CCSGD's limit", "y", limit)))
        return replace(found, charts=(*others, marked))

    def _shifts(self, sample: Sample) -> tuple[Shift, ...]:
        """Where the runs of a pass ended. CCSGD's shifts were shown to be inside the tolerance."""
        corrected, naive, clean = sample["corrected shift"], sample["naive shift"], self.runs.optimum
        columns = floats(clean), floats(clean + corrected.mean), floats(clean + naive.mean)
        margins = floats(critical_value(0.05) * corrected.error)
        return tuple(Shift(*row, matters=False) for row in zip(self.names, *columns, margins, strict=True))

    def _charts(self, sample: Sample) -> tuple[Chart, Chart]:
        rows_seen, x_label = self.runs.checkpoints * self.runs.batch, f"rows seen (steps t × {self.runs.batch})"
        name, clean_fit = self.names[self.most_biased], float(self.runs.optimum[self.most_biased])

        def curves(kind: str, offset: float = 0.0) -> tuple[Series, Series]:
            corrected, naive = sample[f"corrected {kind}"], sample[f"naive {kind}"]
            return (
                banded("CCSGD", "measured", rows_seen, offset + corrected.mean, corrected.error),
                banded("uncorrected SGD", "control", rows_seen, offset + naive.mean, naive.error),
            )

        errors = *curves("errors"), Series("theory", "theory", floats(rows_seen), floats(self.predicted))
        return (
            Chart("Error against t", x_label, "mean squared error (whitened)", errors, log_x=True, log_y=True),
            Chart(
                f"{name}, which noise biases most",
                x_label,
                f"mean of {name}, started at the clean fit",
                curves("path", clean_fit),
                (Mark("clean fit", "y", clean_fit),),
                log_x=True,
            ),
        )


def _local_runs(setting: Setting) -> LocalRuns:
    pilot, effort = setting.pilot, setting.effort
    # Many parameters need large batches, and steady the squared error, so a shorter run shows the slope.
    steps = effort.convergence_steps * FEW_PARAMETERS // max(pilot.score.n_params, FEW_PARAMETERS)
    steps = max(steps, effort.convergence_least_steps)
    runs = LocalRuns.of(setting, steps, effort.least_batch)
    if pilot.noise is not None and pilot.score.form is not Form.ROW:
        squared_bias = runs.naive_bias @ runs.naive_bias + np.finfo(float).eps
        for_chart = min(CLEAR_STALL * runs.rank / (steps * squared_bias), effort.convergence_chart_batch)
        runs = replace(runs, batch=max(runs.batch, int(for_chart)))
    return runs.centred(ROOT_ERROR, setting.rng)


def _unit_columns(matrix: Array) -> Array:
    return ratio(matrix, np.linalg.norm(matrix, axis=0))


def _gradients_along(paths: Array) -> Array:
    """Those of every step of every run, (run · step, dim)."""
    step_sizes = SCHEDULE(np.arange(1, paths.shape[1]))
    return np.concatenate(-np.diff(paths, axis=1) / step_sizes[:, None])


def design(context: CheckContext[Pilot]) -> Experiment:
    pilot = context.pilot
    require_plausible_sign(pilot, context.rng)
    try:
        strongly_convex_optimum(pilot)
    except Decided as no_rate:
        if no_rate.finding.verdict is not Verdict.SKIPPED:
            raise
        require_bounded_descent(pilot, context.rng)
        if (given := pilot.problem.optimum) is not None and not pilot.invented:
            return GivenOptimum(pilot, given, context.effort, no_rate.finding)
        raise
    return PairedRuns(Setting.of(context, affordable_noise(context)))


CONVERGENCE = Check(
    "convergence", "The error falls at the schedule's rate, and to the clean optimum.", design, one_family
)
