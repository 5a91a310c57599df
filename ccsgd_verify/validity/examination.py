"""Refuses a function that the correction leaves biased, for every entry point that goes on to use it.

``verify`` asks the same questions in its checks, with a larger budget, and reports the answers.
"""

from collections.abc import Callable

import numpy as np

from .._util.arrays import Array, ratio
from .._util.quiet import quietly
from .._util.streams import named_stream
from ..method.adapter import Score, ScoreError
from ..method.noise.base import Noise
from ..results.causes import GROWS_TOO_FAST, NOT_HOLOMORPHIC
from .bias import cost_of_bias, rough_biases
from .circles import Defect, defect_everywhere, search_for_defect, suspect_circles
from .diagnosis import diagnose, grows_too_fast_at
from .flaws import Diagnosis
from .reach import circles_in_reach
from .rows import NoisyRows
from .score_at import ScoreAt
from .steepest_growth import steepest_envelope
from .trace.dependence import Trace

CLOSE_ROWS = 32  # that get several circles each
# Shares of the reach: poles need wide circles, and growth can hide a kink on those.
RADII = np.array([0.05, 0.2, 0.5, 1])
MOST_SUSPECTS = 8
ROWS_PER_PARAMETER = 8  # with fewer, the correlations between components are mostly noise
RIDGE = 1e-12  # keeps the correlations of collinear components invertible

# From a score on some rows, to one whose components are each row's effects on the estimates.
Effects = Callable[[ScoreAt], Score]


def examine(
    score: Score,
    theta: Array,
    rows: NoisyRows,
    trace: Trace,
    study_rows: int,
    where: str,
    effects: Effects | None = None,
    *,
    sharp: bool = False,
) -> float | None:
    """Raises ``ScoreError`` unless the correction holds at θ, or leaves a bias that is shown not to matter.

    Parameters
    ----------
    rows, trace
        Every one of the rows is looked at, unless the trace proves that there is no need.
    study_rows
        The size of the study whose standard errors a bias is held to.
    where
        Says in a refusal which θ this is.
    effects
        By default, ``effects_without_a_jacobian``.
    sharp
        Whether the bound is to be reported, and not only acted on.

    Returns
    -------
    float or None
        The most standard errors by which the bias may move an estimate, or None if no defect is within reach.
    """
    if trace.settles(rows.noise) or not rows.noise.largest_sd.any():
        return None
    rng, noun = named_stream("examination"), score.noun
    with quietly():
        score_at, noise = rows.stand_ins(score, theta, rng)
        if len(score_at) and (steepest := steepest_envelope(score_at, noise, rng)).diverges(1):
            raise ScoreError(
                f"At this noise the corrected {noun} has no mean, {where}. It grows faster off the real axis than the "
                "noise's density falls, as a kernel does that is narrower than the noise, or a network of sines once "
                "its weights are large.",
                f"Use a {noun} that varies more slowly with z.",
                cause=GROWS_TOO_FAST,
            ).arising_at(grows_too_fast_at(steepest, noise))
        if trace.is_entire:
            return None
        if not len(score_at):
            raise _no_evidence(noun, where)

        def refused(finding: str, defect: Defect, row: ScoreAt) -> ScoreError:
            seen = f" It shows on the row at position {rows.positions[np.asarray(row.positions)[0]]}."
            finding = f"The {noun}'s bias at this noise matters, {where}: {finding}."
            return refusal(finding + seen, diagnose(defect, noise, trace, rng))

        everywhere = defect_everywhere(score_at, noise.draw_offsets(rng, (len(score_at),)), rng)
        if (defect := everywhere or _some_defect(score_at, noise, rng, where)) is None:
            return None
        if everywhere or (trace.may_conjugate and not diagnose(defect, noise, trace, rng).is_approximate):
            raise refused(f"the {noun} drops the imaginary part of z or conjugates it", defect, defect.score_at)

        fair = score_at.rows(np.asarray(score_at.positions) < rows.fair.stop)
        judged = fair.of_score((effects or effects_without_a_jacobian)(fair), fair.precision)
        rough = rough_biases(judged, noise, judged.size, rng)
        cost = cost_of_bias(judged, noise, study_rows, rough, rng, sharp=sharp)
        if cost.is_tolerable.all():
            return float(np.max(cost.size + cost.margin))
        raise refused(f"{cost.in_words} of a fit to {study_rows:,} rows", defect, fair.rows([np.argmax(rough)]))


def refusal(opening: str, diagnosis: Diagnosis) -> ScoreError:
    return ScoreError(f"{opening} {diagnosis.sentence}".strip(), diagnosis.advice, diagnosis.locations, NOT_HOLOMORPHIC)


def effects_without_a_jacobian(score_at: ScoreAt) -> Score:
    """The components of a score, each one's own part, and their sum along θ.

    For a likelihood's score the Jacobian is the covariance, so a component's own part, which the others do not
    explain, is a row's effect on that parameter. With a column far from zero, such as a year, the whole component is
    almost a multiple of the intercept's, and hides a bias in the slope. Among many parameters, error attenuates all
    slopes at once, which is small in each and adds up along θ.
    """
    values, p = score_at.clean, score_at.score.n_params
    directions = [score_at.theta[:, None]] if p == len(score_at.theta) > 1 else []
    if 1 < p <= len(values) / ROWS_PER_PARAMETER:
        sd = values.std(axis=0)
        standardised = ratio(values - values.mean(axis=0), sd)
        correlations = standardised.T @ standardised / len(values)
        directions.append(ratio(np.linalg.inv(correlations + RIDGE * np.eye(p)), sd[:, None]))
    if not directions:
        return score_at.score
    further = np.hstack(directions)
    return score_at.score.mapped(lambda values: np.hstack([values, values @ further]), p + further.shape[1])


def _some_defect(score_at: ScoreAt, noise: Noise, rng: np.random.Generator, where: str) -> Defect | None:
    """From several circles about a few rows, and then two about every row. A circle that overflows shows nothing."""
    close = score_at.with_unusual(CLOSE_ROWS)
    centres, offsets = circles_in_reach(close, noise, rng, CLOSE_ROWS, RADII, most_columns=CLOSE_ROWS)
    search = search_for_defect(centres, offsets, rng, MOST_SUSPECTS)
    if search.unresolved == len(centres):
        raise _no_evidence(score_at.score.noun, where)
    for along_leading_axis in (True, False)[: noise.rank]:
        if search.defect is None:
            suspects = suspect_circles(score_at, noise, rng, along_leading_axis=along_leading_axis)
            search = search_for_defect(*suspects, rng, MOST_SUSPECTS)
    return search.defect


def _no_evidence(noun: str, where: str) -> ScoreError:
    return ScoreError(
        f"The {noun} cannot be examined {where}: about every row that was tried it is not finite, or is erratic. "
        "Nothing shows that the correction holds.",
        "Look for an overflow, for random numbers, and for a summary of the batch that a single row does not have.",
    )
