"""Claim: Re g has the mean value property, as the real part of an entire function has.

A pass means that a trace of its operations proves it so, or that the property held to rounding on every circle, as far
as the noise reaches. A failure means that it does not hold on one of them; whether the bias then matters is the
identity check's question.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ...method.noise.base import Noise
from ...pilot.pilot import Pilot
from ...results import Verdict
from ...results.causes import NOT_HOLOMORPHIC, SEE_IDENTITY
from ...validity.circles import Defect
from ...validity.trace.dependence import Trace
from ..check import Check, CheckContext, Finding
from ..noises import every_family, full_noise
from .counterexamples.explanations import explained_bias
from .counterexamples.further import FurtherSearch
from .counterexamples.visited import defect_search, proved_scope, searched_scope

UNITS = "of the score's size on a circle"


def design(context: CheckContext[Pilot]) -> Finding:
    noise = full_noise(context)
    pilot, search = context.pilot, defect_search(context, noise)
    evidence, threshold = {"noise": pilot.noise_in_words(noise)}, search.threshold
    if (defect := search.defect) is not None:
        message = (
            f"On a circle about {defect.score_at.where}, the mean of "
            f"{defect.score_at.score.component(defect.component)} is off by {defect.share:.2g} of its size."
        )
        figures, explain = (search.largest, threshold, 2 * threshold), partial(_explained, defect, context, noise)
        return Finding(Verdict.FAIL, message, "", *figures, UNITS, evidence, cause=NOT_HOLOMORPHIC, explain=explain)

    passed = Finding(
        Verdict.PASS,
        f"The mean value property holds on every circle, {noise.reach_in_words.format(noise.reach)}. "
        f"A defect of {2 * threshold:.0e} {UNITS} would have been detected.{_not_met(pilot.trace)}",
        estimate=search.largest,
        tolerance=threshold,
        detectable=2 * threshold,
        units=UNITS,
        evidence=evidence,
        scope=searched_scope(context, noise),
    )
    if pilot.trace.is_entire:
        message = f"Every operation of the {pilot.score.noun} on a noisy number is entire, and some circles agree."
        return replace(passed, message=message, scope=proved_scope(pilot, noise), proved=True)
    if search.unresolved:
        message = f"On {search.unresolved:,} circles the score overflows, or its mean does not settle."
        advice = "Check the units of the noise, and see whether the growth check passes."
        return replace(passed, verdict=Verdict.INCONCLUSIVE, message=message, advice=advice)
    further = FurtherSearch(context, noise, lambda defect, _: f"That is at {defect.score_at.where}.")
    return further.unless_in_doubt(passed)


def _not_met(trace: Trace) -> str:
    """A step that is not entire limits a pass to what was searched."""
    first = trace.suspects[0] if trace.suspects else None
    return f" The search was needed because of {first.place if first.location else first.name}." if first else ""


def _explained(defect: Defect, context: CheckContext[Pilot], noise: Noise, failure: Finding) -> Finding:
    """The size of the bias at one row is left to the identity check, so that the two cannot disagree on it."""
    detail = replace(failure, message="", evidence={**failure.evidence, "defect": failure.message})
    pilot, found = context.pilot, explained_bias(detail, context, noise)
    is_trained = pilot.score.is_model and np.array_equal(defect.score_at.theta, pilot.centres[-1].theta)
    seen = f"It shows at {'the trained weights, ' * is_trained}{defect.score_at.where}."
    size = "" if found.shifts else SEE_IDENTITY
    return replace(found, message=f"{found.message} {seen}{size}")


HOLOMORPHY = Check(
    "holomorphy",
    "Re g has the mean value property of an entire function, as far as the noise reaches.",
    design,
    every_family,
)
