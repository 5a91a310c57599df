"""Claim: Re g has the mean value property, as the real part of an entire function has.

A pass means that it held to rounding on every circle, as far as the noise reaches. A failure means that it does
not hold on one of them; whether the bias then matters is the identity check's question.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..._util.text import vector
from ...analysis.bias import describe, describe_harmless_noise, worst_bias
from ...analysis.circles import Defect, search_for_defect
from ...analysis.decorrelation import decorrelated
from ...analysis.diagnosis import diagnose
from ...analysis.pilot import Pilot
from ...analysis.reach import Circles, circles_in_reach, reach_in_words
from ...analysis.score_at import ScoreAt
from ...analysis.search import at_unusual_rows, visited_thetas
from ...method.noise.base import Noise
from ...results import Verdict
from ..check import Check, CheckContext, Finding
from ..noises import every_family, full_noise
from .shared.counterexamples import (
    defect_on_other_inputs,
    quick_defect,
    searched_scope,
    swept_suspects,
    unless_in_doubt,
)

UNITS = "of the score's size on a circle"
ROWS = 200  # at each θ


def design(context: CheckContext[Pilot]) -> Finding:
    noise, rng = full_noise(context), context.rng
    evidence, searches = {"noise": repr(noise)}, []
    for rows, circles in _circles(context, noise):
        search = search_for_defect(*circles, rng)
        if search.defect is not None:
            message, advice = _explain(search.defect, _with_separate_components(context.pilot, rows), noise, rng)
            figures = search.largest, search.threshold, 2 * search.threshold
            return Finding(Verdict.FAIL, message, advice, *figures, UNITS, evidence)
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

    def fault(score_at: ScoreAt) -> str | None:
        defect = quick_defect(score_at, noise, rng)
        return None if defect is None else _in_brief(defect, noise, rng)

    finding = unless_in_doubt(passed, context, fault)
    if finding.verdict is Verdict.PASS and (found := defect_on_other_inputs(context, noise)):
        kind, defect = found
        message = f"No fault shows on standard normal z, but one does where z {kind}. {_in_brief(defect, noise, rng)}"
        advice = "Both kinds of z were invented. Give sample=, or use Problem.from_data, to judge your own rows."
        return replace(passed, verdict=Verdict.INCONCLUSIVE, message=message, advice=advice)
    return finding


def _in_brief(defect: Defect, noise: Noise, rng: np.random.Generator) -> str:
    return f"At {defect.score_at.place()} the score is not entire: {diagnose(defect, noise, rng).what}."


def _circles(context: CheckContext[Pilot], noise: Noise) -> Iterator[tuple[ScoreAt, Circles]]:
    """Many circles about a few rows at each θ, and then the suspects among one circle about every row."""
    pilot, rng, effort = context.pilot, context.rng, context.effort
    thetas = visited_thetas(pilot, rng, effort.holomorphy_thetas)
    for theta in thetas:
        rows = at_unusual_rows(pilot, theta, rng, ROWS)
        yield rows, circles_in_reach(rows, noise, rng, sweep=effort.holomorphy_rows)
    yield from swept_suspects(context, thetas, noise)


def _with_separate_components(pilot: Pilot, rows: ScoreAt) -> ScoreAt:
    """As the identity check has them, so that the two give the same size of bias."""
    separated = decorrelated(pilot)
    if separated is pilot:
        return rows
    return ScoreAt.of(separated.score, rows.theta, rows.z, rows.y, separated.precision, rows.positions)


def _explain(defect: Defect, rows: ScoreAt, noise: Noise, rng: np.random.Generator) -> tuple[str, str]:
    cause = diagnose(defect, noise, rng)
    message = (
        f"The score is not entire: {cause.what}. On a circle about {defect.score_at.place()}, the mean of "
        f"component {defect.component} is off by {defect.share:.2g} of its size."
    )
    if noise.is_gaussian:
        bias = describe(worst_bias(rows, noise, rng), f" at θ = {vector(rows.theta)}")
        message += f" {bias} {describe_harmless_noise(rows, noise, rng)}"
    return message, cause.advice


HOLOMORPHY = Check(
    "holomorphy",
    "Re g has the mean value property of an entire function, as far as the noise reaches.",
    design,
    every_family,
)
