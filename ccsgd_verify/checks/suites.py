"""Which checks each kind of subject gets, and what is worked out for them first."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..problems.black_box import BlackBox
from ..problems.implementation import Implementation
from ..problems.problem import Problem
from ..problems.subject import Subject
from .black_box.box import study_black_box
from .black_box.suite import BLACK_BOX_CHECKS
from .check import Check
from .contract import CONTRACT
from .convergence import CONVERGENCE
from .growth import GROWTH
from .holomorphy import HOLOMORPHY
from .identity import IDENTITY
from .implementation.end_to_end import END_TO_END
from .implementation.sampler import SAMPLER
from .implementation.wiring import WIRING, study_implementation
from .study import study_problem
from .theorems.catalogue import THEOREMS
from .unbiasedness import UNBIASEDNESS
from .variance_scaling import VARIANCE_SCALING


@dataclass(frozen=True)
class Suite:
    """``study`` makes the ``Setting.study`` of every check. Its ScoreError fails the first, which is a gate."""

    study: Callable[[Any, np.random.Generator], Any]
    checks: tuple[Check, ...]


SUITES: dict[type[Subject], Suite] = {
    Problem: Suite(
        study_problem,
        (CONTRACT, HOLOMORPHY, GROWTH, IDENTITY, UNBIASEDNESS, VARIANCE_SCALING, CONVERGENCE, *THEOREMS),
    ),
    Implementation: Suite(study_implementation, (WIRING, SAMPLER, *END_TO_END)),
    BlackBox: Suite(study_black_box, BLACK_BOX_CHECKS),
}


def suite_of(subject: Subject) -> Suite:
    return next(suite for kind, suite in SUITES.items() if isinstance(subject, kind))
