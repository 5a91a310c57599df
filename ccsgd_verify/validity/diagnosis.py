"""Explains a failed circle in the terms of whoever wrote the score. It never decides a verdict."""

from dataclasses import replace

import numpy as np

from .._util.arrays import Array, ratio
from .._util.location import Location
from .._util.precision import ROUNDING_ALLOWANCE
from ..method.noise.base import Noise
from .circles import COARSE, Defect, defect_everywhere, residuals
from .envelope import Envelope, rings
from .faulty_line import Circle, grows_at, has_pole_at, loses_digits_at, not_holomorphic_at
from .flaws import CUT, DROPPED, EDGE, KINK, NOWHERE_SMOOTH, POLE, ROUNDING, STEP, Diagnosis, Flaw, blaming
from .poles import find_pole, in_standard_deviations, pole_distance
from .score_at import LINE, ROUGH_PART, ScoreAt
from .trace.dependence import Trace
from .trace.operations import BRANCH_CUT

# Shares of the failing circle's radius. A defect on the first is everywhere, and one on the second is all but so.
TINY_CIRCLE, SMALL_CIRCLE = 1e-3, 0.02

# The search for a kink, on a real line through the row, in stretches of so many points.
STRETCHES, STRETCH_POINTS = 40, 100
KINK_RATIO = 1e3  # in a stretch, a smooth function's largest fourth difference is not this many times the median
BESIDE, JUMP = 8, 10  # over so many points to each side, a jump is this many times the other differences

# The radii of the circles that isolate a pole and a kink, as shares of the failing circle's.
ABOUT_A_POLE, ABOUT_A_KINK = 1e-5, 0.01

# The search for rounding error, along short lines at so many places, so many standard deviations from the row.
ROUGH_PLACES, ROUGH_DISTANCE = 9, 4
LINE_LENGTHS = 0.1 / 3 ** np.arange(8)  # a smooth function's residual falls 729-fold from each to the next
LEVEL = 3  # rounding error changes by less than this factor
EXPLAINS = 1000  # times the rounding error: a defect up to this size is put down to it
LOST = 100  # rounding error of this many times the usual is a loss of precision

Found = tuple[Flaw, list[Location]]


def diagnose(defect: Defect, noise: Noise, trace: Trace, rng: np.random.Generator) -> Diagnosis:
    """The likeliest flaw, from the score's behaviour inside the circle on which it failed, and where it arises.

    Each flaw is traced on a circle that holds it alone, so that the words fit the expression. A model's layers are
    named by its ``trace``.
    """
    if defect.score_at.score.is_model:
        return blaming("The model is not holomorphic.", trace)
    flaw, locations = _flaw_and_places(defect, noise, trace, rng)
    # Code whose source is not at hand cannot be recorded, so its fault first shows in a name. Its trace has the lines.
    locations = [location for location in locations if not location.expression.isidentifier()]
    return flaw.at(locations or [suspect.location for suspect in trace.suspects if suspect.location])


def _flaw_and_places(defect: Defect, noise: Noise, trace: Trace, rng: np.random.Generator) -> Found:
    score_at, offset = defect.score_at, defect.offset
    failing = Circle(score_at, offset)
    tiny = Circle(score_at, TINY_CIRCLE * offset)
    wide = ROUGH_DISTANCE * offset / in_standard_deviations(offset, noise)
    fails_close_by = defect_everywhere(score_at, wide[None] / 2, rng) is not None
    # A step function ignores the imaginary part too, but is smooth close to most rows.
    is_real = _ignores_imaginary_part(score_at, offset)
    if is_real and fails_close_by:
        return _traced(DROPPED, defect, tiny)
    roughness = _rounding_error(defect, wide)
    if roughness > max(defect.share / EXPLAINS, LOST * score_at.precision):
        flaw = replace(ROUNDING, what=f"{ROUNDING.what}: rounding moves the score by {roughness:.0e} of its size")
        return flaw, loses_digits_at(Circle(score_at, wide), roughness / LOST)
    if fails_close_by:
        return _traced(NOWHERE_SMOOTH, defect, tiny)
    if (pole := find_pole(defect)) is not None:
        about_it = Circle(score_at, ABOUT_A_POLE * offset, pole * offset)
        return replace(POLE, what=f"{POLE.what} {pole_distance(defect, pole, noise)}"), has_pole_at(about_it)
    on_the_axis = score_at.on_the_real_axis()
    for direction in (offset.real, offset.imag):
        if kink := _nearest_kink(on_the_axis, direction):
            flaw, place = kink
            flaw = EDGE if {suspect.fault for suspect in trace.suspects} == {BRANCH_CUT} else flaw
            about_it = Circle(on_the_axis, ABOUT_A_KINK * direction, place * direction)
            return _traced(flaw, defect, about_it)
    # A faint conjugate is lost in rounding on a tiny circle. A row that lies on a cut fails a small one too.
    if trace.may_conjugate and not residuals(score_at, SMALL_CIRCLE * offset[None], rng, COARSE).cleared[0]:
        return _traced(NOWHERE_SMOOTH, defect, failing)
    return _traced(DROPPED if is_real else CUT, defect, failing)


