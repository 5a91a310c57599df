"""Claims about G_t, tested on runs so short that their result is little more than its mean over the steps.

A pass means that the loop's results cannot be told from the reference's, to the tolerance. A failure says
whether their position, their spread or their shape differs, and in which kind of run.
"""

from dataclasses import dataclass

import numpy as np

from ..._util.arrays import Array
from ...method.noise.base import Noise
from ...results import Chart
from ...subjects.loops import BlackBox
from ..check import Check, CheckContext, Sample
from ..conclusions import bias_chart
from ..effort import Effort
from ..noises import one_family
from .calling import DRAW_AFRESH
from .rank_test import POSITION, SPREAD, UNCORRECTED, RankTest
from .under_test import AnyLoop, LoopUnderTest, RunPlan, noise_of, require_v_to_matter, total_step

SCALE = "V may not have covariance Ω. Check that it is L n with LL' = Ω, and that it enters as W + iV."
FULL_WIDTH = 4  # a problem with more columns gets fewer draws for each step, at the same cost


class ShortRuns(RankTest):
    """A rank test that charts the shift of each plan, with and without the correction."""

    def charts(self, sample: Sample) -> tuple[Chart, ...]:
        if POSITION not in self.advice:
            return ()
        bias, control = (self.estimates(sample, name) for name in (POSITION, UNCORRECTED))
        return (bias_chart(bias, control, [plan.words for plan in self.plans]),)


@dataclass(frozen=True)
class Start:
    """Where the short runs of a case start, with which noise, and what their step sizes add up to."""

    theta: Array
    noise: Noise
    total_step: float

    def plan(self, steps: int, m: int, *, one_row: bool = False) -> RunPlan:
        """Its step sizes fall, so that a loop which ignores their order ends elsewhere."""
        shares = np.linspace(1.5, 1, steps)
        length = "in one step" if steps == 1 else f"over {steps} steps"
        words = f"{length} on one row" if one_row else f"{length} with m = {m}"
        return RunPlan(words, self.total_step * shares / shares.sum(), m, self.noise, one_row)


def choose_start(context: CheckContext[AnyLoop], *, needs_v: bool) -> Start:
    """A θ near the optimum, or else near θ0. With ``needs_v``, skips the check if V does not move the score there."""
    loop, rng, noise = context.pilot, context.rng, noise_of(context)
    score_at = loop.pilot.score_at(loop.pilot.centres[-1].near(rng), rng)
    if needs_v:
        require_v_to_matter(score_at, noise, rng)
    return Start(score_at.theta, noise, total_step(loop.pilot, score_at, noise, rng))


def most_draws(loop: LoopUnderTest, effort: Effort) -> int:
    """The largest m that many runs can afford."""
    return max(effort.loop_spread_draws * FULL_WIDTH // max(loop.pilot.width, FULL_WIDTH), 8)


def compare_means(context: CheckContext[LoopUnderTest]) -> RankTest:
    """The position after many small steps, which is the mean of their gradients."""
    loop, effort, start = context.pilot, context.effort, choose_start(context, needs_v=False)
    plan = start.plan(effort.loop_mean_steps, m=2 if loop.draws_measured else effort.loop_mean_draws)
    return ShortRuns(
        loop=loop,
        start=start.theta,
        plans=[plan],
        tolerance=effort.loop_mean_tolerance,
        passed=f"The mean of the gradients {plan.words} is the reference's.",
        advice={POSITION: SCALE},
        scope=loop.scope([plan]),
    )


def compare_spreads(context: CheckContext[LoopUnderTest]) -> RankTest:
    """The spread of one step at several m, one of which is large enough to show a cap on the draws."""
    loop, effort, start = context.pilot, context.effort, choose_start(context, needs_v=True)
    draws = [2, 8] if loop.draws_measured else sorted({2, 8, most_draws(loop, effort)})
    plans = [start.plan(1, m) for m in draws]
    listed = f"{', '.join(map(str, draws[:-1]))} or {draws[-1]}"
    return ShortRuns(
        loop=loop,
        start=start.theta,
        plans=plans,
        tolerance=effort.loop_spread_tolerance,
        passed=f"Given W, a step with m = {listed} varies as the reference's does, whose variance falls as 1/m.",
        advice={SPREAD: DRAW_AFRESH},
        scope=loop.scope(plans),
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
