"""Which checks each kind of subject gets, and what is worked out for them first."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..problems.problem import Problem
from ..problems.subject import Subject
from .check import Check
from .contract import CONTRACT
from .convergence import CONVERGENCE
from .growth import GROWTH
from .holomorphy import HOLOMORPHY
from .identity import IDENTITY
from .study import study_problem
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
        (CONTRACT, HOLOMORPHY, GROWTH, IDENTITY, UNBIASEDNESS, VARIANCE_SCALING, CONVERGENCE),
    ),
}


def suite_of(subject: Subject) -> Suite:
    return next(suite for kind, suite in SUITES.items() if isinstance(subject, kind))
