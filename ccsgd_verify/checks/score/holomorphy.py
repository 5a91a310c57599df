"""Claim: Re g has the mean value property, as the real part of an entire function has.

A pass means that it held to rounding on every circle, as far as the noise reaches. A failure means that it does
not hold on one of them; whether the bias then matters is the identity check's question.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from ...analysis.circles import Defect, search_for_defect
from ...analysis.diagnosis import diagnose
from ...analysis.pilot import Pilot
from ...analysis.reach import Circles, circles_in_reach, reach_in_words
from ...analysis.score_at import ScoreAt
from ...analysis.search import at_unusual_rows, visited_thetas
from ...method.noise.base import Noise
from ...results import Verdict
from ...results.causes import NOT_HOLOMORPHIC, SEE_IDENTITY
from ..check import Check, CheckContext, Finding
from ..noises import every_family, full_noise
from .shared.counterexamples import (
    FURTHER_OFF,
    Fault,
    as_fault,
    defect_on_other_inputs,
    quick_defect,
    searched_scope,
    swept_suspects,
    unless_in_doubt,
)
from .shared.explanations import with_cause

UNITS = "of the score's size on a circle"
ROWS = 200  # at each θ


def design(context: CheckContext[Pilot]) -> Finding:
    noise, rng = full_noise(context), context.rng
    evidence, searches = {"noise": context.pilot.noise_in_words(noise)}, []
    for circles in _circles(context, noise):
        search = search_for_defect(*circles, rng)
        if (defect := search.defect) is not None:
            message = (
                f"On a circle about {defect.score_at.place()}, the mean of "
                f"{defect.score_at.score.component(defect.component)} is off by {defect.share:.2g} of its size."
            )
            figures = search.largest, search.threshold, 2 * search.threshold
            explain = partial(_explained, defect, context.pilot, noise)
            return Finding(Verdict.FAIL, message, "", *figures, UNITS, evidence, cause=NOT_HOLOMORPHIC, explain=explain)
        searches.append(search)

    threshold = max(search.threshold for search in searches)
    passed = Finding(
        Verdict.PASS,
        f"The mean value property holds on every circle, {reach_in_words(noise)}. "
        f"A defect of {2 * threshold:.0e} {UNITS} would have been detected.",
        estimate=max(search.largest for search in searches),
        tolerance=threshold,
        detectable=2 * threshold,
        units=UNITS,
        evidence=evidence,
        scope=searched_scope(context, noise),
    )
    if unresolved := sum(search.unresolved for search in searches):
        message = f"On {unresolved:,} circles the score overflows, or its mean does not settle."
        advice = "Check the units of the noise, and see whether the growth check passes."
        return replace(passed, verdict=Verdict.INCONCLUSIVE, message=message, advice=advice)

    def fault(score_at: ScoreAt) -> Fault | None:
        defect = quick_defect(score_at, noise, rng)
        return None if defect is None else as_fault(defect, noise, context.pilot)

    finding = unless_in_doubt(passed, context, fault)
    if finding.verdict is Verdict.PASS and (found := defect_on_other_inputs(context, noise)):
        kind, defect = found
        words, locations = as_fault(defect, noise, context.pilot)()
        message = f"No fault shows on standard normal z, but one does where z {kind}. {words}"
        advice = "Both kinds of z were invented. Give sample=, or use Problem.from_data, to judge your own rows."
        in_doubt = replace(passed, verdict=Verdict.INCONCLUSIVE, message=message, advice=advice)
        return replace(in_doubt, cause=FURTHER_OFF, locations=locations)
    return finding


def _circles(context: CheckContext[Pilot], noise: Noise) -> Iterator[Circles]:
    """Many circles about a few rows at each θ, and then the suspects among one circle about every row."""
    pilot, rng, effort = context.pilot, context.rng, context.effort
    thetas = visited_thetas(pilot, rng, effort.holomorphy_thetas)
    for theta in thetas:
        rows = at_unusual_rows(pilot, theta, rng, ROWS)
        yield circles_in_reach(rows, noise, rng, sweep=effort.holomorphy_rows)
    yield from (circles for _, circles in swept_suspects(context, thetas, noise))


def _explained(defect: Defect, pilot: Pilot, noise: Noise, failure: Finding) -> Finding:
    """The size of the bias at one row is left to the identity check, so that the two cannot disagree on it."""
    diagnosis = diagnose(defect, noise, pilot.stream("explanation"))
    detail = replace(failure, message="", evidence={**failure.evidence, "defect": failure.message})
    found = with_cause(detail, diagnosis, pilot, noise)
    seen = f"It shows at {defect.score_at.place()}."
    size = "" if found.shifts else SEE_IDENTITY
    return replace(found, message=f"{found.message} {seen}{size}")


HOLOMORPHY = Check(
    "holomorphy",
    "Re g has the mean value property of an entire function, as far as the noise reaches.",
    design,
    every_family,
)
