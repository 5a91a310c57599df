"""Claim: given W, the covariance of the m-average is 1/m of one draw's, above a floor that no m removes.

Two calls at one W differ by V alone, and covary by the floor alone. The m-average is compared in law with
the mean of m separate calls, by the logarithm of its spread, which has light tails whatever the score has.
The variances themselves are tested too, where their tails allow.

For an entire score under Gaussian noise the floor is Σ_k T_k, and the variance of one draw Σ_k 2^{k−1} T_k,
where T_k scales as Ω^k. So theory puts the floor at twice the variance of one draw at Ω/2.
"""

import numpy as np

from ..._util.arrays import Array, ratio, root_mean_square, take
from ..._util.precision import ROUNDING_ALLOWANCE
from ...analysis.pilot import Pilot
from ...analysis.score_at import ScoreAt
from ...analysis.steepest_growth import steepest_envelope
from ...method.gradient import corrected_at
from ...results import Chart, Mark, Series, Verdict
from ...stats.estimates import Estimates
from ...stats.moments import Moments
from ..check import Check, CheckContext, Decided, Experiment, Finding, Sample
from ..conclusions import banded, conclude, floats, replicates_for
from ..noises import affordable_noise, noisy_residuals, some_families

DRAWS = np.array([1, 2, 4, 8])
MOST = int(DRAWS[-1])
ROWS, PILOT_DRAWS = 48, 128
THEORY_DRAWS = 4
# The floor is carried by large U. Drawn this much wider and weighted back, an exponential tail is bounded.
WIDENING = 1.7
SLOPE_SD = 1.4  # of one replicate's estimate: two logarithms of χ²₁, over log 8
SLOPE, DIRECT, FLOOR = (
    "slope's departure from −1",
    "variance's departure from 1/m",
    "floor's departure from theory",
)
COUPLED = "Draws that should be independent are not. Look for state in the score, or rows that affect each other."


