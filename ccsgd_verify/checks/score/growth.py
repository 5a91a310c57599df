"""Claim: the corrected score has finite variance at this noise.

A pass means three things. No pole is in reach. M(r)² times the noise's density falls away along the steepest
direction found, where M(r) is the largest |Re g| at distance r. And the clean score has finite variance over the
data. A trace may prove the first two. After a failure, averages of the corrected score settle slowly or never, and no
rate theorem applies.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ...pilot.clean_tails import heavy_tail
from ...pilot.far_tails import far_tail
from ...pilot.pilot import Pilot
from ...results import Chart, Series, Verdict
from ...results.causes import GROWS_TOO_FAST, NOT_HOLOMORPHIC
from ...validity.circles import Defect
from ...validity.envelope import LOWER_ORDER, Envelope, envelope
from ...validity.poles import find_pole
from ..check import Check, CheckContext, Finding
from ..conclusions import floats
from ..noises import every_family, full_noise
from ..setting import Setting
from .counterexamples.explanations import ORDERS, explained_bias, largest_noise, too_fast
from .counterexamples.further import unless_in_doubt
from .counterexamples.visited import defect_search, proved_scope, searched_scope, steepest_growth

UNITS = "of the growth at which the variance becomes infinite"
LARGER_THETA = 1.25  # an exponent that is proportional to θ rises by as much, and one that is fixed does not move
CHART_RADIUS = 16
HEAVY_TAILS = "heavy-tailed data"
RAREST = "the rarest draws of a long run, one in 65 million,"
STEEP_ADVICE = (
    "A network of sines grows as the exponential of an exponential off the real axis, and faster with each layer. "
    "Use fewer layers or lower frequencies, and check the units of the noise."
)


def design(context: CheckContext[Pilot]) -> Finding:
    pilot, noise = context.pilot, full_noise(context)
    setting = Setting.of(context, noise)
    defect = defect_search(setting).defect
    if defect is not None and (message := _near_a_pole(defect)):
        explain = partial(explained_bias, setting)
        return Finding(Verdict.FAIL, message, evidence=setting.evidence, cause=NOT_HOLOMORPHIC, explain=explain)

    worst = steepest_growth(setting)
    unsettled = Finding(
        Verdict.INCONCLUSIVE,
        f"The score overflows before the noise's density catches up with it, at {worst.score_at.where}.",
        "If the variance is finite, it is astronomically large. Check the units of the noise.",
        estimate=2 * worst.growth_ratio,
        tolerance=1.0,
        detectable=1.0,
        units=UNITS,
        evidence=setting.evidence,
        charts=(_chart(worst),),
        scope=searched_scope(setting, further_out=not pilot.is_network),
    )
    if worst.diverges(2):
        return too_fast(worst, noise, unsettled)
    if worst.is_unbearable and not worst.converges(2):
        message = f"At {worst.score_at.where} the variance does not settle: {RAREST} carry too much of it."
        return replace(unsettled, message=message, advice=STEEP_ADVICE, cause=GROWS_TOO_FAST)
    if not worst.converges(2):
        return unsettled
    if tail := heavy_tails(setting, worst):
        advice = (
            "The theorems assume that Z has light tails, and without a finite variance SGD is erratic. Transform or "
            "cap the heavy-tailed column, or verify your own rows with Problem.from_data."
        )
        return replace(unsettled, message=tail, advice=advice, cause=HEAVY_TAILS)

    passed = _finite(unsettled, worst, setting)
    if worst.is_proved:
        return replace(passed, estimate=0.0, scope=proved_scope(setting), proved=defect is None)
    if pilot.is_network:  # larger weights outgrow any noise
        return passed
    return unless_in_doubt(passed, setting, lambda defect, _: _near_a_pole(defect), moment=2)


def heavy_tails(setting: Setting, steepest: Envelope) -> str | None:
    """For a sample only: a data set has every moment, and invented rows say nothing of the user's."""
    pilot = setting.pilot
    if pilot.data is not None or pilot.invented:
        return None
    rng = pilot.stream("tails")
    why = heavy_tail(pilot, rng, grows_exponentially=steepest.order == 1)
    why = why or far_tail(pilot, setting.noise, rng, is_polynomial=not steepest.order)
    return why and f"The variance is finite on each row, but may be infinite over the sample: {why}."


def _near_a_pole(defect: Defect) -> str:
    if find_pole(defect) is None:
        return ""
    return f"The variance is infinite at {defect.score_at.where}, since the rare draws near a pole are unbounded."


def _finite(finding: Finding, worst: Envelope, setting: Setting) -> Finding:
    pilot, noise, order = setting.pilot, setting.noise, worst.order
    words = ORDERS[order] if order < len(ORDERS) else f"of order {order}"
    sentences = [f"The variance is finite: the {pilot.score.noun}'s growth is {words}."]
    evidence = {**finding.evidence, "order": words}
    if worst.is_unbearable and not worst.is_proved:
        sentences = [f"The variance settles: {RAREST} carry little of it. Rarer ones would, since growth is {words}."]
    elif order and np.isfinite(worst.growth_ratio):
        at_larger_theta = pilot.at(LARGER_THETA * worst.score_at.theta, worst.score_at)
        further = envelope(at_larger_theta, noise, worst.direction)
        rises = np.isnan(further.growth_ratio) or further.exponent > LARGER_THETA**0.5 * worst.exponent
        evidence |= {"exponent a": worst.exponent, "depends on θ": "yes" if rises else "no"}
        if order == 1:
            sentences.append(f"Its exponent is a = {worst.exponent:.2g}.")
        if worst.growth_ratio > LOWER_ORDER and not worst.is_proved:
            sentences.append(largest_noise(worst, noise))
        if rises:
            sentences.append("The growth increases with θ, so project θ onto a ball (the radius option of ccsgd).")
    return replace(finding, verdict=Verdict.PASS, message=" ".join(sentences), advice="", evidence=evidence)


def _chart(worst: Envelope) -> Chart:
    shown = worst.radii <= CHART_RADIUS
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
