"""Claim: the corrected loss has a variance that settles, over the draws that a run can meet."""

from dataclasses import replace

import numpy as np

from ...analysis.diagnosis import find_pole, pole_distance
from ...analysis.growth_in_reach import DEPTHS, LEAST_FALL, RAREST, GrowthInReach
from ...analysis.model_pilot import ModelPilot
from ...results import Chart, Series, Verdict
from ...results.causes import GROWS_TOO_FAST
from ..check import Check, CheckContext, Finding
from ..conclusions import floats
from .holomorphy import STEEP_ADVICE
from .search import search_of


def design(context: CheckContext[ModelPilot]) -> Finding:
    search, noise = search_of(context)
    if (fault := search.fault) is not None and (pole := find_pole(fault.defect)) is not None:
        distance = pole_distance(fault.defect, pole, noise)
        return fault.finding(
            Verdict.FAIL,
            f"The variance is infinite: at {fault.weights} the loss has a pole {distance:.2g} standard deviations of "
            "the noise from a row, and the rare draws that land near it are unbounded.",
        )
    weights, growth = context.pilot.steepest_growth
    scope = context.pilot.scope("the starting and the trained weights")
    finding = Finding(
        Verdict.PASS,
        f"The variance settles: the share of it that a draw carries is falling well before {RAREST}.",
        estimate=float(np.exp(-max(growth.fall, 0))),
        tolerance=float(np.exp(-LEAST_FALL)),
        units="of the peak share of the variance, at the rarest draws",
        charts=(_chart(growth),),
        scope=scope,
    )
    if growth.settles:
        return search.unless_in_doubt(finding)
    verdict = Verdict.FAIL if growth.runs_away else Verdict.INCONCLUSIVE
    trend = "rises ever faster" if growth.runs_away else "has not fallen away"
    message = (
        f"At {weights} the variance does not settle: the share of it that a draw carries {trend} by {RAREST}. "
        "A long run will meet a gradient that outweighs all the others."
    )
    if fault is not None:
        return fault.finding(verdict, message, finding)
    return replace(finding, verdict=verdict, message=message, advice=STEEP_ADVICE, cause=GROWS_TOO_FAST)


def _chart(growth: GrowthInReach) -> Chart:
    finite = np.isfinite(growth.log_peak)
    rarity, shares = np.exp(DEPTHS[finite]), growth.log_share[finite]
    relative = np.exp(shares - shares.max(initial=-np.inf))
    series = Series("the steepest row", "measured", floats(rarity), floats(relative))
    return Chart(
        "Which draws carry the variance",
        "rarity of the draw (one in so many)",
        "share of the variance, relative to its peak",
        (series,),
        log_x=True,
        log_y=True,
    )


GROWTH = Check("growth", "The corrected loss has a variance that settles, as far as the noise reaches.", design)
