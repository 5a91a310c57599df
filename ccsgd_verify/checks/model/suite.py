"""The checks of a Problem that was made from a model, in order. The claims are those of a score."""

from dataclasses import replace
from functools import partial

from ...analysis.model_pilot import ModelPilot
from ..check import Check, CheckContext, Experiment, Finding
from ..score.shared.counterexamples import design_sparingly
from ..score.suite import WITHOUT_A_HESSIAN
from .contract import CONTRACT
from .convergence import CONVERGENCE


def _on_projections(check: Check, context: CheckContext[ModelPilot]) -> Finding | Experiment:
    return design_sparingly(check, context.about(context.pilot.with_optimum))


CLAIMS = (replace(check, design=partial(_on_projections, check)) for check in WITHOUT_A_HESSIAN)
MODEL_CHECKS = (CONTRACT, *CLAIMS, CONVERGENCE)
