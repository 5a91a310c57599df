"""The claims of the method, for the loop with a real score: it is then a black box, and checked as one."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from ...method.gaussian import GaussianNoise
from ...problems.builtin.least_squares import least_squares
from ...problems.builtin.poisson import poisson
from ...problems.problem import Problem
from ..black_box import convergence, short_runs
from ..black_box.box import Box
from ..check import Check, Experiment, Finding, Setting, one_variant
from ..study import study_problem
from .wiring import Wired

# Dense, and large enough that uncorrected SGD is plainly biased within a few steps.
OMEGA = [[0.5, -0.15, 0.1], [-0.15, 0.4, -0.1], [0.1, -0.1, 0.3]]


def _with_score(check: Check, make_problem: Callable[..., Problem]) -> Check:
    return replace(check, design=partial(_design, check, make_problem), variants=one_variant)


def _design(check: Check, make_problem: Callable[..., Problem], setting: Setting[Wired]) -> Finding | Experiment:
    problem = make_problem(noise=GaussianNoise(cov=OMEGA))
    # Least squares is safe from any start. Few draws will do, since the sampler check has measured V itself.
    box = Box(partial(setting.study.run, problem.score), study_problem(problem, setting.rng), far=8, most_draws=2)
    return check.design(Setting(box, setting.variant, setting.effort, setting.rng))


# Least squares sees only the second moment of V, and an exponential all of them.
END_TO_END = (
    _with_score(short_runs.UNBIASEDNESS, poisson),
    _with_score(short_runs.VARIANCE_SCALING, poisson),
    _with_score(convergence.CONVERGENCE, least_squares),
)
