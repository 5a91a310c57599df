"""Claim: given W, the covariance of the m-average is 1/m of one draw's, above a floor that no m removes.

The mean of uncorrelated draws has 1/m of their covariance, whatever the score. So the check tests what a subject can
break: the draws that one call of its noise and its score give for a row must be as unrelated as those of separate
calls. That ``corrected_score`` averages them rightly is for the project's own tests.

Two calls on the same W share its error and draw V afresh. So half their squared difference is the variance that V
adds, and their covariance is the floor. Draws are compared by the logarithm of that squared difference between
their means, which has light tails whatever the score has.

For an entire score under Gaussian noise the floor is Σ_k T_k, and the variance of one draw Σ_k 2^{k−1} T_k, where
the k-th Taylor term T_k scales as Ω^k. So theory puts the floor at twice the variance of one draw at Ω/2.
"""

import numpy as np

from ..._util.arrays import Array, ratio, root_mean_square
from ..._util.precision import ROUNDING_ALLOWANCE
from ..._util.text import vector
from ...pilot.pilot import Pilot
from ...results import Chart, Mark, Series, Verdict
from ...stats.estimates import Estimates
from ...stats.moments import Moments
from ...validity.score_at import ScoreAt, score_near
from ..check import Check, CheckContext, Decided, Experiment, Finding, Sample
from ..conclusions import banded, conclude, floats, replicates_for
from ..noises import affordable_noise, noisy_residuals, some_families
from .shared.counterexamples import steepest_growth

DRAWS = np.array([1, 2, 4, 8])  # the values of m in the chart
MOST_DRAWS = int(DRAWS[-1])
ROWS, SIZING_ROWS, SIZING_DRAWS = 48, 1024, 128
LEAST_SPREAD = 0.1  # of the typical row's, which is added to each row's own so that none gets a huge weight
FLOOR_DRAWS = 4  # for each replicate's estimate of the floor that theory predicts
# The floor is carried by large U. Drawn this much wider and weighted back, an exponential tail is bounded.
WIDENING = 1.7
DEPENDENCE_SD = 1.4  # of one replicate's estimate: two logarithms of χ²₁, over log 8
LEAST_PAIRS = 6000  # which the tail guard wants of a product of two residuals
WORTH_AVERAGING = 1.5  # times the floor: a variance from V under this is not worth a second draw

DEPENDENCE = "effect of dependence between draws"
FLOOR = "floor's departure from theory"
ADVICE = {
    DEPENDENCE: "Draws that should be independent are not. Look at the noise's sampler, for state in the score, and "
    "for rows that affect each other.",
    FLOOR: "The theory assumes an entire score: see the holomorphy check.",
}


