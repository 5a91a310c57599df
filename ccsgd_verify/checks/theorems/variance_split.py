"""Claim: E‖G − ∇F‖² = v_obs/n + v_sim/(nm), for a batch of n rows with m draws of V each.

v_obs is the covariance of two calls at one W, and v_sim the rest of one draw's variance. The split holds
for any function of a draw, so it is tested on the score with its extreme values capped, whose tails are
light, and on the score itself where its tails allow. A failure means that rows or draws are dependent.
"""

from dataclasses import dataclass

import numpy as np

from ..._util.arrays import Array, root_mean_square
from ..._util.precision import ROUNDING_ALLOWANCE
from ..._util.text import vector
from ...method.adapter import Score
from ...method.gradient import corrected_at
from ...method.noise.base import Noise
from ...pilot.pilot import Pilot
from ...pilot.whitened_problem import draw_batches, gradients
from ...results import Chart, Series, Verdict
from ...stats.estimates import TAIL_GUARD, Estimates
from ...stats.moments import Moments
from ..check import Check, CheckContext, Decided, Experiment, Finding, Sample
from ..conclusions import banded, conclude, floats, replicates_for
from ..noises import one_family
from .premises import design_on_premises, require_sample, skip_if_unstable

SIZES = np.array([1, 2, 8])  # of n, and of m
LARGEST = int(SIZES[-1])
CAP = 4  # mean absolute deviations, which is 3.2 standard deviations of a normal
PILOT_ROWS = 32_768
# Centring on an estimated mean adds some n / PILOT_ROWS of itself to a variance. This allows 20 times that.
CENTRING_ERROR = 0.005
CAPPED, PLAIN = "variance's departure from the split", "uncapped variance's departure from the split"
ADVICE = (
    "Rows or draws that should be independent are not. At n > 1, check that sample returns independent rows; "
    "at n = 1, that each draw of V is fresh."
)


@dataclass(frozen=True)
class CappedScore(Score):
    """A centred score with 2p components: first divided by ``spread`` and clipped at ±CAP, and then unchanged."""

    centre: Array
    spread: Array

    def each(self, thetas: Array, z: Array, y: Array | None) -> Array:
        values = super().each(thetas, z, y) - self.centre
        return np.concatenate([np.clip(values / self.spread, -CAP, CAP), values], axis=-1)


