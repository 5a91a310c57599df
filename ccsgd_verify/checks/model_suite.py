"""The checks of a Problem that was made from a model, in order. The claims are those of a score."""

from dataclasses import replace
from functools import partial

from ..pilot.models import MOST_PARAMETERS_FOR_RATES, ModelPilot
from ..results import Verdict
from .check import Check, CheckContext, Experiment, Finding
from .score.convergence import CONVERGENCE
from .score.counterexamples.visited import design_sparingly
from .score.model_contract import CONTRACT
from .score_suite import WITHOUT_A_HESSIAN


def _on_projections(check: Check, context: CheckContext[ModelPilot]) -> Finding | Experiment:
    return design_sparingly(check, context.about(context.pilot.with_optimum))


def _convergence(context: CheckContext[ModelPilot]) -> Finding | Experiment:
    if context.pilot.as_score is not None:
        return CONVERGENCE.design(context.about(context.pilot.as_score))
    message = (
        "The rate is tested about an isolated optimum. None is sought if the objective is not convex, as with any "
        f"hidden layer, or for more than {MOST_PARAMETERS_FOR_RATES} parameters, because that needs the Hessian."
    )
    return Finding(Verdict.SKIPPED, message, "To see how your own loop trains it, verify cv.Training(train, problem).")


CLAIMS = (replace(check, design=partial(_on_projections, check)) for check in WITHOUT_A_HESSIAN)
MODEL_CHECKS = (CONTRACT, *CLAIMS, replace(CONVERGENCE, design=_convergence))
