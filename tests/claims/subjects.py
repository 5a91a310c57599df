"""The subjects of the report, and the checks that each gets."""

from dataclasses import replace
from functools import partial

from ccsgd_verify.checks.check import Check, one_variant
from ccsgd_verify.checks.descriptions import describe
from ccsgd_verify.checks.score.contract import CONTRACT
from ccsgd_verify.checks.score.convergence import CONVERGENCE
from ccsgd_verify.checks.score.identity import IDENTITY
from ccsgd_verify.checks.score.unbiasedness import UNBIASEDNESS
from ccsgd_verify.checks.score.variance_scaling import VARIANCE_SCALING
from ccsgd_verify.checks.suites import Suite, WithOwnSuite
from ccsgd_verify.pilot.pilot import pilot_study
from ccsgd_verify.results import Description
from ccsgd_verify.subjects.builtin.index_models import KINDS

from .ccsgd_checks import CCSGD_RATE, ENGINES_AGREE
from .non_convex_check import NonConvexRuns
from .problems import SLOTS
from .regime_checks import REGIMES, LeastSquares, RegimeRuns
from .score_checks import SCORE_IDENTITY, SCORE_VARIANCE, PathsWithZScores

ENGINES = ("textbook", "numpy", "numba")
# A problem here always has a noise of its own, so each of a user's checks has one variant.
USERS_CHECKS = [
    replace(check, variants=one_variant)
    for check in (IDENTITY, replace(UNBIASEDNESS, design=PathsWithZScores), VARIANCE_SCALING)
]
CLAIMS = (*USERS_CHECKS, SCORE_IDENTITY, SCORE_VARIANCE, CCSGD_RATE)
# ccsgd_rate tests the rate on every problem. A user's check of it is costly, and at quick effort gets every third.
ON_QUICK_CONVERGENCE = SLOTS[::3]
# The textbook engine repeats a run for every pairing of a kind with a noise. numba takes seconds to compile a score,
# so it repeats one: the widest, whose score is not linear in θ.
ON_TEXTBOOK, ON_NUMBA = SLOTS[-40:], SLOTS[-1:]


class RandomProblem(WithOwnSuite):
    """Its pilot study draws the problem, from a stream that the root seed names."""

    def __init__(self, slot):
        super().__init__(None, str(slot), None)
        self.slot = slot
        engines = ("textbook",) * (slot in ON_TEXTBOOK) + ("numba",) * (slot in ON_NUMBA)
        agreement = replace(ENGINES_AGREE, variants=lambda *_: engines)
        convergence = replace(
            CONVERGENCE, variants=lambda _, effort: ("",) * (effort.name != "quick" or slot in ON_QUICK_CONVERGENCE)
        )
        checks = (CONTRACT, *CLAIMS, convergence, agreement)
        self.suite = Suite(lambda _, rng: pilot_study(slot.draw(rng), rng), checks)


class Engine(WithOwnSuite):
    """One engine of ``ccsgd``. Each of its cases draws a problem of its own."""

    def __init__(self, engine):
        super().__init__(None, f"engine.{engine}", None)
        self.engine = engine
        rates = "From a distant start, plain steps follow the exact recursion, at the rate that the theorem states."
        bound = "Σ η_t E‖∇F(θ_t)‖² ≤ 2(F(θ_1) − F_inf) + L σ² Σ η_t², where F is not convex."
        checks = (
            CONTRACT,
            Check("regimes", rates, partial(RegimeRuns, engine), lambda *_: tuple(REGIMES)),
            Check("non_convex", bound, partial(NonConvexRuns, engine)),
        )
        self.suite = Suite(lambda _, rng: pilot_study(LeastSquares(rng).problem(), rng), checks)


@describe.register
def _random_problem(subject: RandomProblem):
    slot, kind = subject.slot, KINDS[subject.slot.kind]
    return Description(
        subject=subject.name,
        kind=f"a random {slot.kind} score, {'linear' if kind.linear else 'not linear'} in θ",
        data=f"uniform rows, d = {slot.dim}, {'with' if kind.has_response else 'without'} a response",
        noise=f"random {slot.noise.replace('_', '-')} noise, at reliability {slot.reliability} in the noisiest column",
    )


@describe.register
def _engine(subject: Engine):
    return Description(subject=subject.name, kind=f"the {subject.engine} engine of ccsgd", noise="drawn for each case")
