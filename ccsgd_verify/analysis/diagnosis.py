"""Explains a failed circle in the terms of whoever wrote the score. It never decides a verdict."""

from dataclasses import dataclass, replace

import numpy as np

from .._util.arrays import Array, ratio
from .._util.location import Location
from .._util.precision import ROUNDING_ALLOWANCE
from .._util.text import listed
from ..method.locating.circles import Circle, grows_at, has_pole_at, loses_digits_at, not_holomorphic_at
from ..method.noise.base import Noise
from ..method.scores import FOR_LOGISTIC
from .circles import COARSE, Defect, residuals
from .envelope import Envelope, bearable_order, rings
from .roots import nan_outside_domain
from .score_at import LINE, ROUGH_PART, ScoreAt

# Shares of the failing circle's radius. A defect on the first is everywhere, and one on the second is all but so.
TINY_CIRCLE, SMALL_CIRCLE = 1e-3, 0.02

# The search for a pole, in the complex plane where the failing circle has radius 1.
GRID_POINTS, ZOOM_POINTS = 60, 12  # on a side of a square
CANDIDATES = 8
FIRST_WIDTH, ZOOM, ZOOMS = 0.05, 4, 11
BLOW_UP = 1e3  # growth of |g| under that million-fold zoom; a simple pole gives a million, a branch point 14
SHARP_WIDTH, SHARP_DROP = 1e-3, 100  # this far from a pole, |g| is this many times smaller than beside it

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

MOST_NAMED = 3  # further expressions that a message lists


@dataclass(frozen=True)
class Flaw:
    """What an expression or the whole score does wrong, where to look if that is not known, and what to do.

    If it ``is_approximate``, the correction holds near each row, and its bias may be too small to care about.
    """

    what: str
    suspects: str
    remedy: str
    is_approximate: bool = False
    is_in_the_arithmetic: bool = False  # so that the function as written may be entire


DROPPED = Flaw(
    "makes real numbers of complex ones: the imaginary part is dropped",
    "Look for float(), .real, dtype=float, the math module or a float buffer.",
    "Keep whatever depends on z complex: leave out casts and .real, call NumPy's functions in place of math's, and "
    "create buffers with dtype=z.dtype.",
)
NOWHERE_SMOOTH = Flaw(
    "is not complex-differentiable, even close to z",
    "Look for abs, sign, conj, np.linalg.norm, np.vdot or .real applied to something that depends on z.",
    "Write r**2 for abs(r)**2, (r * r).sum(-1) for a squared norm, and (z * theta).sum(-1) for vdot or vecdot. An "
    "absolute value or a sign of a noisy quantity cannot be corrected this way: use a smooth loss, such as the square.",
)
KINK = Flaw(
    "has a kink within the noise's reach",
    "Look for np.maximum, np.clip, np.where or a comparison on something that depends on z.",
    "Remove the guard, move it out of the noise's reach, or use a smooth loss: ReLU, hinge and Huber functions cannot "
    "be corrected exactly.",
    is_approximate=True,
)
STEP = replace(KINK, what="has a jump within the noise's reach")
EDGE = Flaw(
    "is not defined for all the real values that the noise reaches, and has a branch cut beyond the edge of its domain",
    "Look for log, sqrt or a fractional power of something that depends on z.",
    "Use a polynomial or an exponential in its place. If the error is additive on the transformed scale, transform the "
    "column first and give the noise on that scale.",
    is_approximate=True,
)
CUT = Flaw(
    "has a branch cut or another singularity off the real axis",
    "Look for log, sqrt, arctan or a fractional power of something that depends on z; softplus has one too.",
    "Use an entire function in its place: polynomials, exp, sin and cos are entire.",
    is_approximate=True,
)
POLE = Flaw(
    "has a pole",
    "Look for a division by something that depends on z, as in the logistic function, tanh or a probit likelihood.",
    f"For an exact correction use a function without poles, built from polynomials, exp, sin and cos. {FOR_LOGISTIC}",
    is_approximate=True,
)
ROUNDING = Flaw(
    "loses precision on complex numbers",
    "Look for a tiny number that is added to a large one, a difference of nearly equal numbers, or a narrow dtype.",
    "Avoid the rounding: stay in double precision, and rescale or use a short series so that nothing cancels. NumPy's "
    "log1p loses digits near 0 on complex numbers, though not on real ones.",
    is_in_the_arithmetic=True,
)


