"""Which checks each kind of subject gets, and what is worked out for them first."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ..method.noise.custom import CustomNoise
from ..pilot.models import MOST_PARAMETERS_FOR_RATES, ModelPilot, model_pilot_study
from ..pilot.pilot import pilot_study
from ..results import Verdict
from ..subjects.loops import BlackBox, Implementation, Training
from ..subjects.problem import Problem
from ..subjects.subject import Subject
from .check import Check, CheckContext, Experiment, Finding
from .loop.black_box.suite import BLACK_BOX_CHECKS
from .loop.black_box.wiring import prepare_black_box
from .loop.implementation.suite import IMPLEMENTATION_CHECKS
from .loop.implementation.wiring import trace_implementation
from .loop.training.runs import WatchedTraining
from .loop.training.suite import TRAINING_CHECKS
from .score.conjugacy import CONJUGACY
from .score.contract import CONTRACT
from .score.convergence import CONVERGENCE
from .score.counterexamples.visited import design_sparingly
from .score.growth import GROWTH
from .score.holomorphy import HOLOMORPHY
from .score.identity import IDENTITY
from .score.model_contract import MODEL_CONTRACT
from .score.unbiasedness import UNBIASEDNESS
from .score.variance_scaling import VARIANCE_SCALING
from .theorems.error_bounds import ERROR_BOUNDS
from .theorems.limit_laws import LIMIT_LAWS
from .theorems.rates import RATES
from .theorems.relative_variance import RELATIVE_VARIANCE
from .theorems.variance_split import VARIANCE_SPLIT


@dataclass(frozen=True)
class Suite:
    """``pilot`` runs once for a subject, and every check gets its result. Its ScoreError fails the first check."""

    pilot: Callable[[Any, np.random.Generator], Any]
    checks: tuple[Check, ...]


def _on_projections(check: Check, context: CheckContext[ModelPilot]) -> Finding | Experiment:
    return design_sparingly(check, context.about(context.pilot.with_optimum))


def _model_convergence(context: CheckContext[ModelPilot]) -> Finding | Experiment:
    if context.pilot.as_score is not None:
        return CONVERGENCE.design(context.about(context.pilot.as_score))
    message = (
        "The rate is tested about an isolated optimum. None is sought if the objective is not convex, as with any "
        f"hidden layer, or for more than {MOST_PARAMETERS_FOR_RATES} parameters, because that needs the Hessian."
    )
    return Finding(Verdict.SKIPPED, message, "To see how your own loop trains it, verify cv.Training(train, problem).")


# In order: the exact checks, the statistical ones, and the optional theorems.
WITHOUT_A_HESSIAN = (HOLOMORPHY, GROWTH, IDENTITY, UNBIASEDNESS, VARIANCE_SCALING)
THEOREMS = (VARIANCE_SPLIT, RELATIVE_VARIANCE, RATES, ERROR_BOUNDS, LIMIT_LAWS)
CLAIMS = (*WITHOUT_A_HESSIAN, CONVERGENCE, *THEOREMS)

SCORE_CHECKS = (CONTRACT, *(replace(check, design=partial(design_sparingly, check)) for check in CLAIMS))
MODEL_CHECKS = (
    MODEL_CONTRACT,
    *(replace(check, design=partial(_on_projections, check)) for check in WITHOUT_A_HESSIAN),
    replace(CONVERGENCE, design=_model_convergence),
)

SUITES: dict[type[Subject], Suite] = {
    Problem: Suite(pilot_study, SCORE_CHECKS),
    Implementation: Suite(trace_implementation, IMPLEMENTATION_CHECKS),
    BlackBox: Suite(prepare_black_box, BLACK_BOX_CHECKS),
    Training: Suite(WatchedTraining.of, TRAINING_CHECKS),
}
MODEL_SUITE = Suite(model_pilot_study, MODEL_CHECKS)


class WithOwnSuite(Subject):
    """A subject that brings its checks with it, as those of the project's own tests of the claims do."""

    suite: Suite


def suite_of(subject: Subject) -> Suite:
    if isinstance(subject, WithOwnSuite):
        return subject.suite
    if not isinstance(subject, Problem):
        return next(suite for kind, suite in SUITES.items() if isinstance(subject, kind))
    suite = SUITES[Problem] if subject.model is None else MODEL_SUITE
    if isinstance(subject.noise, CustomNoise) and subject.noise.rank:
        contract, *claims = suite.checks
        return replace(suite, checks=(contract, CONJUGACY, *claims))
    return suite
