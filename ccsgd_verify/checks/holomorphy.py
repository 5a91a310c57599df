"""Claim: Re g has the mean value property, as the real part of an entire function has.

A pass means that it held to rounding on every circle, out to 8 standard deviations of the noise. A failure
means that it does not hold on one of them; whether the bias then matters is the identity's question.
"""

from dataclasses import replace

import numpy as np

from ..method.noise import Noise
from ..results import Verdict
from .check import Check, Finding, Setting
from .circles import REACH, Defect, circles_in_reach, survey
from .diagnosis import diagnose
from .noises import every_family, full_noise
from .probe import Probe
from .quadrature import describe, describe_harmless_noise, worst_bias
from .study import Study

UNITS = "of the score's size on a circle"


def design(setting: Setting[Study]) -> Finding:
    noise, rng = full_noise(setting), setting.rng
    surveys, circles = [], 0
    for probe in setting.study.searching_probes(rng, setting.effort.pick(4, 8, 24), rows=512):
        rows, offsets = circles_in_reach(probe, noise, rng, sweep=setting.effort.pick(64, 192, 192))
        surveys.append(survey(rows, offsets, rng))
        circles += len(rows)
        if (defect := surveys[-1].defect) is not None:
            message, advice = _explain(defect, probe.rows(slice(200)), noise, rng)
            threshold = surveys[-1].threshold
            evidence = {"noise": repr(noise)}
            return Finding(Verdict.FAIL, message, advice, defect.share, threshold, 2 * threshold, UNITS, evidence)

    threshold = max(found.threshold for found in surveys)
    finding = Finding(
        Verdict.PASS,
        f"The mean value property holds on all {circles:,} circles, out to {REACH:g} standard deviations. "
        f"A defect of {2 * threshold:.0e} {UNITS} would have been found.",
        estimate=max(found.largest for found in surveys),
        tolerance=threshold,
        detectable=2 * threshold,
        units=UNITS,
        evidence={"noise": repr(noise)},
    )
    if unresolved := sum(found.unresolved for found in surveys):
        return replace(
            finding,
            verdict=Verdict.INCONCLUSIVE,
            message=f"On {unresolved:,} of {circles:,} circles the score overflows, or its mean does not settle.",
            advice="Check the units of the noise, and see whether the growth check passes.",
        )
    return finding


def _explain(defect: Defect, probe: Probe, noise: Noise, rng: np.random.Generator) -> tuple[str, str]:
    cause = diagnose(defect, noise, rng)
    message = (
        f"The score is not entire: {cause.what}. On a circle about {defect.probe.place()}, the mean of "
        f"component {defect.component} is off by {defect.share:.2g} of its size."
    )
    if noise.tail_rate is None:
        message += f" {describe(worst_bias(probe, noise, rng))} {describe_harmless_noise(probe, noise, rng)}"
    return message, cause.advice


HOLOMORPHY = Check(
    "holomorphy",
    "Re g has the mean value property of an entire function, as far as the noise reaches.",
    design,
    every_family,
)