@dataclass(frozen=True)
class Diagnosis:
    """A flaw and the expressions that have it, if they were found, with the first one in the lead."""

    flaw: Flaw
    locations: tuple[Location, ...]

    @property
    def sentence(self) -> str:
        outcome = "the correction is not exact" if self.flaw.is_in_the_arithmetic else "the score is not entire"
        if not self.locations:
            return f"The score {self.flaw.what}, so {outcome.replace('the score', 'it')}."
        first, *others = self.locations
        also = f" It is broken at {listed(list(map(str, others[:MOST_NAMED])))} too." if others else ""
        return f"{first.as_subject} {self.flaw.what}, so {outcome}.{also}"

    @property
    def advice(self) -> str:
        is_named = self.locations and self.locations[0].expression
        return self.flaw.remedy if is_named else f"{self.flaw.suspects} {self.flaw.remedy}"


def diagnose(defect: Defect, noise: Noise, rng: np.random.Generator) -> Diagnosis:
    """The likeliest flaw, from the score's behaviour inside the circle on which it failed, and where it arises.

    Each flaw is traced on a circle that holds it alone, so that the words fit the expression.
    """
    score_at, offset = defect.score_at, defect.offset
    failing = _circle(score_at, offset)
    tiny = replace(failing, offset=TINY_CIRCLE * offset)
    fails_close_by = not residuals(score_at, tiny.offset[None], rng, COARSE).cleared[0]
    # A step function ignores the imaginary part too, but is smooth close to most rows.
    is_real = _ignores_imaginary_part(score_at, offset)
    if is_real and fails_close_by:
        return _traced(DROPPED, defect, tiny)
    wide = ROUGH_DISTANCE * offset / _in_standard_deviations(offset, noise)
    roughness = _rounding_error(defect, wide)
    if roughness > max(defect.share / EXPLAINS, LOST * score_at.precision):
        flaw = replace(ROUNDING, what=f"{ROUNDING.what}: rounding moves the score by {roughness:.0e} of its size")
        return Diagnosis(flaw, tuple(loses_digits_at(replace(failing, offset=wide), roughness / LOST)))
    if fails_close_by:
        return _traced(NOWHERE_SMOOTH, defect, tiny)
    if pole := diagnose_pole(defect, noise):
        return pole
    for direction in (offset.real, offset.imag):
        if kink := _nearest_kink(score_at, direction):
            flaw, place = kink
            about_it = replace(failing, centre=failing.centre + place * direction, offset=ABOUT_A_KINK * direction)
            return _traced(flaw, defect, about_it)
    if is_real:
        return _traced(DROPPED, defect, failing)
    small = replace(failing, offset=SMALL_CIRCLE * offset)
    if residuals(score_at, small.offset[None], rng, COARSE).cleared[0]:
        return _traced(CUT, defect, failing)
    return _traced(NOWHERE_SMOOTH, defect, small)


def diagnose_pole(defect: Defect, noise: Noise) -> Diagnosis | None:
    """The same if a pole lies inside the circle, with its distance from z in standard deviations of the noise."""
    if (place := find_pole(defect)) is None:
        return None
    failing = _circle(defect.score_at, defect.offset)
    pole, distance = failing.centre + place * failing.offset, pole_distance(defect, place, noise)
    flaw = replace(POLE, what=f"{POLE.what} {distance:.2g} standard deviations of the noise from a row")
    return Diagnosis(flaw, tuple(has_pole_at(replace(failing, centre=pole, offset=ABOUT_A_POLE * failing.offset))))


