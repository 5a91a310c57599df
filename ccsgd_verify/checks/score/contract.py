"""Claim: the score can be called as CCSGD calls it, and is the gradient of its loss.

A pass admits the score to the other checks, and says nothing of the method. A failure names the rule that
was broken, and the other checks are skipped. The rules themselves are applied by the pilot study.
"""

from dataclasses import replace

import numpy as np

from ..._util.arrays import Array
from ...calling.form import adapt
from ...calling.locating.rules import returns_at
from ...method.adapter import Score, ScoreError, ScoreFunction
from ...pilot.loss_gradient import GradientGap, gradient_gap
from ...pilot.pilot import Pilot
from ...results import Verdict
from ...validity.budget import SAMPLE_ROWS
from ..check import Check, CheckContext, Finding

UNITS = "of the score's size"
SLOW = "This score takes one row at a time; written for a batch, it would be verified some 20 times faster."
EXPLAINS = 0.02  # a constant factor is named if it leaves less than this share of the score unexplained


def design(context: CheckContext[Pilot]) -> Finding:
    pilot = context.pilot
    message = "The score keeps every rule."
    if pilot.invented:
        rows = pilot.invented[0]
        response = "" if rows.response is None else f" and y is {rows.response}"
        message += f" No sample was given, so z is {rows.inputs}{response}."
    finding = Finding(
        Verdict.PASS,
        message,
        SLOW if pilot.score.is_slow else "",
        detectable=pilot.rounding,
        units=UNITS,
        evidence={"written for": pilot.score.form.value},
        scope=pilot.scope(pilot.centres_in_words, pilot.noise, searched_rows=SAMPLE_ROWS),
    )
    if (loss := pilot.problem.loss) is None:
        return replace(finding, message=f"{message} Without loss=, nothing shows that it is the right gradient.")
    return _against_loss(finding, context, loss)


def _against_loss(finding: Finding, context: CheckContext[Pilot], function: ScoreFunction) -> Finding:
    pilot = context.pilot
    try:
        loss = adapt(function, pilot.centres[0].theta, pilot.rows.z, pilot.rows.y, width=1, is_loss=True)
    except ScoreError as error:
        advice = "A loss takes the score's arguments and returns one number per observation."
        return Finding(Verdict.FAIL, error.message, advice, locations=error.locations)

    # A loss may be written for one kind of response alone, such as −1 or 1. Agreement on any invented kind will do.
    by_kind = [replace(pilot, invented=(kind,)) for kind in pilot.invented] or [pilot]
    mismatches = []
    for candidate in by_kind:
        gap = _largest_gap(candidate, loss, context)
        if not gap.matters:
            break
        mismatches.append(gap)
    else:
        gap = min(mismatches, key=lambda gap: np.isinf(gap.size))  # the first kind on which the loss is finite
    finding = replace(finding, estimate=gap.size, tolerance=gap.tolerance, detectable=2 * gap.tolerance)
    if not gap.matters:
        where = f", if y is {candidate.invented[0].response}" if len(by_kind) > 1 else ""
        return replace(
            finding, message=f"{finding.message} It is the gradient of the loss, to {gap.tolerance:.0e}{where}."
        )
    # The values themselves would give the row away.
    rows, entry = gap.score_at, (gap.row, gap.component)
    share = abs(rows.clean[entry] - gap.gradient[entry]) / max(abs(rows.clean[entry]), abs(gap.gradient[entry]))
    breach = ScoreError(
        f"The score is not the gradient of the loss: at {rows[gap.row :].where}, the two differ by {share:.2g} of "
        f"their size in {pilot.problem.parameter_names[gap.component]}.",
        _mismatch(rows.clean, gap.gradient),
    ).arising_at(returns_at(lambda: pilot.rows[:2].scores(pilot.score, rows.theta)))
    return replace(
        finding, verdict=Verdict.FAIL, message=breach.message, advice=breach.advice, locations=breach.locations
    )


def _largest_gap(pilot: Pilot, loss: Score, context: CheckContext[Pilot]) -> GradientGap:
    rng, rows = context.rng, context.effort.swept_rows
    gaps = (
        gradient_gap(loss, pilot.at(centre.near(rng), pilot.every_row(rng, rows)), centre.units, rng)
        for centre in pilot.centres
    )
    return max(gaps, key=lambda gap: gap.size / gap.tolerance)


def _mismatch(score: Array, gradient: Array) -> str:
    factor = np.vdot(gradient, score) / np.vdot(gradient, gradient)
    if not np.linalg.norm(score - factor * gradient) < EXPLAINS * np.linalg.norm(score):
        return "Derive that component again: look for a missing term or weight, or a factor from the chain rule."
    if abs(factor + 1) < EXPLAINS:
        return (
            "The sign is reversed: this is the gradient of the log-likelihood, not of the loss. "
            "Negate it for ccsgd; fit takes either."
        )
    return f"The score is {factor:.4g} times the gradient: look for a constant factor."


CONTRACT = Check(
    "contract",
    "The score takes complex z, is finite and real on real z, is deterministic, keeps rows apart, leaves θ "
    "alone, and is the gradient of the loss if one is given.",
    design,
    prerequisite=True,
)
