"""Claim: E‖θ_t − θ*‖² falls as t^−α for α < 1; for α = 1 as 1/t, log t / t or t^−2μc as 2μc is above, at or
below 1; and a constant step leaves it on a plateau.

No affordable run reaches those slopes. So short runs must follow the exact recursion, in level and in slope. That
the recursion goes on to the stated rates does not depend on the score, and is for the project's own tests. A pass is
about preconditioned steps near the optimum, where μ = 1.
"""

from dataclasses import dataclass

import numpy as np

from ..._util.arrays import Array
from ...method.noise.base import Noise
from ...method.schedules import PowerSchedule
from ...pilot.pilot import Pilot
from ...results import Chart, Series, Verdict
from ...stats.estimates import Estimates
from ...stats.moments import Moments
from ...stats.slopes import log_log_slope, slope_weights
from ...theory.recursion import LinearGradient, exact_moments
from ..check import Check, CheckContext, Experiment, Finding, Sample
from ..conclusions import banded, conclude, floats, replicates_for
from ..noises import one_family
from ..score.shared.local_runs import ADVICE, ITERATE_VARIANCE, LocalRuns, varying_coordinates
from .premises import design_on_premises, require_optimum

OFFSET = 5  # added to t in the schedules, which shortens the first steps
CHECKPOINTS = 6
SLOPE_SENSITIVITY = 0.5  # the most that a slope moves for each unit of relative error in the prediction
LEVEL, SLOPE = "error's departure from the recursion", "slope's departure from the recursion"


@dataclass(frozen=True)
class Regime:
    """A schedule, under which the theorem states a rate."""

    name: str
    schedule: PowerSchedule


REGIMES = (
    Regime("α = 0.6", PowerSchedule(0.5, OFFSET, 0.6)),
    Regime("constant step", PowerSchedule(0.1, power=0)),
    Regime("2μc = 2", PowerSchedule(1, OFFSET)),
    Regime("2μc = 1", PowerSchedule(0.5, OFFSET)),
    Regime("2μc = 1/2", PowerSchedule(0.25, OFFSET)),
)


class RateRuns(Experiment):
    """A replicate is one run under each schedule, all on the same rows."""

    def __init__(self, context: CheckContext[Pilot], noise: Noise) -> None:
        self.steps, self.tolerance = context.effort.rates_steps, context.effort.recursion_tolerance
        self.local_runs = LocalRuns.of(context, noise, self.steps, self.tolerance)
        self.checkpoints = np.geomspace(3, self.steps, CHECKPOINTS).round().astype(int)
        self.times = self.checkpoints + OFFSET
        whitened = self.local_runs.whitened
        self.varying = varying_coordinates(whitened)
        self.start_sd = np.zeros(whitened.dim)
        self.start_sd[self.varying] = (ITERATE_VARIANCE / self.local_runs.batch) ** 0.5
        # A squared error is χ², with a kurtosis of 3 + 12 / rank and a relative variance of 2 / rank. The
        # prediction's own error adds about 1 to that variance.
        for_tail_guard = 200 * (3 + 12 // whitened.rank)
        for_tolerance = replicates_for(self.tolerance, (2 / whitened.rank + 1) ** 0.5)
        self.first_size = max(for_tail_guard, for_tolerance)
        self.largest_size = 8 * self.first_size
        self.values_per_replicate = self.local_runs.values_per_run

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        # Random signs, so that an error in the root cancels from the squared error to first order.
        start = self.start_sd * rng.choice([-1, 1], (size, len(self.start_sd)))
        iterates = self.local_runs.iterates([regime.schedule for regime in REGIMES], start, self.steps, rng)
        seen = [positions[..., self.varying] for t, positions in enumerate(iterates, 1) if t in self.checkpoints]
        errors = np.einsum("tsrp,tsrp->srt", seen, seen)  # squared, by schedule, run and checkpoint
        curves = {regime.name: Moments.of(part, joint=True) for regime, part in zip(REGIMES, errors, strict=True)}
        return {**curves, "gradient": self.local_runs.gradient_moments(size, rng)}

    def judge(self, sample: Sample, level: float) -> Finding:
        gradient = self.local_runs.linear_gradient(sample["gradient"])
        curves = [sample[regime.name] for regime in REGIMES]
        theory = np.array([self._predicted(gradient, regime) for regime in REGIMES])
        ratios = np.array([curve.mean[-1] for curve in curves]) / theory[:, -1]
        slopes, slope_errors = np.array([log_log_slope(self.times, curve) for curve in curves]).T
        predicted_slopes = np.log(theory) @ slope_weights(self.times)

        def departures(name: str, units: str, value: Array, error: Array, sensitivity: Array | float) -> Estimates:
            estimates = Estimates(
                name=name,
                units=units,
                value=value,
                error=error,
                kurtosis_over_n=np.array([curve.kurtosis_over_n.max() for curve in curves]),
                tolerance=self.tolerance,
                labels=[f"at {regime.name}" for regime in REGIMES],
                exact=False,
            )
            return self.local_runs.with_prediction_error(estimates, sample["gradient"], sensitivity)

        level_errors = np.array([curve.error[-1] for curve in curves]) / theory[:, -1]
        return conclude(
            [
                departures(LEVEL, "of the predicted error", ratios - 1, level_errors, ratios),
                departures(SLOPE, "in log error per log t", slopes - predicted_slopes, slope_errors, SLOPE_SENSITIVITY),
            ],
            level,
            passed="Under all five schedules the error follows the exact recursion.",
            advice=ADVICE,
            evidence={
                **self.local_runs.evidence(curves[0].count, self.steps),
                **{
                    f"slope at {regime.name}": f"{slope:.2f}, where the recursion has {due:.2f}"
                    for regime, slope, due in zip(REGIMES, slopes, predicted_slopes, strict=True)
                },
            },
            scope=self.local_runs.scope(),
            charts=(
                self._chart("Slow and constant steps", range(2), curves, theory),
                self._chart("The three regimes of α = 1", range(2, len(REGIMES)), curves, theory),
            ),
        )

    def _predicted(self, gradient: LinearGradient, regime: Regime) -> Array:
        """The recursion's mean squared error at each checkpoint."""
        start = np.zeros_like(self.start_sd)
        found = exact_moments(gradient, start, regime.schedule, self.checkpoints, start_cov=np.diag(self.start_sd**2))
        return np.asarray(np.einsum("kii->ki", found.second)[:, self.varying].sum(axis=1))

    def _chart(self, title: str, shown: range, curves: list[Moments], theory: Array) -> Chart:
        series = [banded(REGIMES[k].name, "other", self.times, curves[k].mean, curves[k].error) for k in shown]
        series += [
            Series(f"recursion, {REGIMES[k].name}", "theory", floats(self.times), floats(theory[k])) for k in shown
        ]
        return Chart(title, f"t + {OFFSET}", "mean squared error (whitened)", tuple(series), log_x=True, log_y=True)


def design(context: CheckContext[Pilot]) -> Experiment:
    require_optimum(context.pilot, if_unstable=Verdict.FAIL)
    return design_on_premises(RateRuns, context)


RATES = Check(
    "rates",
    "The error falls at the stated rate for α < 1 and in each regime of α = 1, and a constant step leaves a plateau.",
    design,
    one_family,
    optional=True,
)
