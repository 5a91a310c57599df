"""Which checks each kind of subject gets, and what is worked out for them first."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..analysis.pilot import pilot_study
from ..problems.black_box import BlackBox
from ..problems.implementation import Implementation
from ..problems.problem import Problem
from ..problems.subject import Subject
from .check import Check
from .loop.black_box.suite import BLACK_BOX_CHECKS
from .loop.black_box.wiring import prepare_black_box
from .loop.implementation.suite import IMPLEMENTATION_CHECKS
from .loop.implementation.wiring import trace_implementation
from .score.contract import CONTRACT
from .score.convergence import CONVERGENCE
from .score.growth import GROWTH
from .score.holomorphy import HOLOMORPHY
from .score.identity import IDENTITY
from .score.suite import THEOREMS
from .score.unbiasedness import UNBIASEDNESS
from .score.variance_scaling import VARIANCE_SCALING


@dataclass(frozen=True)
class Suite:
    """``pilot`` makes the ``CheckContext.pilot`` of every check. Its ScoreError fails the first, which is a gate."""

    pilot: Callable[[Any, np.random.Generator], Any]
    checks: tuple[Check, ...]


SUITES: dict[type[Subject], Suite] = {
    Problem: Suite(
        pilot_study,
        (CONTRACT, HOLOMORPHY, GROWTH, IDENTITY, UNBIASEDNESS, VARIANCE_SCALING, CONVERGENCE, *THEOREMS),
    ),
    Implementation: Suite(trace_implementation, IMPLEMENTATION_CHECKS),
    BlackBox: Suite(prepare_black_box, BLACK_BOX_CHECKS),
}


def suite_of(subject: Subject) -> Suite:
    return next(suite for kind, suite in SUITES.items() if isinstance(subject, kind))
