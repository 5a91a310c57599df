"""Explains a failed circle in the terms of whoever wrote the score. It never decides a verdict."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import median_filter

from .._util.arrays import Array, ratio
from .._util.fourier import negative_frequencies
from .._util.location import Location
from ..calling.rules import agree
from ..method.noise.base import Noise
from .circles import COARSE, TINY_CIRCLE, Defect, defect_everywhere, residuals
from .envelope import Envelope
from .faulty_line import AGAIN, POINTS, TURNS, grows_at, has_frequencies_at, not_holomorphic_at
from .flaws import CUT, DROPPED, EDGE, KINK, NOWHERE_SMOOTH, POLE, ROUNDING, STEP, Diagnosis, Flaw, blaming
from .poles import find_pole, pole_distance
from .score_at import ScoreAt
from .trace.dependence import Trace

DISTANCE = 4  # standard deviations from the row, at which the score is tried for a fault that is everywhere
EXPLAINS = 1000  # times the rounding error: a defect up to this size is put down to it
LOST = 100  # rounding error of this many times the usual is a loss of precision
# A kink is sought on a real line of so many points. Its differences are SPIKE times the median of a WINDOW about it.
LINE_POINTS, WINDOW, SPIKE = 2**12, 17, 10

Found = tuple[Flaw, list[Location]]


def diagnose(
    defect: Defect, noise: Noise, trace: Trace, rng: np.random.Generator, *, with_distance: bool = True
) -> Diagnosis:
    """The likeliest flaw, from the score's behaviour inside the circle on which it failed, and where it arises.

    Each flaw is traced on a circle that holds it alone, so that the words fit the expression. A model's layers are
    named by its ``trace``. A pole's distance differs by row and θ, so words that several cases share go without it.
    """
    if defect.score_at.score.is_model:
        return blaming("The model is not holomorphic.", trace)
    flaw, locations = _flaw_and_places(defect, defect.score_at.own_alone(noise), trace, rng, with_distance)
    # Code whose source is not at hand cannot be recorded, so its fault first shows in a name. Its trace has the lines.
    locations = [location for location in locations if not location.expression.isidentifier()]
    return flaw.at(locations or [suspect.location for suspect in trace.suspects if suspect.location])


def _flaw_and_places(
    defect: Defect, noise: Noise, trace: Trace, rng: np.random.Generator, with_distance: bool
) -> Found:
    row, offset = defect.score_at, defect.offset
    wide = DISTANCE * offset / noise.distance(offset)
    roughness = _rounding_error(defect, wide)
    if roughness > max(defect.share / EXPLAINS, LOST * row.precision):
        flaw = replace(ROUNDING, what=f"{ROUNDING.what}: rounding moves the score by {roughness:.0e} of its size")
        return flaw, has_frequencies_at(row, wide, roughness / LOST, high=True)
    points = np.outer(TURNS[AGAIN], offset)
    ignores_imaginary_part = agree(row.near(points[None])[0], row.near(points.real[None] + 0j)[0], row.precision)
    # A step function ignores it too, but is smooth close to most rows.
    if defect_everywhere(row, wide[None] / 2, rng) is not None:
        return _located(DROPPED if ignores_imaginary_part else NOWHERE_SMOOTH, defect, row, TINY_CIRCLE * offset)
    if (pole := find_pole(defect)) is not None:
        where = pole_distance(defect, pole, noise) if with_distance else "within the noise's reach"
        flaw = replace(POLE, what=f"{POLE.what} {where}")
        return flaw, has_frequencies_at(row.moved(pole * offset[None]), TINY_CIRCLE**3 * offset, 1 / 2, high=False)
    for direction in (offset.real, offset.imag):
        if kink := _kink(row.on_the_real_axis(), direction, defect.component):
            flaw, about_it = kink
            return _located(flaw, defect, about_it, TINY_CIRCLE * direction)
    # A faint conjugate is lost in rounding on the circles that were tried. A row that lies on a cut fails this one too.
    if trace.may_conjugate and not residuals(row, TINY_CIRCLE * offset[None], rng, COARSE).cleared[0]:
        return _located(NOWHERE_SMOOTH, defect, row, offset)
    return _located(DROPPED if ignores_imaginary_part else CUT, defect, row, offset)


def grows_too_fast_at(worst: Envelope, noise: Noise) -> tuple[Location, ...]:
    """The expressions whose growth outruns the noise's density, along the direction of an envelope that does."""
    if worst.score_at.score.is_model:
        return ()
    doubling = noise.rings(worst.radii[-1] / np.array([4, 2, 1]), TURNS[::3])
    return tuple(grows_at(worst.score_at, worst.direction, doubling, noise.order))


def _located(flaw: Flaw, defect: Defect, centre: ScoreAt, offset: Array) -> Found:
    """On the circle about ``centre``, or else on the one that failed."""
    culprits = not_holomorphic_at(centre, offset) or not_holomorphic_at(defect.score_at, defect.offset)
    if flaw in (DROPPED, NOWHERE_SMOOTH) and culprits:  # the expression tells these two apart better than the score
        flaw = DROPPED if next(iter(culprits.values())) else NOWHERE_SMOOTH
    return flaw, list(culprits)


def _rounding_error(defect: Defect, offset: Array) -> float:
    """The relative rounding error of the faulty component about ``offset`` from the row.

    On a tiny circle only rounding has high frequencies. The median over several ignores the few that cross a kink.
    """
    turns = TURNS[AGAIN] + TINY_CIRCLE * TURNS[:, None]
    values = defect.score_at.along(offset, turns)[..., defect.component]
    # The constant has no high frequencies. It makes them shares of the score's size, where the score is near zero.
    _, highest = negative_frequencies(values + 1j * defect.score_at.size[defect.component])
    return float(np.sqrt(POINTS) * np.median(np.nan_to_num(highest)))


def _kink(row: ScoreAt, direction: Array, component: int) -> tuple[Flaw, ScoreAt] | None:
    """How the score fails to be smooth on a real line through the row, if it does, and the score about that point.

    A jump stands out among the first differences, and a jump in any of three derivatives among the fourth, by far more.
    """
    line = np.linspace(-1.5, 1.5, LINE_POINTS)
    values = row.along(direction + 0j, line)[:, component]
    rounding = 2**4 * row.precision * (np.abs(values) + row.size[component])
    for flaw, order, least in ((STEP, 1, SPIKE), (KINK, 4, SPIKE**2)):
        differences = np.abs(np.diff(values, order))
        spikes = np.nan_to_num(ratio(differences, median_filter(differences, WINDOW) + rounding[order:]), posinf=0)
        if spikes[point := np.argmax(spikes)] > least:
            beside = line[max(point - WINDOW, 0) : point + WINDOW]
            is_defined = np.isfinite(replace(row, score=row.score.tolerant).along(direction, beside)).all()
            return flaw if is_defined else EDGE, row.moved(line[point] * direction[None])
    return None