class Pairs(Experiment):
    """A replicate is one noisy row W, with pairs of calls: one pair of many draws, and as many pairs of one."""

    def __init__(self, context: CheckContext[Pilot]) -> None:
        pilot, rng, self.effort = context.pilot, context.rng, context.effort
        self.noise = affordable_noise(context)
        (many_rows,) = pilot.near_centres(rng, 1, SIZING_ROWS)
        self.clean_variance = float(many_rows.clean.var(axis=0).sum())
        self.rows = many_rows.rows(slice(ROWS))
        self.scope = pilot.scope(f"= {vector(self.rows.theta)}", self.noise) + f", m ≤ {MOST_DRAWS}"
        self.noise_in_words = pilot.noise_in_words(self.noise)
        steepest = steepest_growth(context, self.noise)
        self.has_floor = not (pilot.is_network or steepest.is_unbearable)  # or rare draws would carry it
        if steepest.diverges(2):
            raise Decided(Verdict.SKIPPED, "The variance is infinite, as the growth check explains.")

        # Each row and component is measured in its own spread, or a few of them would be all that is tested.
        spread = root_mean_square(noisy_residuals(self.rows, self.noise, rng, SIZING_DRAWS)[0], axis=1)
        typical_spread = root_mean_square(spread)
        rounding = ROUNDING_ALLOWANCE * pilot.precision * (self.rows.size + typical_spread)
        self.weights = ratio(1.0 * (typical_spread > rounding), spread + LEAST_SPREAD * typical_spread)
        self.axis = self.rows.leading_axis(self.noise)
        first, second = self._pair(self.rows, self.rows.z + self.noise.draw_u(rng, (ROWS,)), 1, rng)
        if (root_mean_square((first - second)[:, 0]) <= rounding).all():
            message = "V does not move the score, as when it is affine in z: there is nothing to average."
            raise Decided(Verdict.SKIPPED, message)

        self.first_size = max(LEAST_PAIRS, replicates_for(self.effort.scaling_tolerance, DEPENDENCE_SD) // 2)
        self.largest_size = self.effort.scaling_most_pairs
        self.values_per_replicate = MOST_DRAWS // 2 * pilot.width

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        chosen = rng.integers(len(self.rows), size=size)
        rows, weights = self.rows.rows(chosen), self.weights[chosen] ** 2

        def pooled(values: Array) -> Array:
            """From (…, n, p) to (n, …): the weighted mean over components."""
            return np.asarray(np.einsum("...np,np->n...", values, weights) / weights.shape[1])

        errors, likelihood_ratio = self._widened_errors(rng, (size,))
        w = rows.z + errors
        singles = np.concatenate([self._pair(rows, w, 1, rng) for _ in range(MOST_DRAWS)], axis=2)
        together = self._pair(rows, w, MOST_DRAWS, rng)
        averages = [np.einsum("cnmp->cnp", together[:, :, :m]) / m for m in DRAWS[1:]]
        in_one_call, in_separate_calls = averages[-1], np.einsum("cnmp->cnp", singles) / MOST_DRAWS
        # The offset only keeps the logarithm finite on rows that V does not move.
        log_one, log_separate = (np.log(pooled(_variance(pair)) + 1e-30) for pair in (in_one_call, in_separate_calls))

        of_one_draw = np.einsum("nmp->np", _variance(singles)) / MOST_DRAWS
        variances = np.array([of_one_draw, *map(_variance, averages)]) * likelihood_ratio
        floor = np.prod((in_one_call + in_separate_calls) / 2, axis=0) * likelihood_ratio
        predicted_floor = self._predicted_floor(rows, rng)
        return {
            "dependence": Moments.of((log_one - log_separate) / np.log(MOST_DRAWS)),
            "floor": Moments.of(pooled(floor - predicted_floor)),
            "predicted floor": Moments.of(pooled(predicted_floor)),
            "totals": Moments.of(np.einsum("knp->nk", np.array([*variances, floor]))),
        }

    def _pair(self, rows: ScoreAt, w: Array, m: int, rng: np.random.Generator) -> Array:
        """Two calls of m draws at each W, less the clean score: (2, n, m, p)."""
        calls = [score_near(rows.score, rows.theta, w, rows.y, 1j * v) for v in self.noise.draw_v(rng, (2, len(w), m))]
        return np.asarray(np.array(calls) - rows.clean[:, None])

    def _widened_errors(self, rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """U with its likelihood ratios (*shape, 1), by importance sampling along the score's leading axis."""
        if not self.noise.is_gaussian:
            return self.noise.draw_u(rng, shape), np.ones((*shape, 1))
        units = self.noise.draw_unit_u(rng, (*shape, self.noise.rank))
        along = (units @ self.axis)[..., None]
        widened = units + (WIDENING - 1) * along * self.axis
        return self.noise.mix(widened), WIDENING * np.exp((1 - WIDENING**2) / 2 * along**2)

    def _predicted_floor(self, rows: ScoreAt, rng: np.random.Generator) -> Array:
        """Twice the squared error of one draw at Ω/2: (n, p).

        The theory is for a G that is even in V. One with complex steps inside may not be, and only its even part has a
        floor.
        """
        (u, v), likelihood_ratios = self._widened_errors(rng, (2, len(rows), FLOOR_DRAWS))
        residuals = (rows.near((u + 1j * v) / 2**0.5) + rows.near((u - 1j * v) / 2**0.5)) / 2 - rows.clean[:, None]
        return np.asarray(2 * np.einsum("nkp->np", likelihood_ratios.prod(axis=0) * residuals**2) / FLOOR_DRAWS)

    def judge(self, sample: Sample, level: float) -> Finding:
        (predicted_floor,) = sample["predicted floor"].mean
        dependence = Estimates.of_means(
            sample["dependence"],
            name=DEPENDENCE,
            units="in log variance per log m",
            tolerance=self.effort.scaling_tolerance,
        )
        groups, passed = [dependence], "Given W the draws are unrelated, so the variance falls as 1/m"
        if self.noise.is_gaussian and self.has_floor:
            tolerance = self.effort.bias_share
            groups.append(
                Estimates.of_means(
                    sample["floor"], name=FLOOR, units="of the floor", tolerance=tolerance, unit=predicted_floor
                )
            )
            passed += ", and the floor is where theory puts it"
        totals = sample["totals"]
        from_v, floor = float(totals.mean[0]), float(totals.mean[-1]) + self.clean_variance
        return conclude(
            groups,
            level,
            passed=f"{passed}. {_worth_averaging(from_v / floor)}",
            advice=ADVICE,
            evidence={"noise": self.noise_in_words, "v_sim, from V": from_v, "v_obs, the floor": floor},
            charts=(_chart(totals, floor),),
            scope=self.scope,
        )


def _variance(pair: Array) -> Array:
    """An unbiased estimate of the variance of two independent, identically distributed values."""
    return np.asarray((pair[0] - pair[1]) ** 2 / 2)


def _worth_averaging(break_even: float) -> str:
    if break_even < WORTH_AVERAGING:
        return "V adds no more variance than the data have, so m = 1 will do."
    return f"Averaging stops paying beyond m = {break_even:.0f}."


def _chart(totals: Moments, floor: float) -> Chart:
    given_w, error = totals.mean[:-1], totals.error[:-1]
    break_even = float(given_w[0] / floor)
    m = np.geomspace(1, np.clip(np.nan_to_num(4 * break_even), 2 * MOST_DRAWS, 1e6), 12)
    return Chart(
        "Variance against m",
        "draws of V per observation, m",
        "variance, summed over components",
        (
            banded("given W", "measured", DRAWS, given_w, error),
            Series("1/m", "theory", floats(m), floats(given_w[0] / m)),
            Series("total: floor + 1/m", "other", floats(m), floats(floor + given_w[0] / m)),
        ),
        (Mark("floor", "y", floor), Mark("averaging stops paying", "x", max(break_even, 1.0))),
        log_x=True,
        log_y=True,
    )


VARIANCE_SCALING = Check(
    "variance_scaling",
    "Given W, the covariance of the m-average falls as 1/m, above a floor that no m removes.",
    Pairs,
    some_families,
)
