"""Explains a failed circle in the terms of whoever wrote the score. It never decides a verdict."""

from dataclasses import dataclass

import numpy as np

from .._util.arrays import Array, ratio
from .._util.precision import ROUNDING_ALLOWANCE
from ..method.noise.base import Noise
from ..method.scores import FOR_LOGISTIC
from .circles import COARSE, Defect, residuals
from .score_at import ScoreAt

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
KINK = 1e3  # in a stretch, a smooth function's largest fourth difference is not this many times the median


@dataclass(frozen=True)
class Cause:
    what: str
    advice: str


DROPPED = Cause(
    "the imaginary part is dropped, so this is plain uncorrected SGD",
    "Look for float(), .real, dtype=float, the math module or a float buffer (use np.zeros(n, dtype=z.dtype)).",
)
NOWHERE_SMOOTH = Cause(
    "it is not complex-differentiable even close to z",
    "Look for abs, sign, conj, np.linalg.norm, np.vdot or .real applied to something that depends on z, or a "
    "cast that drops the imaginary part. Write r**2 for abs(r)**2, (z*z).sum(-1) for a squared norm and "
    "z @ theta for vdot. An absolute value or a sign of a noisy quantity cannot be corrected this way.",
)
KINKED = Cause(
    "it has a kink, a jump or the edge of its domain within the noise's reach",
    "Look for np.maximum, np.clip, np.where, a comparison, log or sqrt on something that depends on z: ReLU and Huber "
    "losses have no entire extension. Remove the guard, move it out of reach, or use a smooth loss.",
)
CUT = Cause(
    "it has a branch cut or another singularity off the real axis",
    "Look for log, sqrt, arctan or a fractional power of something that depends on z; softplus has one too. "
    "Use an entire function in its place, or accept the bias if it is negligible at your noise.",
)
POLE_ADVICE = (
    "Look for a division by something that depends on z, as in the logistic function, tanh or a probit "
    "likelihood. The correction is then approximate: if the bias is negligible at your noise, list "
    f"holomorphy and growth under expected_failures. {FOR_LOGISTIC}"
)


def diagnose(defect: Defect, noise: Noise, rng: np.random.Generator) -> Cause:
    """The likeliest cause, from the score's behaviour inside the circle on which it failed."""
    score_at, offset = defect.score_at, defect.offset
    if _ignores_imaginary_part(score_at, offset):
        return DROPPED
    if not residuals(score_at, TINY_CIRCLE * offset[None], rng, COARSE).cleared[0]:
        return NOWHERE_SMOOTH
    if (distance := pole_distance(defect, noise)) is not None:
        return Cause(f"it has a pole {distance:.2g} standard deviations of the noise from z", POLE_ADVICE)
    if _kinked(score_at, offset.real) or _kinked(score_at, offset.imag):
        return KINKED
    small = residuals(score_at, SMALL_CIRCLE * offset[None], rng, COARSE)
    return CUT if small.cleared[0] else NOWHERE_SMOOTH


def pole_distance(defect: Defect, noise: Noise) -> float | None:
    """How far from z a pole inside the circle lies, in standard deviations of the noise, if there is one.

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
            from_row = 1j * defect.score_at.z[0].imag + centre * defect.offset
            return float(np.linalg.norm(np.linalg.pinv(noise.factor) @ from_row))
    return None


def _square(points: int) -> Array:
    side = np.linspace(-1, 1, points)
    return np.asarray(side[:, None] + 1j * side)


def _ignores_imaginary_part(score_at: ScoreAt, offset: Array) -> bool:
    points = np.exp(1j * np.arange(1, 17))[:, None] * offset
    full, real = (score_at.near(moved[None])[0] for moved in (points, points.real + 0j))
    return bool(np.abs(full - real).max() <= ROUNDING_ALLOWANCE * score_at.precision * np.abs(real).max())


def _kinked(score_at: ScoreAt, offset: Array) -> bool:
    line = np.linspace(-1.5, 1.5, STRETCHES * STRETCH_POINTS + 4)[:, None] * offset
    values = score_at.near(line[None] + 0j)[0]
    by_stretch = (STRETCHES, STRETCH_POINTS, -1)
    roughness = np.abs(np.diff(values, 4, axis=0)).reshape(by_stretch)
    rounding = 2**4 * score_at.precision * np.abs(values[:-4]).reshape(by_stretch).max(axis=1)
    return bool((roughness.max(axis=1) > KINK * (np.median(roughness, axis=1) + rounding)).any())
