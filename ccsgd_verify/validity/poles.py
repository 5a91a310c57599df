"""Finds a pole inside a circle that has failed. A pole leaves no variance, and a multiple one leaves no mean."""

from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter

from .._util.arrays import Array, ratio
from ..method.noise.base import Noise
from .circles import Defect, search_for_defect
from .reach import circles_in_reach
from .score_at import ScoreAt

# The search for a pole, in the complex plane where the failing circle has radius 1.
GRID_POINTS, ZOOM_POINTS = 60, 12  # on a side of a square
CANDIDATES = 8
BLOW_UP = 1e3  # growth of |g| under a zoom by the square of this; a simple pole gives a million, a branch point 14
FIRST_WIDTH, ZOOMS = 0.05, 11  # each zoom is then fourfold
SHARP_WIDTH, SHARP_DROP = 1e-3, 100  # this far from a pole, |g| is this many times smaller than beside it


def find_pole(defect: Defect) -> complex | None:
    """Where a pole lies inside the circle, as a multiple of its offset, if there is one.

    A harmonic function is nowhere much larger than on a ring around the point, except next to a pole. The points of
    a grid that stand out most from their rings are candidates. Zooming in on one, |g| grows without bound only if
    there is a pole.
    """

    def magnitude(points: Array) -> Array:
        return np.abs(np.nan_to_num(defect.score_at.along(defect.offset, points)[..., defect.component]))

    grid, ring = 1.05 * _square(GRID_POINTS), np.pad(np.zeros((3, 3)), 1, constant_values=1)
    on_grid = magnitude(grid)
    prominence = ratio(on_grid, maximum_filter(on_grid, footprint=ring, mode="constant", cval=np.inf))
    candidates = grid.flat[np.argsort(-prominence, axis=None)[:CANDIDATES]]
    for centre in sorted(candidates, key=abs):
        before = np.median(magnitude(centre + FIRST_WIDTH * _square(ZOOM_POINTS)))
        for width in FIRST_WIDTH / np.geomspace(1, BLOW_UP**2, ZOOMS):
            points = centre + width * _square(ZOOM_POINTS)
            sizes = magnitude(points)
            centre, peak = points.flat[np.argmax(sizes)], sizes.max()
        if peak > BLOW_UP * before and magnitude(centre + SHARP_WIDTH * _square(2)).max() < peak / SHARP_DROP:
            return complex(centre)
    return None


def has_multiple_pole(defect: Defect) -> bool:
    """Whether some component has a pole of order k ≥ 2, about which |g| ~ r^−k is not integrable in the plane.

    ``find_pole`` asks for a thousandfold rise as it comes a million times closer, which is an order of 1/2.
    The cube root of g has the order k/3, which is above that exactly when k ≥ 2.
    """
    score = defect.score_at.score
    softened = replace(defect.score_at, score=score.mapped(np.cbrt, score.n_params))
    components = dict.fromkeys([defect.component, *range(min(score.n_params, CANDIDATES))])
    return any(find_pole(replace(defect, score_at=softened, component=j)) is not None for j in components)


def pole_in_reach(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> tuple[Defect, str] | None:
    """A circle about one of the rows that has a pole inside, and the distance to that pole."""
    defect = search_for_defect(*circles_in_reach(score_at, noise, rng, len(score_at)), rng).defect
    if defect is None or (place := find_pole(defect)) is None:
        return None
    return defect, pole_distance(defect, place, noise)


def pole_distance(defect: Defect, place: complex, noise: Noise) -> str:
    """How far off a place that ``find_pole`` gave lies, in words."""
    row = defect.score_at
    distance = row.own_alone(noise).distance(1j * row.z[0].imag + place * defect.offset)
    return f"{distance:.2g} standard deviations of the noise from a row"


def _square(points: int) -> Array:
    side = np.linspace(-1, 1, points)
    return side[:, None] + 1j * side
