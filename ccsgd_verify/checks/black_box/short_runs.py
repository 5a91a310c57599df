"""Claims about G_t, tested on runs so short that their result is little more than its mean over the steps.

A pass means that the loop's results cannot be told from the reference's, to the tolerance. A failure says
whether their position, their spread or their shape differs, and in which kind of run.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from ...method.arguments import take
from ...problems.black_box import BlackBox
from ...results import Chart
from ..check import Check, Effort, Sample, Setting
from ..conclusions import bias_chart
from ..noises import one_family
from .box import Box, noise_of, reference, require_v_to_matter, total_step
from .calling import RESEEDED, Inputs, as_theta, call, new_seed, seeded_globals
from .comparison import POSITION, SHAPE, SPREAD, Comparison, Design

UNSEEN = (
    "V itself was not seen: a small error in its law, a part of it that this score ignores, "
    "or draws that repeat only in long runs would pass."
)
SCALE = "V may not have covariance Ω. Check that it is L n with LL' = Ω, and that it enters as W + iV."
COUPLED = "Make a fresh draw of V for each step and each of its m calls. Re g is even in V, so −V repeats V."
REPEATS = 8  # steps on one row: a V that is reused over them multiplies the variance by this
VISIBLE = 1e-3  # of the move: a loop in any precision shows an effect of V that is this large


class ShortRuns(Comparison):
    def charts(self, sample: Sample) -> tuple[Chart, ...]:
        if POSITION not in self.advice:
            return ()
        bias, control = (self.estimates(sample, name) for name in (POSITION, "uncorrected"))
        return (bias_chart(bias, control, [design.words for design in self.designs]),)


def compare_draws(setting: Setting[Box]) -> Comparison:
    runs = _short_runs(
        setting,
        [_design(1, 1), replace(_design(REPEATS, 1), words=f"over {REPEATS} steps on one row", one_row=True)],
        setting.effort.pick(0.4, 0.12, 0.05),
        f"One step and {REPEATS} steps on one row end as the reference's do. {UNSEEN}",
        {POSITION: SCALE, SPREAD: f"{SCALE} {COUPLED}", SHAPE: "V may not be normal."},
    )
    with seeded_globals(setting.rng):
        _require_fresh_runs(runs, setting.rng)
    return runs


def compare_means(setting: Setting[Box]) -> Comparison:
    m = min(setting.effort.pick(4, 16, 32), setting.study.most_draws)
    design = _design(setting.effort.pick(8, 32, 64), m)
    passed = f"The mean of the gradients {design.words} is the reference's."
    return _short_runs(setting, [design], setting.effort.pick(0.4, 0.25, 0.1), passed, {POSITION: SCALE})


def compare_spreads(setting: Setting[Box]) -> Comparison:
    passed = "Given W, a step with m = 2 or 8 varies as the reference's does, whose variance falls as 1/m."
    tolerance = setting.effort.pick(0.4, 0.2, 0.08)
    return _short_runs(setting, [_design(1, 2), _design(1, 8)], tolerance, passed, {SPREAD: COUPLED})


def _design(steps: int, m: int) -> Design:
    """Its step sizes fall, and add up to 1."""
    shares = np.linspace(1.5, 1, steps)
    return Design(f"{'in one step' if steps == 1 else f'over {steps} steps'} with m = {m}", shares / shares.sum(), m)


def _short_runs(
    setting: Setting[Box], designs: Sequence[Design], tolerance: float, passed: str, advice: Mapping[str, str]
) -> Comparison:
    box, rng, noise = setting.study, setting.rng, noise_of(setting)
    probe = box.study.probe(box.study.centres[-1].near(rng), rng)
    if SPREAD in advice:
        require_v_to_matter(probe, noise, rng)
    total = total_step(box.study, probe, noise, rng)
    designs = [replace(design, step_sizes=total * design.step_sizes) for design in designs]
    return ShortRuns(
        box=box, noise=noise, start=probe.theta, designs=designs, tolerance=tolerance, passed=passed, advice=advice
    )


def _require_fresh_runs(runs: Comparison, rng: np.random.Generator) -> None:
    """Equal results from different generators mean a fixed V or none, if the reference's results differ."""
    study, noise, step_sizes, count = runs.box.study, runs.noise, runs.designs[-1].step_sizes, 8
    w, y = study.draw(rng, len(step_sizes))
    inputs = Inputs(runs.start, w, y, noise.cov, step_sizes, 1, f"an Ω of rank {noise.rank}")
    ours = np.array([as_theta(call(runs.box.run, inputs, new_seed(rng)), inputs) for _ in range(count)])
    v, same = noise.conjugates(rng, (count, len(w), 1)), np.zeros((count, 1), int) + np.arange(len(w))
    theirs = reference(study.score, np.tile(runs.start, (count, 1)), w[same], take(y, same), v, step_sizes)
    if (ours == ours[0]).all() and (theirs.std(axis=0) > VISIBLE * np.abs(theirs).max(axis=0)).any():
        raise inputs.failure("Runs with different generators gave the same result: V is zero or fixed.", RESEEDED[1])


def dense_and_singular(black_box: BlackBox, effort: Effort) -> tuple[str, ...]:
    problem = black_box.problem
    singular = problem.noise is None and problem.dim > 1 and effort.name != "quick"
    return (*one_family(problem, effort), *(("low_rank",) if singular else ()))


SAMPLER = Check("sampler", "One step and a few steps have the law that the reference's have.", compare_draws, gate=True)
UNBIASEDNESS = Check(
    "unbiasedness", "E[G_t | past] = ∇F(θ_t): steps have the reference's mean.", compare_means, dense_and_singular
)
VARIANCE_SCALING = Check(
    "variance_scaling", "Given W, the variance of a step falls as 1/m, as the reference's does.", compare_spreads
)
