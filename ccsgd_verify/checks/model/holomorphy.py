"""Claim: the loss has the mean value property in its input, at the starting and the trained weights."""

from dataclasses import replace

from ...analysis.model_pilot import ModelPilot
from ...analysis.reach import REACH, reach_in_words
from ...results import Verdict
from ...results.causes import GROWS_TOO_FAST
from ..check import CheckContext, Finding
from ..score.holomorphy import HOLOMORPHY as OF_A_SCORE
from .search import search_of

UNITS = "of the loss's size on a circle"
STEEP_ADVICE = (
    "A network of sines grows as the exponential of an exponential off the real axis, and faster with each layer. "
    "Use fewer layers or lower frequencies, and check the units of the noise."
)


def design(context: CheckContext[ModelPilot]) -> Finding:
    search, noise = search_of(context)
    if (fault := search.fault) is not None:
        finding = fault.finding(Verdict.FAIL, f"The model is not holomorphic at {fault.weights}.")
        return replace(finding, estimate=fault.defect.share, units=UNITS)
    if search.unresolved:
        message = f"On {search.unresolved:,} circles the loss overflows, or its mean does not settle."
        return Finding(Verdict.INCONCLUSIVE, message, STEEP_ADVICE, cause=GROWS_TOO_FAST)

    threshold = max(clear.threshold for clear in search.clear)
    reach = reach_in_words(noise) if search.reach == 1 else f"out to {search.reach * REACH:g} standard deviations"
    passed = Finding(
        Verdict.PASS,
        f"The mean value property holds on every circle, {reach}. "
        f"A defect of {2 * threshold:.0e} {UNITS} would have been detected.",
        estimate=max(clear.largest for clear in search.clear),
        tolerance=threshold,
        detectable=2 * threshold,
        units=UNITS,
        scope=search.scope,
    )
    return search.unless_in_doubt(passed)


HOLOMORPHY = replace(OF_A_SCORE, design=design)
