"""Claim: the loop nears the clean optimum as the reference does.

The steps are plain and fall as 1/t. A pass means that at each horizon the iterates lie where the reference's
do, and as far from the optimum. How far that is depends on the problem's conditioning, and is reported.
"""

from dataclasses import dataclass, replace

import numpy as np

from ...._util.arrays import Array
from ....results import Chart, Role, Verdict
from ....solving.stability import eigenvalues
from ...check import Check, CheckContext, Finding, Sample
from ...conclusions import banded
from ...optimum import strongly_convex_optimum
from .rank_test import DISTANCE, POLYNOMIALS, POSITION, RankTest, rank
from .under_test import LoopUnderTest, RunPlan, noise_of

FIRST_STEP = 0.3  # over the Hessian's trace, which is about the curvature of one row
GAIN = 2  # c λ_min, for steps c / t: the squared error falls as 1/t once this is over 1/2
ARMS: tuple[tuple[str, Role], ...] = (("the loop", "measured"), ("the reference", "theory"), ("uncorrected", "control"))
ADVICE = "The loop drifts from the reference in long runs. Look for anything that changes with t."


@dataclass(kw_only=True)
class LongRuns(RankTest):
    """A rank test that also ranks the distance from the optimum, and charts it against t."""

    optimum: Array

    def features(self, ends: Array) -> dict[str, Array]:
        errors = ((ends - self.optimum) ** 2).sum(axis=-1, keepdims=True)
        return {
            **super().features(ends),
            DISTANCE: POLYNOMIALS[1, rank(errors[:, :, :-1])],
            # Logarithms, because a few runs carry the mean of a squared error.
            "log errors": np.log10(errors[:, :, [0, 1, -1], 0]),
        }

    def judge(self, sample: Sample, level: float) -> Finding:
        finding = super().judge(sample, level)
        start = float(((self.start - self.optimum) ** 2).sum())
        of_loop, of_reference, uncorrected = 10 ** sample["log errors"].mean[-len(ARMS) :]
        fall = (
            f"The typical squared error goes from {start:.2g} to {of_loop:.2g} in {len(self.plans[-1].step_sizes)} "
            f"steps (reference {of_reference:.2g}, uncorrected {uncorrected:.2g})."
        )
        return replace(finding, message=f"{fall} {finding.message}") if finding.verdict is Verdict.PASS else finding

    def charts(self, sample: Sample) -> tuple[Chart, ...]:
        steps = [len(plan.step_sizes) for plan in self.plans]
        means = sample["log errors"].mean.reshape(len(steps), len(ARMS))
        errors = sample["log errors"].error.reshape(len(steps), len(ARMS))
        series = tuple(banded(label, role, steps, means[:, k], errors[:, k]) for k, (label, role) in enumerate(ARMS))
        return (Chart("Error against t", "steps", "mean of log₁₀ squared error", series, log_x=True),)


def compare_paths(context: CheckContext[LoopUnderTest]) -> RankTest:
    """Runs of several lengths from one start, with steps that fall as 1/t from the largest that is safe."""
    loop, rng, effort = context.pilot, context.rng, context.effort
    optimum, preconditioner = strongly_convex_optimum(loop.pilot)
    noise = noise_of(context)
    start = loop.pilot.centre.near(rng, loop.start_distance)

    stable_step = FIRST_STEP / np.trace(preconditioner.raw_jacobian)
    short_step = loop.total_step(loop.pilot.score_at(optimum, rng), noise, rng)
    first_step = min(stable_step, short_step)
    least_curvature = eigenvalues(preconditioner).real.min()
    step_sizes = 1 / (1 / first_step + least_curvature / GAIN * np.arange(max(effort.loop_horizons)))
    plans = [RunPlan(f"after {steps} steps", start, step_sizes[:steps], 1, noise) for steps in effort.loop_horizons]
    return LongRuns(
        loop=loop,
        optimum=optimum,
        plans=plans,
        tolerance=effort.loop_convergence_tolerance,
        passed="At each horizon the iterates lie where the reference's do.",
        advice={POSITION: ADVICE, DISTANCE: ADVICE},
    )


CONVERGENCE = Check("convergence", "The loop nears the clean optimum as the reference does.", compare_paths)
