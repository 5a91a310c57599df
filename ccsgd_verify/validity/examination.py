"""Refuses a function that the correction leaves biased, for every entry point that goes on to use it.

``verify`` asks the same questions in its checks, with a larger budget, and reports the answers.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._util.arrays import Array, ratio, take
from .._util.quiet import quietly
from .._util.streams import named_stream
from ..method.adapter import Score, ScoreError
from ..method.noise.base import Noise
from ..results.causes import GROWS_TOO_FAST
from ..subjects.rows import Rows
from .bias import approximate_biases, cost_of_bias
from .budget import CLOSE_ROWS
from .circles import Defect, defect_everywhere, quick_search, search_for_defect, suspect_circles
from .diagnosis import diagnose, grows_too_fast_at
from .score_at import ScoreAt
from .steepest_growth import steepest_envelope
from .trace.dependence import Trace

ROWS_PER_PARAMETER = 8  # with fewer, the correlations between components are mostly noise

# From a score on some rows, to one whose components are each row's effects on the estimates.
Effects = Callable[[ScoreAt], Score]


def examine(
    score: Score,
    theta: Array,
    rows: Rows,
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
    rng, noun, noise = named_stream("examination"), score.noun, rows.noise
    with quietly():
        score_at = _on_stand_ins(score, theta, rows, rng)
        if len(score_at) and (steepest := steepest_envelope(score_at, noise, rng)).diverges(1):
            raise ScoreError(
                f"At this noise the corrected {noun} has no mean, {where}. It grows faster than the "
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
            seen = f" It shows on the row at position {np.asarray(rows.position)[row.position][0]}."
            finding = f"The {noun}'s bias at this noise matters, {where}: {finding}."
            return diagnose(defect, noise, trace, rng).refusal(finding + seen)

        everywhere = defect_everywhere(score_at, score_at.offsets(rng), rng)
        if (defect := everywhere or _some_defect(score_at, noise, rng, where)) is None:
            return None
        if everywhere or (trace.may_conjugate and not diagnose(defect, noise, trace, rng).is_approximate):
            raise refused(f"the {noun} drops the imaginary part of z or conjugates it", defect, defect.score_at)

        fair = replace(score_at, weight=take(rows.weight, score_at.position))
        fair = fair if fair.weight is None else fair[fair.weight > 0]
        judged = ScoreAt.of((effects or effects_without_a_jacobian)(fair), theta, fair, fair.precision)
        biases = approximate_biases(judged, noise, judged.size, rng)
        cost = cost_of_bias(judged, noise, study_rows, biases, rng, sharp=sharp)
        if cost.is_tolerable.all():
            return float(np.max(cost.size + cost.margin))
        raise refused(f"{cost.in_words} of a fit to {study_rows:,} rows", defect, fair[[np.argmax(biases)]])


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
        directions.append(ratio(np.linalg.pinv(correlations, hermitian=True), sd[:, None]))
    if not directions:
        return score_at.score
    further = np.hstack(directions)
    return score_at.score.mapped(lambda values: np.hstack([values, values @ further]), p + further.shape[1])


def _on_stand_ins(score: Score, theta: Array, rows: Rows, rng: np.random.Generator) -> ScoreAt:
    """The score on stand-ins for the clean rows, wherever it is finite. Their positions are those in ``rows``.

    The observed rows stand in for the clean ones. Under bounded noise they are first moved in from the ends of
    their range, as far as clean rows must lie, or a second U would take them further than the first did.
    """
    low, high = (rows.z + rows.noise.bounds).min(axis=0), (rows.z - rows.noise.bounds).max(axis=0)
    z = np.where(low <= high, np.clip(rows.z, low, high), (low + high) / 2)
    score_at = ScoreAt.of(score.tolerant, theta, Rows.numbered(z, rows.y, rows.noise)).where_finite()
    if not len(score_at):
        return score_at
    return replace(score_at, precision=score_at.measured_precision(score_at[:CLOSE_ROWS].offsets(rng) / 4))


def _some_defect(score_at: ScoreAt, noise: Noise, rng: np.random.Generator, where: str) -> Defect | None:
    """From several circles about a few rows, and then two about every row. A circle that overflows shows nothing."""
    search = quick_search(score_at.with_unusual(CLOSE_ROWS), noise, rng)
    if search.defect is None and not search.cleared:
        raise _no_evidence(score_at.score.noun, where)
    for along_leading_axis in (True, False):
        if search.defect is None:
            suspects = suspect_circles(score_at, noise, rng, along_leading_axis=along_leading_axis)
            search = search_for_defect(*suspects, rng)
    return search.defect


def _no_evidence(noun: str, where: str) -> ScoreError:
    return ScoreError(
        f"The {noun} cannot be examined {where}: about every row that was tried it is not finite, or is erratic. "
        "Nothing shows that the correction holds.",
        "Look for an overflow, for random numbers, and for a summary of the batch that a single row does not have.",
    )
