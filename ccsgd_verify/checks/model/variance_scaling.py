"""Claim: as for a score, the variance given W falls as 1/m. It is tested on projections, at the trained weights."""

from dataclasses import replace

from ...analysis.model_pilot import ModelPilot
from ...results import Verdict
from ..check import CheckContext, Experiment, Finding
from ..score.variance_scaling import VARIANCE_SCALING as OF_A_SCORE
from ..score.variance_scaling import Pairs
from .search import search_of


def design(context: CheckContext[ModelPilot]) -> Finding | Experiment:
    pilot, (search, _) = context.pilot, search_of(context)
    if search.fault is not None or not pilot.steepest_growth[1].settles:
        return Finding(Verdict.SKIPPED, "Not run, because holomorphy or growth did not pass.")
    pairs = Pairs(context.about(pilot.projected), within_reach=True)
    pairs.scope = pilot.scope("the trained weights")
    return pairs


VARIANCE_SCALING = replace(OF_A_SCORE, design=design)
