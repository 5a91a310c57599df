"""Claim: the loop nears the clean optimum as the reference does.

The steps are plain and fall as 1/t. A pass means that at each horizon the iterates lie where the reference's
do, and as far from the optimum. How far that is depends on the problem's conditioning, and is reported.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._util.arrays import Array
from ...analysis.stability import eigenvalues
from ...results import Chart, Role, Verdict
from ..check import Check, CheckContext, Finding, Sample
from ..conclusions import banded
from ..optimum import strongly_convex_optimum
from .rank_test import DISTANCE, POLYNOMIALS, POSITION, Design, RankTest, rank
from .under_test import LoopUnderTest, noise_of, total_step

FIRST_STEP = 0.3  # over the Hessian's trace, which is about the curvature of one row
GAIN = 2  # c λ_min, well inside the 1/t regime
ARMS: tuple[tuple[str, Role], ...] = (("the loop", "measured"), ("the reference", "theory"), ("uncorrected", "control"))
ADVICE = "The loop drifts from the reference in long runs. Look for anything that changes with t."


@dataclass(kw_only=True)
class LongRuns(RankTest):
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
        ours, theirs, naive = 10 ** sample["log errors"].mean[-len(ARMS) :]
        fall = (
            f"The typical squared error goes from {start:.2g} to {ours:.2g} in {len(self.designs[-1].step_sizes)} "
            f"steps (reference {theirs:.2g}, uncorrected {naive:.2g})."
        )
        return replace(finding, message=f"{fall} {finding.message}") if finding.verdict is Verdict.PASS else finding

    def charts(self, sample: Sample) -> tuple[Chart, ...]:
        steps, errors = [len(design.step_sizes) for design in self.designs], sample["log errors"]
        means, spreads = (values.reshape(len(steps), len(ARMS)).T for values in (errors.mean, errors.error))
        series = tuple(banded(*arm, steps, *curve) for arm, *curve in zip(ARMS, means, spreads, strict=True))
        return (Chart("Error against t", "steps", "mean of log₁₀ squared error", series, log_x=True),)


def compare_paths(context: CheckContext[LoopUnderTest]) -> RankTest:
    loop, rng, effort = context.pilot, context.rng, context.effort
    optimum, preconditioner = strongly_convex_optimum(loop.pilot)
    noise, start = noise_of(context), loop.pilot.centres[-1].near(rng, loop.far)
    trace, least_curvature = np.trace(preconditioner.raw_jacobian), eigenvalues(preconditioner).real.min()
    first = min(FIRST_STEP / trace, total_step(loop.pilot, loop.pilot.score_at(optimum, rng), noise, rng))
    designs = [
        Design(f"after {steps} steps", 1 / (1 / first + least_curvature / GAIN * np.arange(steps)), m=1)
        for steps in effort.loop_horizons
    ]
    return LongRuns(
        loop=loop,
        noise=noise,
        start=start,
        optimum=optimum,
        designs=designs,
        tolerance=effort.loop_convergence_tolerance,
        passed="At each horizon the iterates lie where the reference's do.",
        advice={POSITION: ADVICE, DISTANCE: ADVICE},
    )


CONVERGENCE = Check("convergence", "The loop nears the clean optimum as the reference does.", compare_paths)
