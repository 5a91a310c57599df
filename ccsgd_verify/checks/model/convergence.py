"""Claim: as for a score, the error falls at the schedule's rate. That needs an isolated optimum."""

from dataclasses import replace

from ...analysis.model_pilot import MOST_PARAMETERS_FOR_RATES, ModelPilot
from ...results import Verdict
from ..check import CheckContext, Experiment, Finding
from ..score.convergence import CONVERGENCE as OF_A_SCORE

INSTEAD = "To see how your own loop trains it, verify cv.Training(train, problem)."


def design(context: CheckContext[ModelPilot]) -> Finding | Experiment:
    pilot = context.pilot
    if pilot.as_score is None and not pilot.is_convex:
        message = (
            "The objective is not convex, as with any hidden layer, so it has no single isolated optimum and no rate "
            "theorem applies."
        )
        return Finding(Verdict.SKIPPED, message, INSTEAD)
    if pilot.as_score is None:
        message = (
            "The rate is tested about an isolated optimum, which is not sought for a model of more than "
            f"{MOST_PARAMETERS_FOR_RATES} parameters, because that needs the Hessian."
        )
        return Finding(Verdict.SKIPPED, message, INSTEAD)
    return OF_A_SCORE.design(context.about(pilot.as_score))


CONVERGENCE = replace(OF_A_SCORE, design=design)
