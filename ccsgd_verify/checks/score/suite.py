"""The checks of a Problem, in order: the exact ones, the statistical ones, and the optional theorems."""

from dataclasses import replace
from functools import partial

import numpy as np

from ...analysis.pilot import Admitted, admitted
from ...method.adapter import ScoreError
from ...problems.problem import Problem
from ...results import Verdict
from ..check import Check, CheckContext, Experiment, Finding
from .contract import CONTRACT
from .convergence import CONVERGENCE
from .error_bounds import ERROR_BOUNDS
from .growth import GROWTH
from .holomorphy import HOLOMORPHY
from .identity import IDENTITY
from .limit_laws import LIMIT_LAWS
from .rates import RATES
from .relative_variance import RELATIVE_VARIANCE
from .unbiasedness import UNBIASEDNESS
from .variance_scaling import VARIANCE_SCALING
from .variance_split import VARIANCE_SPLIT

THEOREMS = (VARIANCE_SPLIT, RELATIVE_VARIANCE, RATES, ERROR_BOUNDS, LIMIT_LAWS)
CLAIMS = (HOLOMORPHY, GROWTH, IDENTITY, UNBIASEDNESS, VARIANCE_SCALING, CONVERGENCE, *THEOREMS)
# Up to so many parameters the optimum is soon found, and the contract is held there too.
FEW_PARAMETERS = 6


def admit_problem(problem: Problem, rng: np.random.Generator) -> Admitted:
    """The pilot study, as far as the contract needs it."""
    study = admitted(problem, rng)
    if _optimum_is_at_hand(problem):
        _ = study.with_optimum
    return study


def _optimum_is_at_hand(problem: Problem) -> bool:
    return problem.n_params <= FEW_PARAMETERS or problem.optimum is not None


def _contract(context: CheckContext[Admitted]) -> Finding | Experiment:
    study = context.pilot
    pilot = study.with_optimum if _optimum_is_at_hand(study.at_start.problem) else study.at_start
    return CONTRACT.design(context.about(pilot))


def _claim(check: Check, context: CheckContext[Admitted]) -> Finding | Experiment:
    """No claim passes if the contract is broken at the optimum, wherever that comes to light."""
    study = context.pilot
    try:
        pilot = study.with_optimum
    except ScoreError as error:
        return Finding(Verdict.FAIL, error.message, error.advice, cause="contract", locations=error.locations)
    if not _optimum_is_at_hand(pilot.problem) and len(pilot.centres) > 1:
        if "contract" not in pilot.known:
            pilot.known["contract"] = CONTRACT.design(replace(context.about(pilot), rng=pilot.stream("contract")))
        if (breach := pilot.known["contract"]).verdict is Verdict.FAIL:
            return replace(breach, cause="contract")  # type: ignore[no-any-return]
    return check.design(context.about(pilot))


SCORE_CHECKS = (
    replace(CONTRACT, design=_contract),
    *(replace(check, design=partial(_claim, check)) for check in CLAIMS),
)
