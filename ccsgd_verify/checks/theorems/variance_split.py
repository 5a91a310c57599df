"""Claim: E‖G − ∇F‖² = v_obs/n + v_sim/(nm), for a batch of n rows with m draws of V each.

The split holds for any function of a draw, so it is tested on the score with its extreme values capped, whose tails
are light. A failure means that rows or draws are dependent.
"""

from dataclasses import replace

import numpy as np

from ..._util.arrays import Array, ratio
from ..._util.text import vector
from ...pilot.batches import batch_means
from ...pilot.pilot import SIZING_ROWS
from ...results import Verdict
from ...stats.estimates import TAIL_GUARD, Estimates
from ...stats.moments import Moments
from ..check import Decided, Experiment, Finding, Sample
from ..conclusions import REPLICATES_FOR_SQUARES, conclude, departures_chart, replicates_for
from ..repeated_calls import LARGEST, SIZES, RepeatedCalls, variance_from_v
from ..setting import Setting
from .premises import Theorem

CAP = 4  # mean absolute deviations, which is 3.2 standard deviations of a normal
CENTRING_ROWS = 4 * SIZING_ROWS
# Centring on an estimated mean adds some n / CENTRING_ROWS of itself to a variance. This allows 20 times that.
CENTRING_ERROR = 20 * LARGEST / CENTRING_ROWS
CAPPED = {
    "what is tested": f"the score with each component cut off at {CAP} mean absolute deviations. The split holds for "
    "any function of a draw, and this one has light tails. v_obs and v_sim are those of the score itself."
}
ADVICE = (
    "Rows or draws that should be independent are not. At n > 1, check that sample returns independent rows; "
    "at n = 1, that each draw of V is fresh."
)


class VarianceSplit(Experiment):
    """A replicate is eight rows, whose gradients are averaged in groups of each n, for each m."""

    def __init__(self, setting: Setting) -> None:
        pilot, self.tolerance = setting.pilot, setting.effort.split_tolerance
        (theta,) = pilot.thetas_near_centres(setting.rng, 1)
        uncapped = RepeatedCalls(setting, theta, CENTRING_ROWS)
        mean, spread = uncapped.mean, np.abs(uncapped.first).mean(axis=0)
        spread[spread <= uncapped.rounding] = 0
        if not spread.any():
            raise Decided(Verdict.SKIPPED, "The gradient has no variance to split.")
        capped = pilot.score.mapped(lambda values: np.clip(ratio(values - mean, spread), -CAP, CAP), len(mean))
        self.calls = RepeatedCalls(replace(setting, pilot=replace(pilot, score=capped)), theta, CENTRING_ROWS)
        self.evidence = setting.evidence | CAPPED | _measured_terms(uncapped.first, uncapped.second)
        self.scope = setting.scope(f"= {vector(theta)}")

        self.first_size = max(2 * REPLICATES_FOR_SQUARES, replicates_for(self.tolerance, 1.2))
        self.largest_size, self.values_per_replicate = 10 * self.first_size, LARGEST**2 * pilot.width

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        def inner_product(first: Array, second: Array) -> Array:
            """Its mean within each replicate."""
            return np.vecdot(first, second).reshape(size, -1).mean(axis=1)

        def variance(values: Array, n: int) -> Array:
            means = batch_means(values, n)
            return inner_product(means, means)

        single, *by_m = self.calls((1, *SIZES), size * LARGEST, rng)
        observed = inner_product(by_m[-2], by_m[-1])
        simulated = variance(single, 1) - observed
        predicted = np.transpose([(observed + simulated / m) / n for n in SIZES for m in SIZES])
        measured = np.transpose([variance(values, n) for n in SIZES for values in by_m])
        return {"departures": Moments.of(measured - predicted), "predicted": Moments.of(predicted)}

    def judge(self, sample: Sample, level: float) -> Finding:
        predicted = sample["predicted"].mean
        departures = Estimates.of_means(
            sample["departures"],
            name="variance's departure from the split",
            units="of the predicted variance",
            tolerance=self.tolerance,
            labels=[f"at n = {n}, m = {m}" for n in SIZES for m in SIZES],
            unit=np.abs(predicted),
            rounding=CENTRING_ERROR,
        )
        passed = "The variance is v_obs/n + v_sim/(nm) over both n and m."
        if predicted[0] < (1 + self.tolerance) * predicted[len(SIZES) - 1]:
            passed += " v_sim is too small here to matter, and variance_scaling tests it alone."
        charts = (departures_chart(departures, [f"n = {n}" for n in SIZES], SIZES, "draws of V per row, m"),)
        return conclude(
            [departures], level, passed=passed, advice=ADVICE, evidence=self.evidence, charts=charts, scope=self.scope
        )


def _measured_terms(first: Array, second: Array) -> dict[str, str]:
    """Those of the score itself, from two calls."""
    if Moments.of(first).kurtosis_over_n.max() >= TAIL_GUARD:
        return {"v_obs and v_sim": "not measured, because the score's tails are too heavy"}
    terms = Moments.of(np.transpose([np.vecdot(first, second), variance_from_v(first, second).sum(axis=1)]))
    figures = zip(("v_obs", "v_sim"), terms.mean, terms.error, strict=True)
    return {name: f"{value:.3g} (standard error {error:.2g})" for name, value, error in figures}


VARIANCE_SPLIT = Theorem(VarianceSplit, needs_optimum=False, if_unstable=Verdict.SKIPPED).check(
    "variance_split", "The variance of the mean of n rows, with m draws each, is v_obs/n + v_sim/(nm)."
)
