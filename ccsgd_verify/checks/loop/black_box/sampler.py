"""Claim: one step and a few steps have the law that the reference's have.

V cannot be seen, so the results are ranked among the reference's. Two kinds of fault are too rare for that to
find unaided, and are searched for first: a V that comes again late in a run, and a factor that is wrong for a few Ω.
"""

from dataclasses import replace

import numpy as np

from ...._util.arrays import Array, ratio, repeat, take
from ....method.noise.base import Noise
from ....method.noise.gaussian import GaussianNoise
from ....results import Verdict
from ...check import Check, CheckContext, Decided
from ..calling import DRAW_AFRESH, USE_THE_GENERATOR, Inputs, new_seed, result_of_run, seeded_globals
from ..omegas import awkward_kind, random_omega
from ..rank_test import POSITION, SHAPE, SPREAD, RankTest
from ..short_runs import SCALE, ShortRuns, Start, choose_start, most_draws
from ..under_test import LoopUnderTest, RunPlan, reference
from .sparse_runs import longest_run, spread_out
from .wiring import BlackBoxUnderTest

UNSEEN = "V itself was not seen: a small error in its law, or in a part of it that this score ignores, would pass."
REPEATS = 8  # steps on one row: a V that is reused over them multiplies the variance by this
FRESH_RUNS = 8  # on the same rows, to see whether V changes the result
VISIBLE = 1e-3  # of the result: a loop in any precision shows an effect of V that is this large
SAME = 1e-9  # of the result: more than the idle steps of a sparse run add to it
COINCIDENCES = 5  # of two results, each of which has a chance under 1e-3 in single precision
LENGTHENINGS = (1, 1, 1, 3, 3, 3, 10, 10, 10)  # of a short step, each tried on a row of its own until V shows
EARLY_STEPS = 4097  # a short period is looked for first, which takes far less time
SHORTLIST, RETRIES = 16, 3  # the Ω that lie furthest off, and how often each is tried again
CLOSER_LOOK = 8  # times as many draws for each of those tries
STANDS_OUT = 3  # times the distance at the ordinary Ω
SUSPECT_DRAWS = 64  # in the rank test at the Ω that was chosen: a shift is the clearer by the root of this
CHEAP_DIM = 12  # beyond it, factoring an Ω takes long enough that fewer are tried


def compare_draws(context: CheckContext[BlackBoxUnderTest]) -> RankTest:
    """The whole law of one step, and of a few steps on one row."""
    loop, effort, rng = context.pilot, context.effort, context.rng
    if loop.failure is not None:
        raise Decided(Verdict.SKIPPED, "Not run, because wiring failed, and its fault would be put down to V.")
    problem, start = loop.pilot.problem, choose_start(context, needs_v=True)
    plans = [start.plan(1, m=1), start.plan(REPEATS, m=1, one_row=True)]
    searched = ""
    with seeded_globals(rng):
        _require_fresh_runs(loop, start, rng)
        most_steps = longest_run(effort, problem.dim)
        if (inputs := _step_that_shows_v(loop, start, rng)) is not None:
            for steps in sorted({min(EARLY_STEPS, most_steps), most_steps}):
                _require_no_period(loop, inputs, steps, rng)
            searched += f"; round periods of V up to {most_steps - 1:,} steps"
        if problem.noise is None and problem.dim > 1:
            count = effort.sampler_awkward_omegas * CHEAP_DIM // max(problem.dim, CHEAP_DIM) + 1
            if (suspect := _suspect_noise(loop, start, count, most_draws(loop, effort), rng)) is not None:
                words = f"in one step at a patterned Ω of rank {suspect.rank}"
                plans.append(RunPlan(words, np.array([start.total_step]), SUSPECT_DRAWS, suspect))
            searched += f"; {count} singular or patterned Ω, for a gross error"
    return ShortRuns(
        loop=loop,
        start=start.theta,
        plans=plans,
        tolerance=effort.loop_law_tolerance,
        passed=f"One step and {REPEATS} steps on one row end as the reference's do. {UNSEEN}",
        advice={POSITION: SCALE, SPREAD: f"{SCALE} {DRAW_AFRESH}", SHAPE: "V may not be normal."},
        scope=loop.scope(plans) + searched,
    )


def _require_fresh_runs(loop: LoopUnderTest, start: Start, rng: np.random.Generator) -> None:
    """Equal results from different generators mean a fixed V or none, if the reference's results differ."""
    inputs = _inputs(loop, start, start.noise, rng, steps=REPEATS)
    ends = np.array([result_of_run(loop.run, inputs, new_seed(rng)) for _ in range(FRESH_RUNS)])
    if (ends == ends[0]).all() and _v_shows(loop, inputs, start.noise, rng):
        message = "Runs with different generators gave the same result: V is zero or fixed."
        raise inputs.failure(message, USE_THE_GENERATOR)


def _step_that_shows_v(loop: LoopUnderTest, start: Start, rng: np.random.Generator) -> Inputs | None:
    """One step whose result depends visibly on V, if one is found among a few rows and step sizes."""
    for lengthening in LENGTHENINGS:
        inputs = _inputs(loop, replace(start, total_step=lengthening * start.total_step), start.noise, rng)
        if _v_shows(loop, inputs, start.noise, rng):
            return inputs
    return None


