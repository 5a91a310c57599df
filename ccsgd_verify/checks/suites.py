"""Which checks each kind of subject gets, and what is worked out for them first."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..pilot.models import model_pilot_study
from ..pilot.pilot import pilot_study
from ..subjects.loops import BlackBox, Implementation, Training
from ..subjects.problem import Problem
from ..subjects.subject import Subject
from .check import Check
from .loop.black_box.suite import BLACK_BOX_CHECKS
from .loop.black_box.wiring import prepare_black_box
from .loop.implementation.suite import IMPLEMENTATION_CHECKS
from .loop.implementation.wiring import trace_implementation
from .loop.training.runs import WatchedTraining
from .loop.training.suite import TRAINING_CHECKS
from .model_suite import MODEL_CHECKS
from .score_suite import SCORE_CHECKS


@dataclass(frozen=True)
class Suite:
    """``pilot`` runs once for a subject, and every check gets its result. Its ScoreError fails the first check."""

    pilot: Callable[[Any, np.random.Generator], Any]
    checks: tuple[Check, ...]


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
    if isinstance(subject, Problem) and subject.model is not None:
        return MODEL_SUITE
    return next(suite for kind, suite in SUITES.items() if isinstance(subject, kind))