def grows_too_fast_at(worst: Envelope, noise: Noise) -> tuple[Location, ...]:
    """The expressions whose growth outruns the noise's density, along the direction of an envelope that does."""
    if worst.score_at.score.is_model:
        return ()
    doubling = rings(noise, worst.radii[-1] / np.array([4, 2, 1]))
    return tuple(grows_at(Circle(worst.score_at, worst.direction), doubling, noise.bearable_order))


def _traced(flaw: Flaw, defect: Defect, circle: Circle) -> Found:
    precision = defect.score_at.precision
    culprits = not_holomorphic_at(circle, precision)
    culprits = culprits or not_holomorphic_at(Circle(defect.score_at, defect.offset), precision)
    if flaw in (DROPPED, NOWHERE_SMOOTH) and culprits:  # the expression tells these two apart better than the score
        flaw = DROPPED if next(iter(culprits.values())) else NOWHERE_SMOOTH
    return flaw, list(culprits)


def _rounding_error(defect: Defect, offset: Array) -> float:
    """The relative rounding error of the faulty component about ``offset`` from the row, or 0 if none shows.

    What a polynomial leaves unexplained along a line is rounding if it stays level as the line gets shorter. The
    median over several lines ignores the few that cross a kink.
    """
    row, starts = defect.score_at, np.exp(1j * np.arange(1, ROUGH_PLACES + 1))
    points = starts[:, None] + LINE_LENGTHS[:, None, None] * np.exp(0.7j) * LINE / LINE[-1]
    values = row.near(points.reshape(1, -1, 1) * offset)[0, :, defect.component].reshape(points.shape)
    size = np.abs(values).max(axis=2) + row.size[defect.component]
    roughness = np.median(np.nan_to_num(ratio((values @ ROUGH_PART).std(axis=2), size)), axis=1)
    longer, shorter = roughness[:-1], roughness[1:]
    return float(shorter.max(where=(longer < LEVEL * shorter) & (shorter < LEVEL * longer), initial=0))


def _ignores_imaginary_part(score_at: ScoreAt, offset: Array) -> bool:
    points = np.exp(1j * np.arange(1, 17))[:, None] * offset
    full, real = (score_at.near(moved[None])[0] for moved in (points, points.real + 0j))
    return bool(np.abs(full - real).max() <= ROUNDING_ALLOWANCE * score_at.precision * np.abs(real).max())


def _nearest_kink(score_at: ScoreAt, direction: Array) -> tuple[Flaw, float] | None:
    """Where the score is not smooth on a real line through the row, as a multiple of ``direction``, and how."""
    places = np.linspace(-1.5, 1.5, STRETCHES * STRETCH_POINTS + 4)
    values = score_at.near(places[None, :, None] * direction + 0j)[0]
    by_stretch = (STRETCHES, STRETCH_POINTS, -1)
    roughness = np.abs(np.diff(values, 4, axis=0)).reshape(by_stretch)
    rounding = 2**4 * score_at.precision * np.abs(values[:-4]).reshape(by_stretch).max(axis=1)
    stretches, components = np.nonzero(roughness.max(axis=1) > KINK_RATIO * (np.median(roughness, axis=1) + rounding))
    if not len(stretches):
        return None
    nearest = np.argmin(np.abs(stretches + 0.5 - STRETCHES / 2))
    stretch, component = stretches[nearest], components[nearest]
    point = stretch * STRETCH_POINTS + int(np.argmax(roughness[stretch, :, component])) + 2
    around = slice(max(point - BESIDE, 0), point + BESIDE + 1)

    tolerant = replace(score_at, score=score_at.score.tolerant)
    if not np.isfinite(tolerant.near(places[None, around, None] * direction)).all():
        return EDGE, float(places[point])
    differences = np.sort(np.abs(np.diff(values[around, component])))
    return STEP if differences[-1] > JUMP * differences[-2] else KINK, float(places[point])