def _require_no_period(loop: LoopUnderTest, inputs: Inputs, steps: int, rng: np.random.Generator) -> None:
    """With one seed and one row, a run in which only step t moves θ shows what V that step had.

    Step 1 is compared with the steps that come a round number later, in base 2 and in base 10. A buffer or a block
    nearly always has a size that divides one of them.
    """
    power_of_ten = 10 ** int(np.log10(steps - 1))
    lags = [2 ** int(np.log2(steps - 1)), (steps - 1) // power_of_ten * power_of_ten]
    for _ in range(COINCIDENCES):
        seed = new_seed(rng)
        first = _end_if_only_step(loop, inputs, 0, steps, seed)
        lags = [
            lag for lag in lags if np.allclose(_end_if_only_step(loop, inputs, lag, steps, seed), first, SAME, atol=0)
        ]
        if not lags:
            return
    message = f"V is reused: step {lags[0] + 1:,} has the V of step 1."
    raise spread_out(inputs, np.array([0]), steps).failure(message, DRAW_AFRESH)


def _end_if_only_step(loop: LoopUnderTest, inputs: Inputs, index: int, steps: int, seed: int) -> Array:
    with seeded_globals(np.random.default_rng(seed)):  # for a loop that draws from the global state
        return result_of_run(loop.run, spread_out(inputs, np.array([index]), steps), seed)


def _suspect_noise(loop: LoopUnderTest, start: Start, count: int, m: int, rng: np.random.Generator) -> Noise | None:
    """Of many awkward Ω, that at which one step of the loop lies furthest from the reference's, if one stands out.

    This decides nothing. The rank test then takes fresh runs at that Ω, and holds its level however Ω was chosen.
    """
    sd = np.sqrt(start.noise.cov.diagonal())
    noises = []
    for index in range(count):
        family, rank = awkward_kind(rng, index, len(sd))
        omega = random_omega(rng, family, len(sd), rank)
        noises.append(GaussianNoise(cov=omega / np.linalg.norm(omega, 2) * np.outer(sd, sd)))

    def distance(noise: Noise, draws: int = m) -> float:
        return _distance_from_reference(loop, start, noise, draws, rng) if noise.rank else 0.0

    def typical_distance(noise: Noise) -> float:
        return float(np.median([distance(noise, CLOSER_LOOK * m) for _ in range(RETRIES)]))

    # Among so many, a few lie far off by chance, and they do not when tried again.
    shortlist = sorted(noises, key=distance)[-SHORTLIST:]
    suspect = max(shortlist, key=typical_distance)
    # A fault that shows at every Ω is for the other plans to name.
    return suspect if typical_distance(suspect) > STANDS_OUT * typical_distance(start.noise) else None


def _distance_from_reference(
    loop: LoopUnderTest, start: Start, noise: Noise, m: int, rng: np.random.Generator
) -> float:
    """In standard deviations of the reference's result, and infinite if the loop gives none."""
    inputs = _inputs(loop, start, noise, rng, m=m)
    try:
        end = result_of_run(loop.run, inputs, new_seed(rng))
    except Decided:
        return np.inf
    ends = _reference_ends(loop, inputs, noise, rng)
    spread = ends.std(axis=0) + VISIBLE * np.abs(ends.mean(axis=0) - start.theta)
    return float(np.nan_to_num(ratio(np.abs(end - ends.mean(axis=0)), spread), nan=np.inf).max())


def _inputs(
    loop: LoopUnderTest, start: Start, noise: Noise, rng: np.random.Generator, *, steps: int = 1, m: int = 1
) -> Inputs:
    w, y = loop.pilot.draw(rng, steps)
    return Inputs(start.theta, w, y, noise.cov, start.plan(steps, m).step_sizes, m, f"an Ω of rank {noise.rank}")


def _v_shows(loop: LoopUnderTest, inputs: Inputs, noise: Noise, rng: np.random.Generator) -> bool:
    """Whether the reference's results typically differ by enough for a loop in any precision to show it."""
    ends = _reference_ends(loop, inputs, noise, rng)
    lower_quartile, upper_quartile = np.quantile(ends, [0.25, 0.75], axis=0)
    return bool((upper_quartile - lower_quartile > VISIBLE * np.abs(ends).max(axis=0)).any())


def _reference_ends(loop: LoopUnderTest, inputs: Inputs, noise: Noise, rng: np.random.Generator) -> Array:
    starts = np.tile(inputs.theta0, (FRESH_RUNS, 1))
    w = np.repeat(inputs.w[None], FRESH_RUNS, axis=0)
    y = repeat(take(inputs.y, None), FRESH_RUNS)
    v = noise.draw_v(rng, (FRESH_RUNS, len(inputs.w), inputs.m))
    return reference(loop.pilot.score, starts, w, y, v, inputs.step_sizes)


SAMPLER = Check(
    "sampler", "One step and a few steps have the law that the reference's have.", compare_draws, prerequisite=True
)
