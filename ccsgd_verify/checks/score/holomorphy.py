"""Claim: Re g has the mean value property, as the real part of an entire function has.

A pass means that a trace of its operations proves it so, or that the property held to rounding on every circle, as far
as the noise reaches. A failure means that it does not hold on one of them; whether the bias then matters is the
identity check's question.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ...pilot.pilot import Pilot
from ...results import Verdict
from ...results.causes import NOT_HOLOMORPHIC, SEE_IDENTITY
from ...validity.circles import Defect
from ...validity.poles import find_pole, pole_distance
from ..check import Check, CheckContext, Finding
from ..noises import every_family, full_noise
from ..setting import Setting
from .counterexamples.explanations import explained_bias
from .counterexamples.further import unless_in_doubt
from .counterexamples.visited import defect_search, proved_scope, searched_scope

UNITS = "of the score's size on a circle"


def design(context: CheckContext[Pilot]) -> Finding:
    pilot, noise = context.pilot, full_noise(context)
    setting = Setting.of(context, noise)
    search = defect_search(setting)
    figures = Finding(
        Verdict.INCONCLUSIVE,
        f"On {search.unresolved:,} circles the score overflows, or its mean does not settle.",
        estimate=search.largest,
        tolerance=search.threshold,
        detectable=2 * search.threshold,
        units=UNITS,
        evidence=setting.evidence,
    )
    if (defect := search.defect) is not None:
        message = (
            f"On a circle about {defect.score_at.where}, the mean of "
            f"{pilot.score.component(defect.component)} is off by {defect.share:.2g} of its size."
        )
        explain = partial(_explained, setting, defect)
        return replace(figures, verdict=Verdict.FAIL, message=message, cause=NOT_HOLOMORPHIC, explain=explain)
    if search.unresolved:
        return replace(figures, advice="Check the units of the noise, and see whether the growth check passes.")
    if pilot.trace.is_entire:
        message = f"Every operation of the {pilot.score.noun} on a noisy number is entire, and some circles agree."
        return replace(figures, verdict=Verdict.PASS, message=message, scope=proved_scope(setting), proved=True)

    suspect = pilot.trace.suspects[0]
    message = (
        f"The mean value property holds on every circle, {noise.reach_in_words.format(noise.reach)}. "
        f"A defect of {figures.detectable:.0e} {UNITS} would have been detected. "
        f"The search was needed because of {suspect.place if suspect.location else suspect.name}."
    )
    passed = replace(figures, verdict=Verdict.PASS, message=message, scope=searched_scope(setting))
    return unless_in_doubt(passed, setting, lambda defect, _: f"That is at {defect.score_at.where}.")


def _explained(setting: Setting, defect: Defect, failure: Finding) -> Finding:
    """The size of the bias at one row is left to the identity check, so that the two cannot disagree on it."""
    pilot = setting.pilot
    is_trained = pilot.score.is_model and np.array_equal(defect.score_at.theta, pilot.centre.theta)
    seen = f"It shows at {'the trained weights, ' * is_trained}{defect.score_at.where}."
    if not pilot.score.is_model and (pole := find_pole(defect)) is not None:
        seen += f" There the pole is {pole_distance(defect, pole, setting.noise)}."
    detail = replace(failure, message=seen, evidence={**failure.evidence, "defect": failure.message})
    found = explained_bias(setting, detail)
    return found if found.shifts else replace(found, message=found.message + SEE_IDENTITY)


HOLOMORPHY = Check(
    "holomorphy",
    "Re g has the mean value property of an entire function, as far as the noise reaches.",
    design,
    every_family,
)