class VarianceSplit(Experiment):
    """A replicate is eight rows, whose gradients are averaged in groups of each n, for each m."""

    def __init__(self, context: CheckContext[Pilot], noise: Noise) -> None:
        pilot, rng = context.pilot, context.rng
        self.pilot, self.noise = pilot, noise
        self.theta = pilot.near_centres(rng, 1)[0].theta[None]
        batches = draw_batches(pilot, self.noise, rng, 1, PILOT_ROWS)
        preliminary = gradients(pilot, "corrected", self.theta, batches)[0]
        centre = preliminary.mean(axis=0)
        spread = np.abs(preliminary - centre).mean(axis=0)
        constant = spread <= ROUNDING_ALLOWANCE * pilot.precision * root_mean_square(preliminary)
        if constant.all():
            raise Decided(Verdict.SKIPPED, "The gradient has no variance to split.")
        score = pilot.score
        self.score = CappedScore(score.function, score.form, score.n_params, centre, np.where(constant, np.inf, spread))
        self.mean = corrected_at(self.score, self.theta, batches.w, batches.y, batches.v)[0].mean(axis=0)

        self.tolerance = context.effort.split_tolerance
        self.first_size = max(3000, replicates_for(self.tolerance, 1.2))
        self.largest_size = 10 * self.first_size
        self.values_per_replicate = LARGEST * LARGEST * pilot.width

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        rows = draw_batches(self.pilot, self.noise, rng, 1, size * LARGEST, m=0)

        def centred_gradients(m: int) -> Array:
            v = self.noise.draw_v(rng, (1, size * LARGEST, m))
            return np.asarray(corrected_at(self.score, self.theta, rows.w, rows.y, v)[0] - self.mean)

        def inner_product(first: Array, second: Array) -> Array:
            """The mean inner product within each replicate, (size, 2): capped, and then not."""
            products = (first * second).reshape(size, -1, 2, self.score.n_params)
            return np.asarray(np.einsum("rnkp->rk", products) / products.shape[1])

        def group_means(values: Array, n: int) -> Array:
            return np.asarray(np.einsum("rnp->rp", values.reshape(-1, n, values.shape[1])) / n)

        single = centred_gradients(1)
        by_m = [centred_gradients(int(m)) for m in SIZES]
        total = inner_product(single, single)
        # Two calls on the same W share its error and draw V afresh, so their covariance is what no m removes.
        observed = inner_product(by_m[-2], by_m[-1])
        means = [[group_means(values, n) for values in by_m] for n in SIZES]
        measured = np.array([[inner_product(mean, mean) for mean in at_n] for at_n in means])
        departures = measured - _split(observed, total - observed)
        return {
            "capped": Moments.of(np.moveaxis(departures[..., 0], -1, 0)),
            "plain": Moments.of(np.moveaxis(departures[..., 1], -1, 0)),
            "terms": Moments.of(np.stack([observed, total - observed], axis=1)),
            "draws": Moments.of(single[:, self.score.n_params :]),
        }

    def judge(self, sample: Sample, level: float) -> Finding:
        terms = sample["terms"].mean.reshape(2, 2)  # (v_obs, v_sim) by (capped, uncapped)
        predicted = _split(*terms).reshape(-1, 2)
        groups = [
            Estimates.of_means(
                sample[key],
                name=name,
                units="of the predicted variance",
                tolerance=tolerance,
                labels=[f"at n = {n}, m = {m}" for n in SIZES for m in SIZES],
                unit=np.abs(unit),
                rounding=CENTRING_ERROR,
            )
            for key, name, tolerance, unit in (
                ("capped", CAPPED, self.tolerance, predicted[:, 0]),
                ("plain", PLAIN, np.inf, predicted[:, 1]),
            )
        ]
        evidence: dict[str, float | str] = {"noise": self.pilot.noise_in_words(self.noise)}
        passed = "The variance is v_obs/n + v_sim/(nm) over both n and m"
        if sample["draws"].kurtosis_over_n.max() < TAIL_GUARD:
            errors = sample["terms"].error.reshape(2, 2)
            for name, value, error in zip(("v_obs", "v_sim"), terms[:, 1], errors[:, 1], strict=True):
                evidence[name] = f"{value:.3g} (standard error {error:.2g})"
        else:
            passed += ", for the score with its extremes capped; its tails are too heavy to measure v_obs and v_sim"
        if terms[1, 0] < self.tolerance * terms[0, 0]:
            passed += ". v_sim is too small here to matter, and variance_scaling tests it alone"
        charts = (_chart(groups[0], predicted[:, 0]),)
        scope = self.pilot.scope(f"= {vector(self.theta[0])}", self.noise)
        return conclude(
            groups, level, passed=f"{passed}.", advice=ADVICE, evidence=evidence, charts=charts, scope=scope
        )


def _split(observed: Array, simulated: Array) -> Array:
    """v_obs/n + v_sim/(nm), with leading axes for n and m."""
    return np.array([[(observed + simulated / m) / n for m in SIZES] for n in SIZES])


def _chart(departures: Estimates, predicted: Array) -> Chart:
    parts = (predicted, predicted * (1 + departures.value), predicted * departures.error)
    series = []
    for n, due, measured, error in zip(SIZES, *(part.reshape(len(SIZES), -1) for part in parts), strict=True):
        series.append(banded(f"n = {n}", "other", SIZES, measured, error))
        series.append(Series(f"split, n = {n}", "theory", floats(SIZES), floats(due)))
    y_label = "variance of the capped score"
    return Chart("Variance against n and m", "draws of V per row, m", y_label, tuple(series), log_x=True, log_y=True)


def design(context: CheckContext[Pilot]) -> Experiment:
    require_sample(context.pilot)
    skip_if_unstable(context.pilot)
    return design_on_premises(VarianceSplit, context)


VARIANCE_SPLIT = Check(
    "variance_split",
    "The variance of the mean of n rows, with m draws each, is v_obs/n + v_sim/(nm).",
    design,
    one_family,
    optional=True,
)