def pole_distance(defect: Defect, place: complex, noise: Noise) -> float:
    """How far from the row a place that ``find_pole`` gave lies, in standard deviations of the noise."""
    return _in_standard_deviations(1j * defect.score_at.z[0].imag + place * defect.offset, noise)


def grows_too_fast_at(worst: Envelope, noise: Noise) -> tuple[Location, ...]:
    """The expressions whose growth outruns the noise's density, along the direction of an envelope that does."""
    doubling = rings(noise, worst.radii[-1] / np.array([4, 2, 1]))
    return tuple(grows_at(_circle(worst.score_at, worst.direction), doubling, bearable_order(noise)))


def _circle(row: ScoreAt, offset: Array) -> Circle:
    return Circle(row.score, row.theta, row.z[0], offset, row.y)


def _traced(flaw: Flaw, defect: Defect, circle: Circle) -> Diagnosis:
    precision = defect.score_at.precision
    culprits = not_holomorphic_at(circle, precision)
    culprits = culprits or not_holomorphic_at(_circle(defect.score_at, defect.offset), precision)
    if flaw in (DROPPED, NOWHERE_SMOOTH) and culprits:  # the expression tells these two apart better than the score
        flaw = DROPPED if culprits[0].drops_imaginary_part else NOWHERE_SMOOTH
    return Diagnosis(flaw, tuple(culprit.location for culprit in culprits))


def _in_standard_deviations(offset: Array, noise: Noise) -> float:
    return float(np.linalg.norm(np.linalg.pinv(noise.factor) @ offset))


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


def find_pole(defect: Defect) -> complex | None:
    """Where a pole lies inside the circle, as a multiple of its offset, if there is one.

    A harmonic function is nowhere much larger than on a ring around the point, except next to a pole. The points of
    a grid that stand out most from their rings are candidates. Zooming in on one, |g| grows without bound only if
    there is a pole.
    """

    def magnitude(points: Array) -> Array:
        values = defect.score_at.near((points.reshape(-1, 1) * defect.offset)[None])[0, :, defect.component]
        return np.asarray(np.abs(np.nan_to_num(values)).reshape(points.shape))

    grid = 1.05 * _square(GRID_POINTS)
    windows = np.lib.stride_tricks.sliding_window_view(magnitude(grid), (5, 5))
    on_ring = np.maximum(windows[..., [0, -1], :].max(axis=(2, 3)), windows[..., [0, -1]].max(axis=(2, 3)))
    prominence = ratio(windows[..., 2, 2], on_ring).ravel()
    candidates = grid[2:-2, 2:-2].ravel()[np.argsort(-prominence)[:CANDIDATES]]
    for centre in sorted(candidates, key=abs):
        before = np.median(magnitude(centre + FIRST_WIDTH * _square(ZOOM_POINTS)))
        for width in FIRST_WIDTH / ZOOM ** np.arange(ZOOMS):
            points = centre + width * _square(ZOOM_POINTS)
            sizes = magnitude(points)
            centre, peak = points.flat[np.argmax(sizes)], sizes.max()
        if peak > BLOW_UP * before and magnitude(centre + SHARP_WIDTH * _square(2)).max() < peak / SHARP_DROP:
            return complex(centre)
    return None


def _square(points: int) -> Array:
    side = np.linspace(-1, 1, points)
    return np.asarray(side[:, None] + 1j * side)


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

    on_real_line = nan_outside_domain(lambda moves: score_at.near(moves[None, :, None] * direction), (1,))
    if not np.isfinite(on_real_line(places[around])).all():
        return EDGE, float(places[point])
    differences = np.sort(np.abs(np.diff(values[around, component])))
    return STEP if differences[-1] > JUMP * differences[-2] else KINK, float(places[point])
