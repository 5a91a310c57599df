"""Keeps the contract check from waiting for the optimum, which is costly to find among many parameters.

The search then starts with the first claim that is checked. The contract is held at the optimum at that point, so that
no claim passes on a score that breaks it there.
"""

from dataclasses import replace

import numpy as np

from ...analysis.pilot import FEW_PARAMETERS, Admitted, admitted
from ...method.adapter import ScoreError
from ...problems.problem import Problem
from ...results import Verdict
from ..check import Check, CheckContext, Experiment, Finding
from . import contract
from .shared.counterexamples import design_sparingly


def admit_problem(problem: Problem, rng: np.random.Generator) -> Admitted:
    """The pilot study, as far as the contract needs it."""
    study = admitted(problem, rng)
    if _optimum_is_at_hand(problem):
        _ = study.with_optimum
    return study


def design_contract(context: CheckContext[Admitted]) -> Finding:
    study = context.pilot
    pilot = study.with_optimum if _optimum_is_at_hand(study.at_start.problem) else study.at_start
    return contract.design(context.about(pilot))


def design_claim(check: Check, context: CheckContext[Admitted]) -> Finding | Experiment:
    """The check's design on the whole pilot study, or a failure if the contract is broken at the optimum."""
    try:
        pilot = context.pilot.with_optimum
    except ScoreError as error:
        return Finding(Verdict.FAIL, error.message, error.advice, cause="contract", locations=error.locations)
    whole = context.about(pilot)
    if not _optimum_is_at_hand(pilot.problem) and len(pilot.centres) > 1:
        at_optimum = pilot.once("contract", lambda: contract.design(replace(whole, rng=pilot.stream("contract"))))
        if at_optimum.verdict is Verdict.FAIL:
            return replace(at_optimum, cause="contract")
    return design_sparingly(check, whole)


def _optimum_is_at_hand(problem: Problem) -> bool:
    return problem.n_params <= FEW_PARAMETERS or problem.optimum is not None
