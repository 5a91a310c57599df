"""Claim: given W, the covariance of the m-average is 1/m of one draw's, above a floor that no m removes.

The mean of uncorrelated draws has 1/m of their covariance, whatever the score. So the check tests what a subject can
break: the draws that one call of its noise and its score give for a row must be as unrelated as those of separate
calls. That ``corrected_score`` averages them rightly is for the project's own tests.

Draws are compared by the logarithm of the squared difference between two of their means, which has light tails
whatever the score has. The floor is measured, to say how far averaging pays.
"""

import numpy as np

from ..._util.arrays import ratio, root_mean_square
from ..._util.text import vector
from ...pilot.pilot import Pilot
from ...results import Chart, Mark, Series, Verdict
from ...stats.estimates import Estimates
from ...stats.moments import Moments
from ...validity.budget import SAMPLE_ROWS
from ..check import Check, CheckContext, Decided, Experiment, Finding, Sample
from ..conclusions import REPLICATES_FOR_SQUARES, banded, conclude, floats, replicates_for
from ..noises import affordable_noise, some_families
from ..repeated_calls import LARGEST, SIZES, RepeatedCalls, variance_from_v
from ..setting import Setting
from .counterexamples.visited import steepest_growth

DEPENDENCE_SD = np.pi / np.log(LARGEST)  # of one replicate's estimate: each logarithm of χ²₁ has the variance π²/2
ADVICE = (
    "Draws that should be independent are not. Look at the noise's sampler, for state in the score, and for rows that "
    "affect each other."
)


class Pairs(Experiment):
    """A replicate is one noisy row W, with pairs of calls: one pair for each m, and eight pairs of one draw."""

    def __init__(self, context: CheckContext[Pilot]) -> None:
        self.setting = setting = Setting.of(context, affordable_noise(context))
        if steepest_growth(setting).diverges(2):
            raise Decided(Verdict.SKIPPED, "The variance is infinite, as the growth check explains.")
        (theta,) = context.pilot.thetas_near_centres(context.rng, 1)
        self.calls = calls = RepeatedCalls(setting, theta, SAMPLE_ROWS)
        # Each component is measured in its own spread, or a few of them would be all that is tested.
        spread = root_mean_square(calls.first - calls.second)
        self.weights = ratio(1.0 * (spread > calls.rounding), spread**2)
        if (spread <= calls.rounding).all():
            message = "V does not move the score, as when it is affine in z: there is nothing to average."
            raise Decided(Verdict.SKIPPED, message)
        self.scope = setting.scope(f"= {vector(theta)}") + f", m ≤ {LARGEST}"
        self.tolerance = context.effort.scaling_tolerance

        self.first_size = max(2 * REPLICATES_FOR_SQUARES, replicates_for(self.tolerance, DEPENDENCE_SD) // 2)
        self.largest_size = context.effort.scaling_most_pairs
        self.values_per_replicate = LARGEST * context.pilot.width

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        draws = [1] * (LARGEST - 1) + [*SIZES]
        first, second = np.split(self.calls(2 * draws, size, rng), 2)
        by_m = variance_from_v(first, second)[-len(SIZES) :]
        separate = variance_from_v(first[:LARGEST].mean(axis=0), second[:LARGEST].mean(axis=0))
        # The offset only keeps the logarithm finite on rows that V does not move.
        log_one, log_separate = (np.log(variances @ self.weights + 1e-30) for variances in (by_m[-1], separate))
        return {
            "dependence": Moments.of((log_one - log_separate) / np.log(LARGEST)),
            "given W": Moments.of(by_m.sum(axis=2).T),
            "floor": Moments.of(np.vecdot(first[-1], second[-1])),
        }

    def judge(self, sample: Sample, level: float) -> Finding:
        dependence = Estimates.of_means(
            sample["dependence"],
            name="effect of dependence between draws",
            units="in log variance per log m",
            tolerance=self.tolerance,
        )
        given_w, floor = sample["given W"], sample["floor"].mean[0]
        break_even = given_w.mean[0] / floor
        worth = f"Averaging stops paying beyond m = {break_even:.0f}."
        if np.round(break_even) <= 1:
            worth = "V adds no more variance than the data have, so m = 1 will do."
        return conclude(
            [dependence],
            level,
            passed=f"Given W the draws are unrelated, so the variance falls as 1/m. {worth}",
            advice=ADVICE,
            evidence={**self.setting.evidence, "v_sim, from V": given_w.mean[0], "v_obs, the floor": floor},
            charts=(_chart(given_w, float(floor), float(break_even)),),
            scope=self.scope,
        )


def _chart(given_w: Moments, floor: float, break_even: float) -> Chart:
    m = np.geomspace(1, np.clip(np.nan_to_num(4 * break_even), 2 * LARGEST, 1e6), 12)
    from_v = given_w.mean[0] / m
    return Chart(
        "Variance against m",
        "draws of V per observation, m",
        "variance, summed over components",
        (
            banded("given W", "measured", SIZES, given_w.mean, given_w.error),
            Series("1/m", "theory", floats(m), floats(from_v)),
            Series("total: floor + 1/m", "other", floats(m), floats(floor + from_v)),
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
