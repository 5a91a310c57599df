"""Compares a loop's results in law with the reference's.

Each replicate gives the same rows to the loop once and to the reference several times. If the loop is right,
its result is as likely to have any rank among them as any other: exactly, at any step size, and whatever the
tails of the score. So each test is of the mean of a function of ranks, whose variance is known. As in Neyman's
smooth test, those functions are orthonormal polynomials: a linear one of the result's rank shows a shift, a linear
one of the rank of its distance from the other runs a change of spread, and higher orders a change of shape.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtrc

from ..._util.arrays import Array, ratio, repeat, root_mean_square, take
from ..._util.precision import DOUBLE, SINGLE
from ...results import Chart, Verdict
from ...stats.estimates import Estimates
from ...stats.moments import Moments
from ..check import Decided, Experiment, Finding, Sample
from ..conclusions import conclude, replicates_for
from .calling import Inputs, in_single_precision, new_seed, result_of_run, seeded_globals
from .under_test import LoopUnderTest, RunPlan, reference

COPIES = 7  # runs of the reference for each of the loop's: 78% of the information of infinitely many
# Every result is blurred by this many times its rounding, so that precision alone never decides a rank.
BLUR = 50
EXACT_SUM = 32  # draws that can be summed at the cost of about one rounding
LOST = 1e6  # parameter units from the start, beyond which a run has diverged
UNITS = "standard deviations of the rank"
POSITION, SPREAD, SHAPE, DISTANCE = "shift", "change of spread", "change of shape", "change of error"
UNCORRECTED = "uncorrected"  # the control: plain SGD on the same rows, ranked in the loop's place
LEAST_REPLICATES = 250  # with which the kurtosis of every polynomial passes the tail guard
SD_MARGIN = 1.15  # on the polynomials' sd of 1, so that the first look nearly always settles a sound loop


def _orthonormal_polynomials(orders: int) -> Array:
    """Their values (order, rank). From order 1 on, each has mean 0 and variance 1 if all ranks are equally likely."""
    powers = np.vander(np.arange(COPIES + 1), orders, increasing=True)
    orthonormal, triangle = np.linalg.qr(powers)
    leading_signs = np.sign(triangle.diagonal())
    return np.asarray((orthonormal * leading_signs).T * np.sqrt(COPIES + 1))


POLYNOMIALS = _orthonormal_polynomials(4)
KURTOSIS = float((POLYNOMIALS**4).mean(axis=1).max())


@dataclass(kw_only=True)
class RankTest(Experiment):
    """A replicate is one run of the loop under each plan, from ``start``, with the reference's runs beside it.

    ``advice`` has a key for each feature that is tested, in the order in which failures are named.
    ``passed`` opens the message of a pass.
    """

    loop: LoopUnderTest
    start: Array
    plans: Sequence[RunPlan]
    tolerance: float
    passed: str
    advice: Mapping[str, str]
    scope: str

    def __post_init__(self) -> None:
        self.first_size = max(replicates_for(self.tolerance, sd=SD_MARGIN), LEAST_REPLICATES)
        self.largest_size = 4 * self.first_size
        per_draw = COPIES * self.loop.pilot.width
        self.values_per_replicate = per_draw * max(plan.m for plan in self.plans)
        self.kept_per_replicate = per_draw * max(plan.m * len(plan.step_sizes) for plan in self.plans)

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        with seeded_globals(rng):
            # By replicate, plan, run and parameter. The loop's run comes first, and the uncorrected one last.
            ends = np.stack([self._ends(plan, size, rng) for plan in self.plans], axis=1)

        # A run that diverged is put at a random point beyond all the others, so that it has a rank too.
        reach = LOST * self.loop.pilot.centres[-1].units
        lost = ~(np.abs(ends - self.start) < reach).all(axis=-1, keepdims=True)
        far_away = self.start + reach * (1 + rng.random(ends.shape))
        features = self.features(np.where(lost, far_away, ends))

        counts = {"lost": int(lost[:, :, 0].sum()), "lost in all": int(lost[:, :, :-1].sum())}
        return {**counts, **{name: Moments.of(values) for name, values in features.items()}}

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

    def _ends(self, plan: RunPlan, size: int, rng: np.random.Generator) -> Array:
        """The results (replicate, run, parameter) of the loop, the reference and uncorrected SGD."""
        pilot, noise, steps = self.loop.pilot, plan.noise, len(plan.step_sizes)
        z, y = pilot.draw_batches(rng, size, 1 if plan.one_row else steps)
        w = z + noise.draw_u(rng, z.shape[:2])
        if plan.one_row:
            w, y = np.repeat(w, steps, axis=1), repeat(y, steps, axis=1)

        cov, words = noise.cov, f"an Ω of rank {noise.rank}"
        runs = (Inputs(self.start, w[r], take(y, r), cov, plan.step_sizes, plan.m, words) for r in range(size))
        of_loop = np.array([self._end(inputs, new_seed(rng)) for inputs in runs])

        starts = np.tile(self.start, (size * COPIES, 1))
        copied_w, copied_y = np.repeat(w, COPIES, axis=0), repeat(y, COPIES)
        v = noise.draw_v(rng, (size * COPIES, steps, plan.m))
        of_reference = reference(pilot.score, starts, copied_w, copied_y, v, plan.step_sizes)

        no_v = np.zeros_like(w)[:, :, None]
        uncorrected = reference(pilot.score, starts[:size], w, y, no_v, plan.step_sizes)

        ends = np.concatenate([of_loop[:, None], of_reference.reshape(size, COPIES, -1), uncorrected[:, None]], axis=1)
        return np.asarray(ends + BLUR * self._rounding(ends, plan) * rng.standard_normal(ends.shape))

    def _rounding(self, ends: Array, plan: RunPlan) -> Array:
        """What rounding may do to a result: θ is kept in the loop's precision, and a gradient may be in single."""
        precision = SINGLE if in_single_precision(ends[:, 0]).mean() > 0.5 else DOUBLE
        theta_size = np.abs(self.start) + self.loop.pilot.centres[-1].units
        moves = np.abs(ends[:, :-1] - self.start)
        move_size = np.nan_to_num(np.median(moves, axis=1, keepdims=True), posinf=0)
        move_size += np.median(move_size, axis=0)  # a gradient that is small by cancellation rounds as a typical one
        in_one_step = precision * theta_size + max(plan.m / EXACT_SUM, 1) * SINGLE * move_size
        return np.asarray(len(plan.step_sizes) ** 0.5 * in_one_step)

    def _end(self, inputs: Inputs, seed: int) -> Array:
        try:
            return result_of_run(self.loop.run, inputs, seed)
        except Decided:
            # A loop may raise when it diverges. If that was the reason, it does not with far shorter steps.
            result_of_run(self.loop.run, replace(inputs, step_sizes=inputs.step_sizes / LOST), seed)
            return np.full(len(self.start), np.nan)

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
        finding = conclude(
            [self.estimates(sample, name) for name in self.advice],
            3 * level / 4,
            passed=self.passed,
            advice=self.advice,
            evidence={
                "noise": repr(self.plans[0].noise),
                "runs": f"{runs:,}, each ranked among {COPIES} of the reference on the same rows",
                "runs that diverged": lost,
            },
            control=self.estimates(sample, UNCORRECTED) if POSITION in self.advice else None,
            scope=self.scope,
        )
        return replace(finding, charts=(*finding.charts, *self.charts(sample)))

    def charts(self, sample: Sample) -> tuple[Chart, ...]:
        return ()

    def estimates(self, sample: Sample, name: str) -> Estimates:
        """The means of one feature. Their errors are those of a sound loop, and need no estimating."""
        moments, parameters = sample[name], [f"of θ[{j}] " for j in range(len(self.start))]
        parts = {SPREAD: [""], DISTANCE: [""], SHAPE: [*parameters, ""]}.get(name, parameters)
        return Estimates(
            name=name,
            units=UNITS,
            value=moments.mean,
            error=np.full_like(moments.mean, moments.count**-0.5),
            kurtosis_over_n=np.full_like(moments.mean, KURTOSIS / moments.count),
            tolerance=self.tolerance,
            labels=[f"{part}from the reference's, {plan.words}," for plan in self.plans for part in parts],
            rounding=1 / BLUR / 2,
        )


def rank(runs: Array) -> Array:
    """How many of the other runs, along axis 2, lie below the first. The blur leaves no ties."""
    return np.asarray((runs[:, :, 1:] < runs[:, :, :1]).sum(axis=2))
