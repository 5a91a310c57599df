"""Claims about G_t, tested on runs so short that their result is little more than its mean over the steps.

A pass means that the loop's results cannot be told from the reference's, to the tolerance. A failure says
whether their position, their spread or their shape differs, and in which kind of run.
"""

from dataclasses import dataclass

import numpy as np

from ..._util.arrays import Array, repeat, take
from ...method.noise.base import Noise
from ...problems.black_box import BlackBox
from ...results import Chart
from ..check import Check, CheckContext, Sample
from ..conclusions import bias_chart
from ..effort import Effort
from ..noises import one_family
from .calling import DRAW_AFRESH, USE_THE_GENERATOR, Inputs, new_seed, result_of_run, seeded_globals
from .rank_test import POSITION, SHAPE, SPREAD, UNCORRECTED, RankTest, RunPlan
from .under_test import LoopUnderTest, noise_of, reference, require_v_to_matter, total_step

UNSEEN = (
    "V itself was not seen: a small error in its law, a part of it that this score ignores, "
    "or draws that repeat only in long runs would pass."
)
SCALE = "V may not have covariance Ω. Check that it is L n with LL' = Ω, and that it enters as W + iV."
REPEATS = 8  # steps on one row: a V that is reused over them multiplies the variance by this
FRESH_RUNS = 8  # on the same rows, to see whether V changes the result
VISIBLE = 1e-3  # of the result: a loop in any precision shows an effect of V that is this large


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


def choose_start(context: CheckContext[LoopUnderTest], *, needs_v: bool) -> Start:
    """A θ near the optimum, or else near θ0. With ``needs_v``, skips the check if V does not move the score there."""
    loop, rng, noise = context.pilot, context.rng, noise_of(context)
    score_at = loop.pilot.score_at(loop.pilot.centres[-1].near(rng), rng)
    if needs_v:
        require_v_to_matter(score_at, noise, rng)
    return Start(score_at.theta, noise, total_step(loop.pilot, score_at, noise, rng))


def compare_draws(context: CheckContext[LoopUnderTest]) -> RankTest:
    """The whole law of one step, and of a few steps on one row."""
    loop, start = context.pilot, choose_start(context, needs_v=True)
    on_one_row = start.plan(REPEATS, m=1, one_row=True)
    with seeded_globals(context.rng):
        _require_fresh_runs(loop, start.theta, on_one_row, context.rng)
    return ShortRuns(
        loop=loop,
        start=start.theta,
        plans=[start.plan(1, m=1), on_one_row],
        tolerance=context.effort.loop_law_tolerance,
        passed=f"One step and {REPEATS} steps on one row end as the reference's do. {UNSEEN}",
        advice={POSITION: SCALE, SPREAD: f"{SCALE} {DRAW_AFRESH}", SHAPE: "V may not be normal."},
    )


def compare_means(context: CheckContext[LoopUnderTest]) -> RankTest:
    """The position after many small steps, which is the mean of their gradients."""
    loop, effort, start = context.pilot, context.effort, choose_start(context, needs_v=False)
    plan = start.plan(effort.loop_mean_steps, m=min(effort.loop_mean_draws, loop.most_draws))
    return ShortRuns(
        loop=loop,
        start=start.theta,
        plans=[plan],
        tolerance=effort.loop_mean_tolerance,
        passed=f"The mean of the gradients {plan.words} is the reference's.",
        advice={POSITION: SCALE},
    )


def compare_spreads(context: CheckContext[LoopUnderTest]) -> RankTest:
    """The spread of one step, at several m."""
    start = choose_start(context, needs_v=True)
    return ShortRuns(
        loop=context.pilot,
        start=start.theta,
        plans=[start.plan(1, m) for m in (2, 8)],
        tolerance=context.effort.loop_spread_tolerance,
        passed="Given W, a step with m = 2 or 8 varies as the reference's does, whose variance falls as 1/m.",
        advice={SPREAD: DRAW_AFRESH},
    )


def _require_fresh_runs(loop: LoopUnderTest, theta: Array, plan: RunPlan, rng: np.random.Generator) -> None:
    """Equal results from different generators mean a fixed V or none, if the reference's results differ."""
    noise, steps = plan.noise, len(plan.step_sizes)
    w, y = loop.pilot.draw(rng, steps)
    inputs = Inputs(theta, w, y, noise.cov, plan.step_sizes, 1, f"an Ω of rank {noise.rank}")
    of_loop = np.array([result_of_run(loop.run, inputs, new_seed(rng)) for _ in range(FRESH_RUNS)])
    if (of_loop == of_loop[0]).all() and v_shows_in_result(loop, inputs, noise, rng):
        raise inputs.failure(
            "Runs with different generators gave the same result: V is zero or fixed.", USE_THE_GENERATOR
        )


def v_shows_in_result(loop: LoopUnderTest, inputs: Inputs, noise: Noise, rng: np.random.Generator) -> bool:
    """Whether the reference's results on these inputs differ by enough for a loop in any precision to show it."""
    starts = np.tile(inputs.theta0, (FRESH_RUNS, 1))
    w, y = np.repeat(inputs.w[None], FRESH_RUNS, axis=0), repeat(take(inputs.y, None), FRESH_RUNS)
    v = noise.draw_v(rng, (FRESH_RUNS, len(inputs.w), inputs.m))
    ends = reference(loop.pilot.score, starts, w, y, v, inputs.step_sizes)
    return bool((ends.std(axis=0) > VISIBLE * np.abs(ends).max(axis=0)).any())


def dense_and_singular(black_box: BlackBox, effort: Effort) -> tuple[str, ...]:
    """The variants of a case: the problem's own noise, or a dense Ω and, beyond quick effort, a singular one."""
    problem = black_box.problem
    singular = problem.noise is None and problem.dim > 1 and effort.tries_every_family
    return (*one_family(problem, effort), *(("low_rank",) if singular else ()))


SAMPLER = Check(
    "sampler", "One step and a few steps have the law that the reference's have.", compare_draws, prerequisite=True
)
UNBIASEDNESS = Check(
    "unbiasedness", "E[G_t | past] = ∇F(θ_t): steps have the reference's mean.", compare_means, dense_and_singular
)
VARIANCE_SCALING = Check(
    "variance_scaling", "Given W, the variance of a step falls as 1/m, as the reference's does.", compare_spreads
)
