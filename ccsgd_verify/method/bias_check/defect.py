"""Looks for proof that a score is not entire: a circle on which its mean is not its value at the centre.

Proof is a gap far above the error of that mean, which stays the same at another, coprime count of points, and which the
last digits of the score's arguments cannot explain. The cause is then told from the circles that show it. A conjugate
or a dropped imaginary part shows on a tiny circle anywhere. A pole leaves the score smooth on a circle around it, and
a kink does not.
"""

from dataclasses import replace
from enum import Enum

import numpy as np

from ..._util.arrays import Array, ratio, take
from ..._util.precision import DOUBLE, SINGLE
from ..adapter import Score
from ..circles import around_circles, is_steady
from ..locating.circles import Circle
from ..scores import FOR_LOGISTIC
from .sample import NoisyRows

SCREEN_POINTS, PROOF_POINTS = 31, (101, 257)  # on a circle; primes, so that they alias differently
# Radii, as multiples of a draw of U + iV. Poles need wide circles, and growth can hide a kink on those.
RADII = (3.0, 1.0, 2.0, 0.4)
SUSPECTS = 8  # circles that get the many points of a proof
# The gap as a multiple of its measured error. That overstates aliasing, so that an entire score lies far below 1.
SUSPICION, PROOF = 0.05, 8
ROUNDING_UNITS = 30  # in the last place of the score's values, or of its arguments
RESOLUTION_POINTS = 11  # on a circle, at which the arguments are moved
BELOW_SINGLE = 1e-10  # a relative change that moves a number in double precision, and hardly ever in single
MOST_GROWTH = 1e12  # a score that grows faster may have frequencies high enough to alias alike at both counts
INNER_RADIUS = 1 / 16  # a small circle stands in for the centre, whose own rounding nothing would average
TINY_RADIUS = 0.01  # so small a circle seldom meets a kink or a pole
# Near a pole the Fourier coefficients fall geometrically, and at a kink as a power. Only at a pole are they so
# small beside the gap, or do they fall so far from one count of points to the other.
POLE_STRENGTH, POLE_DECAY = 1e5, 100


class Flaw(Enum):
    """What is wrong with a score, and what to do about it."""

    DROPPED = (
        "It drops the imaginary part of z, so nothing is corrected.",
        "Look for .real, float(), astype(float) or an assignment into a float array.",
    )
    CONJUGATED = (
        "It conjugates z or drops part of its imaginary part, so it is not holomorphic.",
        "np.vecdot, np.vdot, conj, abs and norm conjugate: write z @ theta or (z * theta).sum(-1), and z**2 for "
        "abs(z)**2. Look also for .real and for an assignment into a float array.",
    )
    KINK = (
        "It has a kink, a jump or a branch cut within reach of the noise.",
        "Look for maximum, clip, where, sign, sqrt or log, and use polynomials, exp, sin and cos in their place.",
    )
    POLE = (
        "It has a pole or a branch point within reach of the noise, as the logistic function has once θ is large.",
        f"Use an entire score. {FOR_LOGISTIC}",
    )


def find_defect(score: Score, theta: Array, circles: NoisyRows, rng: np.random.Generator) -> tuple[Flaw, Circle] | None:
    """Why the score is not entire and a circle that shows it, judging by one about each row. None without proof."""
    offsets = circles.offsets(rng) * np.resize(RADII, len(circles.w))[:, None]
    strength = _screen(score, theta, circles, offsets, rng)
    suspects = np.argsort(-strength)[:SUSPECTS]
    suspects = suspects[strength[suspects] > SUSPICION]
    if not len(suspects):
        return None
    circles, offsets = circles.rows(suspects), offsets[suspects]
    proven, smooth = _proven_gaps(score, theta, circles, offsets, rng)
    if not proven.any():
        return None

    # Off the real axis, along which the branch cuts of log and sqrt run.
    lifted = replace(circles, w=circles.w + offsets / 4)
    on_tiny_circles, _ = _proven_gaps(score, theta, lifted, TINY_RADIUS * offsets, rng)
    if 2 * np.count_nonzero(on_tiny_circles.any(axis=1)) > len(suspects):
        with_and_without = np.stack([offsets, offsets.real + 0j], axis=1)
        values = circles.near(score, theta, with_and_without)
        flaw = Flaw.DROPPED if np.allclose(values[:, 0], values[:, 1], rtol=SINGLE, atol=0) else Flaw.CONJUGATED
        return flaw, _first_of(on_tiny_circles, score, theta, lifted, TINY_RADIUS * offsets)
    if (poles := proven & smooth).any():
        return Flaw.POLE, _first_of(poles, score, theta, circles, offsets)
    return Flaw.KINK, _first_of(proven, score, theta, circles, offsets)


