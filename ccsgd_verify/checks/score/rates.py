"""Claim: E‖θ_t − θ*‖² falls as t^−α for α < 1; for α = 1 as 1/t, log t / t or t^−2μc as 2μc is above, at or
below 1; and a constant step leaves it on a plateau.

No affordable run reaches those slopes, so the test has two links. Runs must follow the exact recursion, in
level and in slope, and the recursion, carried far beyond them, must have the stated rate. A pass is about
preconditioned steps near the optimum, where μ = 1.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from ..._util.arrays import Array
from ...analysis.pilot import Pilot
from ...method.schedules import PowerSchedule
from ...results import Chart, Series
from ...stats.estimates import Estimates
from ...stats.moments import Moments
from ...stats.slopes import log_log_slope, slope_weights
from ...theory import limit_covariances
from ...theory.recursion import LinearGradient, exact_moments
from ..check import Check, CheckContext, Experiment, Finding, Sample
from ..conclusions import banded, conclude, floats, replicates_for
from ..noises import one_family
from .shared.local_runs import ADVICE, SPREAD, LocalRuns, computed, loud

OFFSET = 5
CHECKPOINTS = 6
FAR = np.array([5_000, 50_000])
FAR_TOLERANCE = 0.02  # lower-order terms still move a slope by 0.005 there, and a missing log t by 0.1
SMALL_STEP = 0.01  # the plateau's formula is to first order in η, and here is good to 0.5%
LEVEL, SLOPE = "error's departure from the recursion", "slope's departure from the recursion"
RATE, PLATEAU = "recursion's departure from the stated rate", "recursion's departure from the plateau"
FORMULA = "The stated formula is not the limit of the recursion, whatever the score."


@dataclass(frozen=True)
class Regime:
    name: str
    schedule: PowerSchedule
    rate: Callable[[Array], Array]


REGIMES = (
    Regime("α = 0.6", PowerSchedule(0.5, OFFSET, 0.6), lambda t: t**-0.6),
    Regime("constant step", PowerSchedule(0.1, power=0), np.ones_like),
    Regime("2μc = 2", PowerSchedule(1, OFFSET), lambda t: 1 / t),
    Regime("2μc = 1", PowerSchedule(0.5, OFFSET), lambda t: np.log(t) / t),
    Regime("2μc = 1/2", PowerSchedule(0.25, OFFSET), lambda t: t**-0.5),
)


class Rates(Experiment):
    def __init__(self, context: CheckContext[Pilot]) -> None:
        self.steps, self.tolerance = context.effort.rates_steps, context.effort.recursion_tolerance
        self.local_runs = LocalRuns.of(context, self.steps, self.tolerance)
        self.checkpoints = np.geomspace(3, self.steps, CHECKPOINTS).round().astype(int)
        self.times = self.checkpoints + OFFSET
        whitened = self.local_runs.whitened
        self.start_sd = np.zeros(whitened.dim)
        self.start_sd[loud(whitened)] = (SPREAD / self.local_runs.batch) ** 0.5
        # A squared error is χ², whose kurtosis is 3 + 12 / rank. The prediction's own error adds about 1.
        self.first_size = max(
            200 * (3 + 12 // whitened.rank), replicates_for(self.tolerance, (2 / whitened.rank + 1) ** 0.5)
        )
        self.largest_size, self.values_per_replicate = 8 * self.first_size, self.local_runs.values_per_run

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        # Random signs, so that an error in the root cancels from the squared error to first order.
        start = self.start_sd * rng.choice([-1, 1], (size, len(self.start_sd)))
        walk = self.local_runs.walk([regime.schedule for regime in REGIMES], start, self.steps, rng)
        seen = [
            positions[..., loud(self.local_runs.whitened)]
            for t, positions in enumerate(walk, 1)
            if t in self.checkpoints
        ]
        errors = np.einsum("tsrp,tsrp->srt", seen, seen)
        curves = {regime.name: Moments.of(part, joint=True) for regime, part in zip(REGIMES, errors, strict=True)}
        return {**curves, "law": self.local_runs.measure(size, rng)}

    def judge(self, sample: Sample, level: float) -> Finding:
        law, curves = self.local_runs.law(sample["law"]), [sample[regime.name] for regime in REGIMES]
        theory = np.array([self._predicted(law, regime) for regime in REGIMES])
        ratios = np.array([curve.mean[-1] for curve in curves]) / theory[:, -1]
        slopes, slope_errors = np.array([log_log_slope(self.times, curve) for curve in curves]).T
        predicted = np.log(theory) @ slope_weights(self.times)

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
            return self.local_runs.with_law_error(estimates, sample["law"], sensitivity)

        level_errors = np.array([curve.error[-1] for curve in curves]) / theory[:, -1]
        return conclude(
            [
                departures(LEVEL, "of the predicted error", ratios - 1, level_errors, ratios),
                departures(SLOPE, "in log error per log t", slopes - predicted, slope_errors, 0.5),
                *_far_departures(REGIMES),
            ],
            level,
            passed="Under all five schedules the error follows the exact recursion, which goes on to the stated rate.",
            advice={LEVEL: ADVICE, SLOPE: ADVICE, RATE: FORMULA, PLATEAU: FORMULA},
            evidence={
                **self.local_runs.evidence(curves[0].count, self.steps),
                **{
                    f"slope at {regime.name}": f"{slope:.2f}, where the recursion has {due:.2f}"
                    for regime, slope, due in zip(REGIMES, slopes, predicted, strict=True)
                },
            },
            charts=(
                self._chart("Slow and constant steps", range(2), curves, theory),
                self._chart("The three regimes of α = 1", range(2, len(REGIMES)), curves, theory),
            ),
        )

    def _predicted(self, law: LinearGradient, regime: Regime) -> Array:
        start = np.zeros_like(self.start_sd)
        found = exact_moments(law, start, regime.schedule, self.checkpoints, start_cov=np.diag(self.start_sd**2))
        return np.asarray(np.einsum("kii->ki", found.second)[:, loud(self.local_runs.whitened)].sum(axis=1))

    def _chart(self, title: str, shown: range, curves: list[Moments], theory: Array) -> Chart:
        series = [banded(REGIMES[k].name, "other", self.times, curves[k].mean, curves[k].error) for k in shown]
        series += [
            Series(f"recursion, {REGIMES[k].name}", "theory", floats(self.times), floats(theory[k])) for k in shown
        ]
        return Chart(title, f"t + {OFFSET}", "mean squared error (whitened)", tuple(series), log_x=True, log_y=True)


@cache
def _far_departures(regimes: tuple[Regime, ...]) -> tuple[Estimates, Estimates]:
    """The second link. Far out H and S are all that is left of a score, and whitened they are both 1."""
    one = np.eye(1)

    def far_errors(schedule: PowerSchedule) -> Array:
        found = exact_moments(LinearGradient.additive(one, one), np.zeros(1), schedule, FAR, start_cov=SPREAD)
        return found.second[:, 0, 0]

    slopes = {
        f"at {regime.name}": float(slope_weights(FAR) @ np.log(far_errors(regime.schedule) / regime.rate(1.0 * FAR)))
        for regime in regimes
    }
    settled = far_errors(PowerSchedule(SMALL_STEP, power=0))[-1] / limit_covariances.plateau(one, one, SMALL_STEP)
    return (
        computed(RATE, "in log error per log t", slopes, FAR_TOLERANCE),
        computed(PLATEAU, "of the plateau", {f"at η = {SMALL_STEP}": settled.item() - 1}, FAR_TOLERANCE),
    )


RATES = Check(
    "rates",
    "The error falls at the stated rate for α < 1 and in each regime of α = 1, and a constant step leaves a plateau.",
    Rates,
    one_family,
    optional=True,
)
