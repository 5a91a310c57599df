"""Claim: one step and a few steps have the law that the reference's have.

V cannot be seen, so the results are ranked among the reference's. Two kinds of fault are too rare for that to
find unaided, and are searched for first: a V that comes again late in a run, and a factor that is wrong for a few Ω.

The first is seen only if its period divides the largest power of two in the longest run, or its round length. ``sqrtm``
was found in 8 of 10 runs at standard effort, for least squares with d = 4. The check is skipped if the short runs of
``wiring`` fail, since it would put their fault down to V, and if V does not move the score.
"""

from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np
from scipy.special import lambertw

from ...._util.arrays import Array, take
from ...._util.global_state import seeded_globals
from ...._util.precision import SINGLE
from ....method.noise.gaussian import GaussianNoise
from ....results import Verdict
from ...check import Check, CheckContext, Decided
from ...effort import EFFORTS
from ..calling import NEVER, ROUNDING, LoopArguments, new_seed
from ..mistakes import REUSED, WRONG_LAW, ZERO_OR_FIXED
from ..omegas import awkward_omegas
from ..ranks.rank_test import POSITION, SHAPE, SPREAD, RankTest
from ..ranks.short_runs import affordable, one_step
from ..ranks.under_test import BLUR, COPIES, LoopUnderTest, RunPlan
from .sparse_runs import longest_run, spread_out

UNSEEN = "V itself was not seen: a small error in its law, or in a part of it that this score ignores, would pass."
REPEATS = 8  # steps on one row: a V that is reused over them multiplies the variance by this
# Independent runs reproduce k different results with a chance of at most k^−k. The least k that makes this NEVER is 13.
COINCIDENCES = ceil(np.exp(lambertw(-np.log(NEVER)).real))
STANDS_OUT = 3  # times the distance at the ordinary Ω


def compare_draws(context: CheckContext[LoopUnderTest]) -> RankTest:
    """The whole law of one step, and of a few steps on one row."""
    loop, effort, rng = context.pilot, context.effort, context.rng
    if loop.miswired:
        raise Decided(Verdict.SKIPPED, "Not run, because wiring failed, and its fault would be put down to V.")
    problem, step = loop.pilot.problem, one_step(context, needs_v=True)
    plans, searched = [step, step.divided(REPEATS, m=1, one_row=True)], ""

    few_steps = step.divided(REPEATS, m=1)
    rows = loop.pilot.draw(rng, REPEATS)
    arguments = few_steps.arguments(rows.z, rows.y)
    _require_fresh_runs(loop, few_steps, arguments, rng)
    periods = sorted({longest_run(at, problem.dim) - 1 for at in (EFFORTS["quick"], effort)})
    if all(_has_no_period(loop, arguments, longest, rng) for longest in periods):
        searched += f"; round periods of V up to {periods[-1]:,} steps"

    if problem.noise is None and problem.dim > 1:
        count = affordable(effort.sampler_awkward_omegas, loop)
        if suspect := _suspect_plan(loop, step.divided(1, affordable(effort.loop_spread_draws, loop)), count, rng):
            plans.append(replace(suspect, m=EFFORTS["quick"].loop_spread_draws))
        searched += f"; {count} singular or patterned Ω, for a gross error"
    return RankTest(
        loop=loop,
        plans=plans,
        tolerance=effort.loop_law_tolerance,
        passed=f"One step and {REPEATS} steps on one row end as the reference's do. {UNSEEN}",
        advice=dict.fromkeys((POSITION, SPREAD, SHAPE), WRONG_LAW.advice),
        searched=searched,
    )


def _end(loop: LoopUnderTest, arguments: LoopArguments, seed: int, delay: int = 0) -> Array:
    """The result, if the steps come after so many idle ones. The seed fixes the global state too."""
    with seeded_globals(np.random.default_rng(seed)):
        return spread_out(arguments, delay + np.arange(len(arguments.w))).result_of(loop.run, seed)


def _require_fresh_runs(loop: LoopUnderTest, plan: RunPlan, arguments: LoopArguments, rng: np.random.Generator) -> None:
    """Equal results from different generators mean a fixed V or none, if the reference's results differ visibly."""
    first, *others = (_end(loop, arguments, new_seed(rng)) for _ in range(COINCIDENCES))
    v = plan.noise.draw_v(rng, (1, COINCIDENCES, len(arguments.w), plan.m))
    (ends,) = loop.reference(plan.start, arguments.w[None], take(arguments.y, None), v, plan.step_sizes)
    lower_quartile, upper_quartile = np.quantile(ends, [0.25, 0.75], axis=0)
    is_visible = upper_quartile - lower_quartile > BLUR * ROUNDING * np.abs(ends).max(axis=0)  # in any precision
    if (first == others).all() and is_visible.any():
        raise ZERO_OR_FIXED.failure("Runs with different generators gave the same result: V is zero or fixed.")


def _has_no_period(loop: LoopUnderTest, arguments: LoopArguments, longest: int, rng: np.random.Generator) -> bool:
    """False if V moves the result too little to tell. Raises a failure if V has a period.

    With one seed, the same steps are taken at once, and a round number of steps later, in base 2 and in base 10. A
    buffer or a block nearly always has a size that divides one of those delays.
    """
    power_of_ten = 10 ** int(np.log10(longest))
    delays = [2 ** int(np.log2(longest)), longest // power_of_ten * power_of_ten]
    earlier: list[Array] = []
    for _ in range(COINCIDENCES):
        seed = new_seed(rng)
        end = _end(loop, arguments, seed)
        is_same = partial(np.allclose, end, rtol=SINGLE, atol=0)
        if any(map(is_same, earlier)):
            return False
        earlier.append(end)
        delays = [delay for delay in delays if is_same(_end(loop, arguments, seed, delay))]
        if not delays:
            return True
    raise REUSED.failure(f"V is reused: step {delays[0] + 1:,} has the V of step 1.")


def _suspect_plan(loop: LoopUnderTest, ordinary: RunPlan, count: int, rng: np.random.Generator) -> RunPlan | None:
    """The same step at that of many awkward Ω where it lies furthest from the reference's, if one stands out.

    They compete by successive halving: the worst quarter go on to the next round, and have more draws there.
    This decides nothing. The rank test then takes fresh runs at that Ω, and holds its level however Ω was chosen.
    """

    def distance(plan: RunPlan, runs: int = 1) -> float:
        """The median over the runs, in standard deviations of the reference's result."""
        ends = loop.ends(replace(plan, m=m), runs, rng)
        of_loop, of_reference = ends[:, 0], ends[:, 1:-1]
        distances = np.abs(of_loop - of_reference.mean(axis=1)) / of_reference.std(axis=1)
        return float(np.median(np.nan_to_num(distances, nan=np.inf).max(axis=1)))

    sd, m, plans = ordinary.noise.sd, ordinary.m, []
    for omega, words in awkward_omegas(rng, count, [len(sd)]):
        noise = GaussianNoise(cov=omega / np.linalg.norm(omega, 2) * np.outer(sd, sd))
        plans.append(replace(ordinary, words=f"in one step at {words}, of rank {noise.rank}", noise=noise))
    while len(plans) > 1:
        plans = sorted(plans, key=distance)[3 * len(plans) // 4 :]
        m += ordinary.m
    # A fault that shows at every Ω is for the other plans to name.
    return plans[0] if distance(plans[0], COPIES) > STANDS_OUT * distance(ordinary, COPIES) else None


SAMPLER = Check(
    "sampler", "One step and a few steps have the law that the reference's have.", compare_draws, prerequisite=True
)
