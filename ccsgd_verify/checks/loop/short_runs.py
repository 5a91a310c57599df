"""Claims about G_t, tested on runs so short that their result is little more than its mean over the steps.

A pass means that the loop's results cannot be told from the reference's, to the tolerance. A failure says
whether their position, their spread or their shape differs, and in which kind of run.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ..._util.arrays import take
from ...problems.black_box import BlackBox
from ...results import Chart
from ..check import Check, CheckContext, Sample
from ..conclusions import bias_chart
from ..effort import Effort
from ..noises import one_family
from .calling import RESEEDED, Inputs, as_theta, call, new_seed, seeded_globals
from .rank_test import POSITION, SHAPE, SPREAD, Design, RankTest
from .under_test import LoopUnderTest, noise_of, reference, require_v_to_matter, total_step

UNSEEN = (
    "V itself was not seen: a small error in its law, a part of it that this score ignores, "
    "or draws that repeat only in long runs would pass."
)
SCALE = "V may not have covariance Ω. Check that it is L n with LL' = Ω, and that it enters as W + iV."
COUPLED = "Make a fresh draw of V for each step and each of its m calls. Re g is even in V, so −V repeats V."
REPEATS = 8  # steps on one row: a V that is reused over them multiplies the variance by this
VISIBLE = 1e-3  # of the move: a loop in any precision shows an effect of V that is this large


class ShortRuns(RankTest):
    def charts(self, sample: Sample) -> tuple[Chart, ...]:
        if POSITION not in self.advice:
            return ()
        bias, control = (self.estimates(sample, name) for name in (POSITION, "uncorrected"))
        return (bias_chart(bias, control, [design.words for design in self.designs]),)


def compare_draws(context: CheckContext[LoopUnderTest]) -> RankTest:
    runs = _short_runs(
        context,
        [_design(1, 1), replace(_design(REPEATS, 1), words=f"over {REPEATS} steps on one row", one_row=True)],
        context.effort.loop_law_tolerance,
        f"One step and {REPEATS} steps on one row end as the reference's do. {UNSEEN}",
        {POSITION: SCALE, SPREAD: f"{SCALE} {COUPLED}", SHAPE: "V may not be normal."},
    )
    with seeded_globals(context.rng):
        _require_fresh_runs(runs, context.rng)
    return runs


def compare_means(context: CheckContext[LoopUnderTest]) -> RankTest:
    m = min(context.effort.loop_mean_draws, context.pilot.most_draws)
    design = _design(context.effort.loop_mean_steps, m)
    passed = f"The mean of the gradients {design.words} is the reference's."
    return _short_runs(context, [design], context.effort.loop_mean_tolerance, passed, {POSITION: SCALE})


def compare_spreads(context: CheckContext[LoopUnderTest]) -> RankTest:
    passed = "Given W, a step with m = 2 or 8 varies as the reference's does, whose variance falls as 1/m."
    tolerance = context.effort.loop_spread_tolerance
    return _short_runs(context, [_design(1, 2), _design(1, 8)], tolerance, passed, {SPREAD: COUPLED})


def _design(steps: int, m: int) -> Design:
    """Its step sizes fall, and add up to 1."""
    shares = np.linspace(1.5, 1, steps)
    return Design(f"{'in one step' if steps == 1 else f'over {steps} steps'} with m = {m}", shares / shares.sum(), m)


def _short_runs(
    context: CheckContext[LoopUnderTest],
    designs: Sequence[Design],
    tolerance: float,
    passed: str,
    advice: Mapping[str, str],
) -> RankTest:
    loop, rng, noise = context.pilot, context.rng, noise_of(context)
    score_at = loop.pilot.score_at(loop.pilot.centres[-1].near(rng), rng)
    if SPREAD in advice:
        require_v_to_matter(score_at, noise, rng)
    total = total_step(loop.pilot, score_at, noise, rng)
    designs = [replace(design, step_sizes=total * design.step_sizes) for design in designs]
    return ShortRuns(
        loop=loop, noise=noise, start=score_at.theta, designs=designs, tolerance=tolerance, passed=passed, advice=advice
    )


def _require_fresh_runs(runs: RankTest, rng: np.random.Generator) -> None:
    """Equal results from different generators mean a fixed V or none, if the reference's results differ."""
    pilot, noise, step_sizes, count = runs.loop.pilot, runs.noise, runs.designs[-1].step_sizes, 8
    w, y = pilot.draw(rng, len(step_sizes))
    inputs = Inputs(runs.start, w, y, noise.cov, step_sizes, 1, f"an Ω of rank {noise.rank}")
    ours = np.array([as_theta(call(runs.loop.run, inputs, new_seed(rng)), inputs) for _ in range(count)])
    v, same = noise.draw_v(rng, (count, len(w), 1)), np.zeros((count, 1), int) + np.arange(len(w))
    theirs = reference(pilot.score, np.tile(runs.start, (count, 1)), w[same], take(y, same), v, step_sizes)
    if (ours == ours[0]).all() and (theirs.std(axis=0) > VISIBLE * np.abs(theirs).max(axis=0)).any():
        raise inputs.failure("Runs with different generators gave the same result: V is zero or fixed.", RESEEDED[1])


def dense_and_singular(black_box: BlackBox, effort: Effort) -> tuple[str, ...]:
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
