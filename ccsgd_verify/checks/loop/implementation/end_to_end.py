"""The claims of the method, for the loop with a real score: it is then a black box, and checked as one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ....method.noise.gaussian import GaussianNoise
from ....pilot.pilot import pilot_study
from ....subjects.builtin.least_squares import least_squares
from ....subjects.builtin.poisson import poisson
from ....subjects.problem import Problem
from ...check import Check, CheckContext, Experiment, Finding, one_variant
from ..ranks import convergence, short_runs
from ..ranks.under_test import LoopUnderTest
from .traced_loop import TracedLoop

# Dense, and large enough that uncorrected SGD is plainly biased within a few steps.
OMEGA = [[0.5, -0.15, 0.1], [-0.15, 0.4, -0.1], [0.1, -0.1, 0.3]]


def _with_score(check: Check, make_problem: Callable[..., Problem]) -> Check:
    """``check``, for an Implementation that is given the score of this problem."""

    def design(context: CheckContext[TracedLoop]) -> Finding | Experiment:
        problem = make_problem(noise=GaussianNoise(cov=OMEGA))
        loop = LoopUnderTest(
            partial(context.pilot.run, problem.score),
            pilot_study(problem, context.rng),
            start_distance=8,  # least squares is safe from any start
            draws_measured=True,
        )
        return check.design(context.about(loop))

    return replace(check, design=design, variants=one_variant)


# Least squares sees only the second moment of V, and an exponential all of them.
END_TO_END = (
    _with_score(short_runs.UNBIASEDNESS, poisson),
    _with_score(short_runs.VARIANCE_SCALING, poisson),
    _with_score(convergence.CONVERGENCE, least_squares),
)
