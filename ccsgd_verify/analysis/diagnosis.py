"""Explains a failed circle in the terms of whoever wrote the score. It never decides a verdict."""

from dataclasses import dataclass

import numpy as np

from .._util.arrays import Array, ratio
from .._util.precision import ROUNDING_ALLOWANCE
from ..method.noise.base import Noise
from .circles import COARSE, Defect, residuals
from .score_at import ScoreAt

BLOW_UP = 1e3  # growth of |g| under a million-fold zoom; a simple pole gives a million, a branch point 14
KINK = 1e3  # a smooth function's largest fourth difference is not this many times its neighbours'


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
    "holomorphy and growth under expected_failures."
)


def diagnose(defect: Defect, noise: Noise, rng: np.random.Generator) -> Cause:
    score_at, offset = defect.score_at, defect.offset
    if _ignores_imaginary_part(score_at, offset):
        return DROPPED
    if not residuals(score_at, 1e-3 * offset[None], rng, COARSE).cleared[0]:
        return NOWHERE_SMOOTH
    if (distance := pole_distance(defect, noise)) is not None:
        return Cause(f"it has a pole {distance:.2g} standard deviations of the noise from z", POLE_ADVICE)
    if _kinked(score_at, offset.real) or _kinked(score_at, offset.imag):
        return KINKED
    small = residuals(score_at, 0.02 * offset[None], rng, COARSE)
    return CUT if small.cleared[0] else NOWHERE_SMOOTH


def pole_distance(defect: Defect, noise: Noise) -> float | None:
    """How far from z a pole inside the circle lies, in standard deviations of the noise, if there is one."""

    def magnitude(turns: Array) -> Array:
        values = defect.score_at.near((turns.reshape(-1, 1) * defect.offset)[None])[0, :, defect.component]
        return np.asarray(np.abs(np.nan_to_num(values)).reshape(turns.shape))

    def square(points: int) -> Array:
        side = np.linspace(-1, 1, points)
        return np.asarray(side[:, None] + 1j * side)

    # A harmonic function is nowhere much larger than on a ring around the point, but next to a pole.
    grid = 1.05 * square(60)
    heights = np.lib.stride_tricks.sliding_window_view(magnitude(grid), (5, 5))
    rings = np.maximum(heights[..., [0, -1], :].max(axis=(2, 3)), heights[..., [0, -1]].max(axis=(2, 3)))
    inner = grid[2:-2, 2:-2]
    peaks = ratio(heights[..., 2, 2], rings).ravel()
    candidates = inner.ravel()[np.argsort(-peaks)[:8]]
    for centre in sorted(candidates, key=abs):
        width, first = 0.05, np.median(magnitude(centre + 0.05 * square(12)))
        for _ in range(11):
            zoom = centre + width * square(12)
            found = magnitude(zoom)
            centre, width = zoom.flat[np.argmax(found)], width / 4
        if found.max() > BLOW_UP * first and magnitude(centre + 1e-3 * square(2)).max() < found.max() / 100:
            from_row = 1j * defect.score_at.z[0].imag + centre * defect.offset
            return float(np.linalg.norm(np.linalg.pinv(noise.factor) @ from_row))
    return None


def _ignores_imaginary_part(score_at: ScoreAt, offset: Array) -> bool:
    points = np.exp(1j * np.arange(1, 17))[:, None] * offset
    full, real = (score_at.near(moved[None])[0] for moved in (points, points.real + 0j))
    return bool(np.abs(full - real).max() <= ROUNDING_ALLOWANCE * score_at.precision * np.abs(real).max())


def _kinked(score_at: ScoreAt, offset: Array) -> bool:
    values = score_at.near((np.linspace(-1.5, 1.5, 4004)[:, None] * offset)[None] + 0j)[0]
    roughness = np.abs(np.diff(values, 4, axis=0)).reshape(40, 100, -1)
    noise_floor = 16 * score_at.precision * np.abs(values[:4000]).reshape(40, 100, -1).max(axis=1)
    return bool((roughness.max(axis=1) > KINK * (np.median(roughness, axis=1) + noise_floor)).any())
