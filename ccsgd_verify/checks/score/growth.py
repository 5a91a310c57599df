"""Claim: the corrected score has finite variance at this noise.

A pass means that M(r)² times the noise's density falls away along every direction tried, where M(r) is the
largest |Re g| at distance r, and that no pole is in reach. After a failure, averages of the corrected score
settle slowly or never, and no rate theorem applies.
"""

from dataclasses import replace

import numpy as np

from ...analysis.circles import circles_in_reach, search_for_defect
from ...analysis.diagnosis import POLE_ADVICE, pole_distance
from ...analysis.envelope import Envelope, envelope, steepest_envelope
from ...analysis.pilot import Pilot
from ...analysis.score_at import ScoreAt
from ...method.noise.base import Noise
from ...results import Chart, Series, Verdict
from ..check import Check, CheckContext, Finding
from ..conclusions import floats
from ..noises import every_family, full_noise

UNITS = "of the growth at which the variance becomes infinite"
ORDERS = ("polynomial", "exponential", "Gaussian")


def design(context: CheckContext[Pilot]) -> Finding:
    noise, rng = full_noise(context), context.rng
    near_centres = context.pilot.near_centres(rng, context.effort.growth_thetas, rows=64)
    worst = max(
        (steepest_envelope(score_at, noise, rng) for score_at in near_centres), key=lambda found: found.severity
    )
    finding = Finding(
        Verdict.INCONCLUSIVE,
        f"The score overflows before the noise's density catches up with it, at {worst.score_at.place()}.",
        "If the variance is finite, it is astronomically large. Check the units of the noise.",
        estimate=2 * worst.load,
        tolerance=1.0,
        detectable=1.0,
        units=UNITS,
        evidence={"noise": repr(noise)},
        charts=(_chart(worst),),
    )
    if pole := next(filter(None, (_pole(score_at, noise, rng) for score_at in near_centres)), None):
        return Finding(Verdict.FAIL, pole, POLE_ADVICE, evidence=finding.evidence)
    if worst.diverges(2):
        advice = "Use a score that grows at most exponentially in z, or keep the noise under that limit."
        return replace(finding, verdict=Verdict.FAIL, message=_too_fast(worst, noise), advice=advice)
    if worst.converges(2):
        return _finite(finding, worst, noise)
    return finding


def _pole(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> str | None:
    defect = search_for_defect(*circles_in_reach(score_at, noise, rng, sweep=32), rng).defect
    if defect is None or (distance := pole_distance(defect, noise)) is None:
        return None
    return (
        f"The variance is infinite: the score has a pole {distance:.2g} standard deviations of the noise from "
        f"{defect.score_at.place()}, and the rare draws that land near it are unbounded."
    )


def _too_fast(worst: Envelope, noise: Noise) -> str:
    what = "The variance is infinite" + (", and the mean does not exist" if worst.diverges(1) else "")
    return f"{what}: at {worst.score_at.place()} the score grows faster than the noise's density falls. " + _limit(
        worst, noise
    )


def _limit(worst: Envelope, noise: Noise) -> str:
    # The load grows as the variance of a Gaussian noise, and as the sd of one with exponential tails.
    gaussian = noise.is_gaussian
    if worst.order > (2 if gaussian else 1):
        return "It grows so fast that no noise is small enough in the limit."
    scale = (2 * worst.load) ** (-0.5 if gaussian else -1)
    largest_sd = scale * np.sqrt(np.diag(noise.cov).max())
    return f"The variance is finite up to {scale:.3g} times this noise (largest sd {largest_sd:.3g})."


def _finite(finding: Finding, worst: Envelope, noise: Noise) -> Finding:
    order = ORDERS[worst.order] if worst.order < len(ORDERS) else f"of order {worst.order}"
    message = f"The variance is finite: the score's growth is {order}."
    evidence = {**finding.evidence, "order": order}
    if worst.order:
        one_row = worst.score_at
        further = ScoreAt.of(one_row.score, 1.25 * one_row.theta, one_row.z, one_row.y)
        # An exponent proportional to θ rises by a quarter; one that is fixed does not move.
        with_theta = not envelope(further, noise, worst.direction).exponent < 1.1 * worst.exponent
        evidence |= {"exponent a": worst.exponent, "depends on θ": "yes" if with_theta else "no"}
        if worst.order == 1:
            message += f" Its exponent is a = {worst.exponent:.2g}."
        if 2 * worst.load > 0.02 and (worst.order > 1 or not noise.is_gaussian):
            message += f" {_limit(worst, noise)}"
        if with_theta:
            message += " The growth increases with θ, so project θ onto a ball (the radius option of ccsgd)."
    return replace(finding, verdict=Verdict.PASS, message=message, advice="", evidence=evidence)


def _chart(worst: Envelope) -> Chart:
    shown = worst.radii <= 16
    radii, rise = floats(worst.radii[shown]), (worst.log_peak - worst.log_peak[0])[shown]
    return Chart(
        "Growth against the noise's decay",
        "distance from z (standard deviations of the noise)",
        "natural logarithm",
        (
            Series("growth of the squared score", "measured", radii, floats(2 * rise)),
            Series("decay of the density", "theory", radii, floats(-worst.log_density[shown])),
        ),
    )


GROWTH = Check("growth", "The corrected score has finite variance at this noise.", design, every_family)
