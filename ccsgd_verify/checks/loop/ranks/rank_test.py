"""Compares a loop's results in law with the reference's.

Each replicate gives the same rows to the loop once and to the reference several times. If the loop is right,
its result is as likely to have any rank among them as any other: exactly, at any step size, and whatever the
tails of the score. So each test is of the mean of a function of ranks, whose variance is known. As in Neyman's
smooth test, those functions are orthonormal polynomials: a linear one of the result's rank shows a shift, a linear
one of the rank of its distance from the other runs a change of spread, and higher orders a change of shape.

Runs that diverge, or that raise only at full step sizes, are ranked too, and the loop may not lose more of them than
the reference.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from ...._util.arrays import Array, ratio, root_mean_square
from ....results import Chart, Verdict
from ....stats.estimates import Estimates
from ....stats.moments import Moments
from ...check import Experiment, Finding, Sample
from ...conclusions import bias_chart, conclude, replicates_for
from .under_test import BLUR, COPIES, LOST, LoopUnderTest, RunPlan

POSITION, SPREAD, SHAPE, DISTANCE = "shift", "change of spread", "change of shape", "change of error"
UNCORRECTED = "uncorrected"  # the control: plain SGD on the same rows, ranked in the loop's place
SD_MARGIN = 1.15  # on the polynomials' sd of 1, so that the first look nearly always settles a sound loop


def _orthonormal_polynomials() -> Array:
    """Their values (order, rank). From order 1 on, each has mean 0 and variance 1 if all ranks are equally likely."""
    orthonormal, triangle = np.linalg.qr(np.vander(np.arange(COPIES + 1), increasing=True))
    leading_signs = np.sign(triangle.diagonal())
    return (orthonormal * leading_signs).T * np.sqrt(COPIES + 1)


POLYNOMIALS = _orthonormal_polynomials()


@dataclass(kw_only=True)
class RankTest(Experiment):
    """A replicate is one run of the loop under each plan, with the reference's runs beside it.

    The plans have one start. ``advice`` has a key for each feature that is tested, in the order in which failures are
    named. ``passed`` opens the message of a pass, and ``searched`` ends its scope.
    """

    loop: LoopUnderTest
    plans: Sequence[RunPlan]
    tolerance: float
    passed: str
    advice: Mapping[str, str]
    searched: str = ""

    def __post_init__(self) -> None:
        self.start = self.plans[0].start
        self.first_size = replicates_for(self.tolerance, sd=SD_MARGIN)
        self.largest_size = 4 * self.first_size
        per_draw = COPIES * self.loop.pilot.width
        self.values_per_replicate = per_draw * max(plan.m for plan in self.plans)
        self.kept_per_replicate = per_draw * max(plan.m * len(plan.step_sizes) for plan in self.plans)

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        # By replicate, plan, run and parameter.
        ends = np.stack([self.loop.ends(plan, size, rng) for plan in self.plans], axis=1)

        # A run that diverged is put at a random point beyond all the others, so that it has a rank too.
        reach = LOST * self.loop.units
        lost = ~(np.abs(ends - self.start) < reach).all(axis=-1, keepdims=True)
        far_away = self.start + reach * (1 + rng.random(ends.shape))
        features = self.features(np.where(lost, far_away, ends))

        counts = {"lost": int(lost[:, :, 0].sum()), "lost in all": int(lost[:, :, :-1].sum())}
        return counts | {name: Moments.of(values) for name, values in features.items()}

    def features(self, ends: Array) -> dict[str, Array]:
        """The terms whose means are tested, by replicate and plan."""
        runs = ends[:, :, :-1]
        deviations = runs - runs.mean(axis=2, keepdims=True)
        standardised = ratio(deviations, root_mean_square(deviations, 2)[:, :, None])
        distances = (standardised**2).sum(axis=-1, keepdims=True)
        position, spread = rank(runs), rank(distances)
        uncorrected_first = ends[:, :, :0:-1]
        return {
            POSITION: POLYNOMIALS[1, position],
            SPREAD: POLYNOMIALS[1, spread],
            SHAPE: np.concatenate([POLYNOMIALS[3, position], POLYNOMIALS[2, spread]], axis=-1),
            UNCORRECTED: POLYNOMIALS[1, rank(uncorrected_first)],
        }

    def judge(self, sample: Sample, level: float) -> Finding:
        """A quarter of the level goes to the count of diverged runs, and the rest to the ranks."""
        runs = sample[POSITION].count * len(self.plans)
        lost, lost_in_all = sample["lost"], sample["lost in all"]
        # Given how many of a replicate's runs diverged, the loop's is one of them by chance alone.
        share = 1 / (COPIES + 1)
        if lost > 1 + share * lost_in_all and bdtrc(lost - 1, lost_in_all, share) < level / 4:
            message = (
                f"{lost:,} of {runs:,} runs diverged, and {lost_in_all - lost:,} of the reference's {runs * COPIES:,}."
            )
            return Finding(Verdict.FAIL, message, "Look for NaN in V.", rejected=frozenset({("diverged", True)}))
        return conclude(
            [self.estimates(sample, name) for name in self.advice],
            3 * level / 4,
            passed=self.passed,
            advice=self.advice,
            evidence={
                "noise": repr(self.plans[0].noise),
                "runs": f"{runs:,}, each ranked among {COPIES} of the reference on the same rows",
                "runs that diverged": lost,
            },
            charts=self.charts(sample),
            control=self.estimates(sample, UNCORRECTED) if POSITION in self.advice else None,
            scope=self.loop.scope(self.plans) + self.searched,
        )

    def charts(self, sample: Sample) -> tuple[Chart, ...]:
        """The shift under each plan, with and without the correction."""
        bias, control = self.estimates(sample, POSITION), self.estimates(sample, UNCORRECTED)
        return (bias_chart(bias, control, [plan.words for plan in self.plans]),) if POSITION in self.advice else ()

    def estimates(self, sample: Sample, name: str) -> Estimates:
        """The means of one feature. Their errors are those of a sound loop, and need no estimating."""
        moments, parameters = sample[name], [f"of θ[{j}] " for j in range(len(self.start))]
        parts = {SPREAD: [""], DISTANCE: [""], SHAPE: [*parameters, ""]}.get(name, parameters)
        return Estimates(
            name=name,
            units="standard deviations of the rank",
            value=moments.mean,
            error=np.full_like(moments.mean, moments.count**-0.5),
            kurtosis_over_n=np.zeros_like(moments.mean),  # ranks have no tails, and a sample has over 200 of them
            tolerance=self.tolerance,
            labels=[f"{part}from the reference's, {plan.words}," for plan in self.plans for part in parts],
            rounding=1 / BLUR / 2,
        )


def rank(runs: Array) -> Array:
    """How many of the other runs, along axis 2, lie below the first. The blur leaves no ties."""
    return (runs[:, :, 1:] < runs[:, :, :1]).sum(axis=2)
