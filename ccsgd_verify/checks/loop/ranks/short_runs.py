"""Claims about G_t, tested on runs so short that their result is little more than its mean over the steps.

A pass means that the loop's results cannot be told from the reference's, to the tolerance. A failure says
whether their position, their spread or their shape differs, and in which kind of run.
"""

import numpy as np

from ...._util.arrays import root_mean_square
from ...._util.precision import ROUNDING_ALLOWANCE
from ....results import Verdict
from ....subjects.loops import BlackBox
from ...check import Check, CheckContext, Decided
from ...effort import Effort
from ...noises import one_family
from ..mistakes import REUSED, WRONG_LAW
from .rank_test import POSITION, SPREAD, RankTest
from .under_test import LoopUnderTest, RunPlan, noise_of

FULL_WIDTH = 4  # columns, up to which a problem gets the whole of an effort


def one_step(context: CheckContext[LoopUnderTest], *, needs_v: bool) -> RunPlan:
    """From a θ near the optimum, or else near θ0.

    With ``needs_v``, it skips the check if Re g is the same with V as without, as for a score that is affine in z.
    """
    loop, rng, noise = context.pilot, context.rng, noise_of(context)
    score_at = loop.pilot.score_at(loop.pilot.centre.near(rng), rng)
    change = score_at.near(1j * noise.draw_v(rng, (len(score_at), 1)))[:, 0] - score_at.clean
    if needs_v and (root_mean_square(change) <= ROUNDING_ALLOWANCE * score_at.precision * score_at.size).all():
        raise Decided(Verdict.SKIPPED, "V does not move this score, so no result can show how it is drawn.")
    step_sizes = np.array([loop.total_step(score_at, noise, rng)])
    return RunPlan("in one step with m = 1", score_at.theta, step_sizes, 1, noise)


def affordable(count: int, loop: LoopUnderTest) -> int:
    """A number of draws or of Ω, which is cut for a wide problem so that it costs no more."""
    return max(count * FULL_WIDTH // max(loop.pilot.width, FULL_WIDTH), 8)


def compare_means(context: CheckContext[LoopUnderTest]) -> RankTest:
    """The position after many small steps, which is the mean of their gradients."""
    loop, effort, step = context.pilot, context.effort, one_step(context, needs_v=False)
    plan = step.divided(effort.loop_mean_steps, m=2 if loop.draws_measured else effort.loop_mean_draws)
    return RankTest(
        loop=loop,
        plans=[plan],
        tolerance=effort.loop_mean_tolerance,
        passed=f"The mean of the gradients {plan.words} is the reference's.",
        advice={POSITION: WRONG_LAW.advice},
    )


def compare_spreads(context: CheckContext[LoopUnderTest]) -> RankTest:
    """The spread of one step at several m, one of which is large enough to show a cap on the draws."""
    loop, effort, step = context.pilot, context.effort, one_step(context, needs_v=True)
    draws = [2, 8] if loop.draws_measured else sorted({2, 8, affordable(effort.loop_spread_draws, loop)})
    return RankTest(
        loop=loop,
        plans=[step.divided(1, m) for m in draws],
        tolerance=effort.loop_spread_tolerance,
        passed=f"Given W, a step with m up to {draws[-1]} varies as the reference's does, whose variance falls as 1/m.",
        advice={SPREAD: REUSED.advice},
    )


def dense_and_singular(black_box: BlackBox, effort: Effort) -> tuple[str, ...]:
    """The variants of a case: the problem's own noise, or a dense Ω and, beyond quick effort, a singular one."""
    problem = black_box.problem
    singular = problem.noise is None and problem.dim > 1 and effort.tries_every_family
    return (*one_family(problem, effort), *(("low_rank",) if singular else ()))


UNBIASEDNESS = Check(
    "unbiasedness", "E[G_t | past] = ∇F(θ_t): steps have the reference's mean.", compare_means, dense_and_singular
)
VARIANCE_SCALING = Check(
    "variance_scaling", "Given W, the variance of a step falls as 1/m, as the reference's does.", compare_spreads
)
