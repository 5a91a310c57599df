"""Claim: Re g has the mean value property, as the real part of an entire function has.

A pass means that it held to rounding on every circle, out to 8 standard deviations of the noise. A failure
means that it does not hold on one of them; whether the bias then matters is the identity's question.
"""

from dataclasses import replace

import numpy as np

from ...analysis.bias import describe, describe_harmless_noise, worst_bias
from ...analysis.circles import REACH, Defect, circles_in_reach, search_for_defect
from ...analysis.diagnosis import diagnose
from ...analysis.pilot import Pilot
from ...analysis.score_at import ScoreAt
from ...method.noise.base import Noise
from ...results import Verdict
from ..check import Check, CheckContext, Finding
from ..noises import every_family, full_noise

UNITS = "of the score's size on a circle"


def design(context: CheckContext[Pilot]) -> Finding:
    noise, rng = full_noise(context), context.rng
    searches, circles = [], 0
    for score_at in context.pilot.at_unusual_rows(rng, context.effort.holomorphy_thetas, rows=512):
        rows, offsets = circles_in_reach(score_at, noise, rng, sweep=context.effort.holomorphy_rows)
        searches.append(search_for_defect(rows, offsets, rng))
        circles += len(rows)
        if (defect := searches[-1].defect) is not None:
            message, advice = _explain(defect, score_at.rows(slice(200)), noise, rng)
            threshold = searches[-1].threshold
            evidence = {"noise": repr(noise)}
            return Finding(Verdict.FAIL, message, advice, defect.share, threshold, 2 * threshold, UNITS, evidence)

    threshold = max(found.threshold for found in searches)
    finding = Finding(
        Verdict.PASS,
        f"The mean value property holds on all {circles:,} circles, out to {REACH:g} standard deviations. "
        f"A defect of {2 * threshold:.0e} {UNITS} would have been found.",
        estimate=max(found.largest for found in searches),
        tolerance=threshold,
        detectable=2 * threshold,
        units=UNITS,
        evidence={"noise": repr(noise)},
    )
    if unresolved := sum(found.unresolved for found in searches):
        return replace(
            finding,
            verdict=Verdict.INCONCLUSIVE,
            message=f"On {unresolved:,} of {circles:,} circles the score overflows, or its mean does not settle.",
            advice="Check the units of the noise, and see whether the growth check passes.",
        )
    return finding


def _explain(defect: Defect, score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> tuple[str, str]:
    cause = diagnose(defect, noise, rng)
    message = (
        f"The score is not entire: {cause.what}. On a circle about {defect.score_at.place()}, the mean of "
        f"component {defect.component} is off by {defect.share:.2g} of its size."
    )
    if noise.is_gaussian:
        message += f" {describe(worst_bias(score_at, noise, rng))} {describe_harmless_noise(score_at, noise, rng)}"
    return message, cause.advice


HOLOMORPHY = Check(
    "holomorphy",
    "Re g has the mean value property of an entire function, as far as the noise reaches.",
    design,
    every_family,
)