class Pairs(Experiment):
    def __init__(self, context: CheckContext[Pilot]) -> None:
        pilot, rng, effort = context.pilot, context.rng, context.effort
        self.noise = affordable_noise(context)
        preliminary = pilot.near_centres(rng, 1, rows=1024)[0]
        self.clean_variance = float(preliminary.clean.var(axis=0).sum())
        self.score_at = preliminary.rows(slice(ROWS))
        if steepest_envelope(self.score_at, self.noise, rng).diverges(2):
            raise Decided(Verdict.SKIPPED, "The variance is infinite, as the growth check explains.")

        # Each row and component is measured in its own spread, or a few of them would be all that is tested.
        spread = root_mean_square(noisy_residuals(self.score_at, self.noise, rng, PILOT_DRAWS)[0], axis=1)
        rounding = ROUNDING_ALLOWANCE * pilot.precision * (self.score_at.size + root_mean_square(spread))
        self.weights = ratio(1.0 * (root_mean_square(spread) > rounding), spread + 0.1 * root_mean_square(spread))
        self.axis = self.score_at.leading_axis(self.noise)
        first, second = self._pair(self.score_at, self.score_at.z + self.noise.draw_u(rng, (ROWS,)), 1, rng)
        if (root_mean_square(first - second) <= rounding).all():
            raise Decided(
                Verdict.SKIPPED,
                "V does not move the score, as when it is affine in z: there is nothing to average.",
            )

        self.band, self.floor_tolerance = effort.scaling_tolerance, effort.bias_share
        self.first_size = max(6000, replicates_for(self.band, SLOPE_SD) // 2)
        self.largest_size = effort.scaling_most_pairs
        self.values_per_replicate = int(DRAWS.mean().round()) * pilot.width

    def _widened_errors(self, rng: np.random.Generator, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """U with its weights (*shape, 1), by importance sampling along the score's leading axis."""
        if not self.noise.is_gaussian:
            return self.noise.draw_u(rng, shape), np.ones((*shape, 1))
        units = self.noise.draw_unit_u(rng, (*shape, self.noise.rank))
        along = (units @ self.axis)[..., None]
        widened = units + (WIDENING - 1) * along * self.axis
        return widened @ self.noise.factor.T, WIDENING * np.exp((1 - WIDENING**2) / 2 * along**2)

    def _theory(self, rows: ScoreAt, rng: np.random.Generator) -> Array:
        """Twice the squared error of one draw at Ω/2: (n, p)."""
        (u, v), likelihoods = self._widened_errors(rng, (2, len(rows), THEORY_DRAWS))
        residuals = rows.near((u + 1j * v) / 2**0.5) - rows.clean[:, None]
        return np.asarray(2 * np.einsum("nkp->np", likelihoods.prod(axis=0) * residuals**2) / THEORY_DRAWS)

    def _pair(self, rows: ScoreAt, w: Array, m: int, rng: np.random.Generator) -> Array:
        """Two m-averages at each W, less the clean score: (2, n, p)."""
        draws = self.noise.draw_v(rng, (2, 1, len(w), m))
        calls = [corrected_at(rows.score, rows.theta[None], w[None], take(rows.y, None), v)[0] for v in draws]
        return np.asarray(np.array(calls) - rows.clean)

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        chosen = rng.integers(len(self.score_at), size=size)
        rows, weights = self.score_at.rows(chosen), self.weights[chosen] ** 2
        errors, likelihood = self._widened_errors(rng, (size,))
        w = rows.z + errors
        singles = np.array([self._pair(rows, w, 1, rng) for _ in range(MOST)])
        averages = [self._pair(rows, w, m, rng) for m in DRAWS[1:]]
        by_hand = singles.mean(axis=0)

        def variance(pair: Array) -> Array:
            return np.asarray((pair[0] - pair[1]) ** 2 / 2)

        def pooled(values: Array) -> Array:
            return np.asarray(np.einsum("...np,np->n...", values, weights) / weights.shape[1])

        variances = np.array([variance(singles.swapaxes(0, 1)).mean(axis=0), *map(variance, averages)])
        # The offset only keeps the logarithm finite on rows that V does not move.
        ours, theirs = (np.log(pooled(variance(pair)) + 1e-30) for pair in (averages[-1], by_hand))
        floor = np.prod((averages[-1] + by_hand) / 2, axis=0)
        variances, floor, theory = variances * likelihood, floor * likelihood, self._theory(rows, rng)
        scaled = pooled(variances) * DRAWS
        return {
            "slope": Moments.of((ours - theirs) / np.log(MOST)),
            "direct": Moments.of(scaled[:, 1:] - scaled[:, :1]),
            "floor": Moments.of(pooled(floor - theory)),
            "sizes": Moments.of(np.column_stack([scaled[:, 0], pooled(theory)])),
            "traces": Moments.of(np.einsum("knp->nk", np.array([*variances, floor]))),
        }

    def judge(self, sample: Sample, level: float) -> Finding:
        one_draw, theory = sample["sizes"].mean
        groups = [
            Estimates.of_means(sample["slope"], name=SLOPE, units="in log variance per log m", tolerance=self.band),
            Estimates.of_means(
                sample["direct"],
                name=DIRECT,
                units="of the variance",
                tolerance=np.inf,
                labels=[f"at m = {m}" for m in DRAWS[1:]],
                unit=one_draw,
            ),
        ]
        passed = "Given W, the variance falls as 1/m"
        if self.noise.is_gaussian:
            passed += ", and the floor is where theory puts it"
            groups.append(
                Estimates.of_means(
                    sample["floor"],
                    name=FLOOR,
                    units="of the floor",
                    tolerance=self.floor_tolerance,
                    unit=theory,
                )
            )
        traces = sample["traces"]
        simulated, observed = float(traces.mean[0]), float(traces.mean[-1]) + self.clean_variance
        return conclude(
            groups,
            level,
            passed=f"{passed}. {_worth_averaging(simulated / observed)}",
            advice={
                SLOPE: COUPLED,
                DIRECT: COUPLED,
                FLOOR: "The theory assumes an entire score: see the holomorphy check.",
            },
            evidence={"noise": repr(self.noise), "v_sim, from V": simulated, "v_obs, the floor": observed},
            charts=(_chart(traces, observed),),
        )


def _worth_averaging(break_even: float) -> str:
    if break_even < 1.5:
        return "V adds no more variance than the data have, so m = 1 will do."
    return f"Averaging stops paying beyond m = {break_even:.0f}."


def _chart(traces: Moments, floor: float) -> Chart:
    given_w, error = traces.mean[:-1], traces.error[:-1]
    break_even = float(given_w[0] / floor)
    m = np.geomspace(1, np.clip(np.nan_to_num(4 * break_even), 2 * MOST, 1e6), 12)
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