def _first_of(gaps: Array, score: Score, theta: Array, circles: NoisyRows, offsets: Array) -> Circle:
    row = int(np.argmax(gaps.any(axis=1)))
    return Circle(score, theta, circles.w[row], offsets[row], take(circles.y, [row]))


def _screen(score: Score, theta: Array, circles: NoisyRows, offsets: Array, rng: np.random.Generator) -> Array:
    """For each circle, from few points, its largest gap as a multiple of the error."""
    strength = np.zeros(len(offsets))
    at_centres = circles.near(score, theta, np.zeros_like(offsets[:, None]))[:, 0]
    for block, found in circles.on_circles(score, theta, offsets, SCREEN_POINTS, rng):
        gap = np.abs(found.mean - at_centres[block])
        size = np.maximum(found.peak, np.abs(at_centres[block]))
        rounding = ROUNDING_UNITS * _precision(found.values) * size
        if (beyond_rounding := gap > rounding).any():
            strength[block] = _strength(np.where(beyond_rounding, gap, 0), found.error + rounding).max(axis=1)
    return strength


def _proven_gaps(
    score: Score, theta: Array, circles: NoisyRows, offsets: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """For each circle and component: whether its gap is real, and whether the score is smooth on the circle."""

    def summary(offsets: Array, count: int) -> Array:
        blocks = circles.on_circles(score, theta, offsets, count, rng)
        return np.concatenate([[found.mean, found.error, found.peak] for _, found in blocks], axis=1)

    def measured(count: int) -> tuple[Array, Array, Array]:
        """The gap, its error, and the growth of the score from the inner circle to the outer one."""
        outer_mean, outer_error, outer_peak = summary(offsets, count)
        inner_mean, inner_error, inner_peak = summary(INNER_RADIUS * offsets, count)
        return outer_mean - inner_mean, outer_error + inner_error, ratio(outer_peak, inner_peak)

    (coarse_gap, coarse_error, _), (gap, error, growth) = map(measured, PROOF_POINTS)
    strength = _strength(gap, error + DOUBLE * np.abs(gap))
    proven = (strength > PROOF) & is_steady(gap, coarse_gap - gap) & (growth < MOST_GROWTH)
    if proven.any():
        proven &= np.abs(gap) > _resolution(score, theta, circles, around_circles(offsets, RESOLUTION_POINTS, rng))
    return proven, (strength > POLE_STRENGTH) | (coarse_error > POLE_DECAY * error)


def _strength(gap: Array, error: Array) -> Array:
    """0 where the score is not finite."""
    return np.asarray(np.nan_to_num(ratio(np.abs(gap), error), posinf=0))


def _resolution(score: Score, theta: Array, circles: NoisyRows, offsets: Array) -> Array:
    """The smallest change (n, p) that the last digits of the score's value and arguments let it show.

    Beside a large enough number the real part of an offset is rounded away, and its imaginary part is not.
    That looks like a defect, and leaves no roughness to tell it by. So each argument is moved by a few units
    in its last place: in single precision, if the score does not notice anything finer.
    """
    values = circles.near(score, theta, offsets)

    def effects(share: float) -> Array:
        """Of moving θ and z in turn by this share of their size. y may hold labels, which must stay as they are."""
        by = 1 + share
        moved = [
            circles.near(score, by * theta, offsets),
            replace(circles, w=by * circles.w).near(score, theta, offsets),
        ]
        return np.asarray(np.abs(np.array(moved) - values).max(axis=2))

    def resolution_in(precision: float) -> Array:
        share = ROUNDING_UNITS * precision
        return np.asarray(effects(share).sum(axis=0) + share * np.abs(values).max(axis=1))

    _, by_z = effects(BELOW_SINGLE)
    return np.where(by_z == 0, resolution_in(SINGLE), resolution_in(_precision(values)))


def _precision(values: Array) -> float:
    """Values that all fit single precision were computed in it, whatever type they came in."""

    def fit_single(some: Array) -> bool:
        return bool(((some == some.astype(np.float32)) | np.isnan(some)).all())

    return SINGLE if fit_single(values[:1, :1]) and fit_single(values) else DOUBLE  # one point usually tells
