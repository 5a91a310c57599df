"""Faults that show on circles: where a score stops being holomorphic, has a pole, loses digits or grows too fast."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._util.arrays import Array, ratio, repeat
from .._util.fourier import negative_frequencies, not_holomorphic
from .._util.location import Location
from .._util.precision import ROUNDING_ALLOWANCE
from ..calling.locating.origins import Origin, Series, Symptom, origins
from ..method.adapter import Form
from .score_at import ScoreAt

POINTS = 128
# The first angle is arbitrary, so that no point lies on an axis, where cuts and ties are.
TURNS = np.exp(2j * np.pi * (np.arange(POINTS) + 0.37) / POINTS)
AGAIN = np.arange(POINTS)[::-27]  # points that are visited twice, and then without their imaginary part
MEAN_ROUNDING = 100  # units in the last place, by which the mean on a circle may miss the value at its centre
WIDER, BLOW_UP = 100, 10  # a pole's values fall by more than the second factor on a circle wider by the first
LEAST_RISE = 2.0  # in the logarithm of a value, over a doubling of the radius


@dataclass(frozen=True)
class Circle:
    """The points z + ``shift`` + e^{iφ} ``offset``, for the z (d,) of a score on one ``row``."""

    row: ScoreAt
    offset: Array
    shift: Array | float = 0.0

    def origins_at(self, points: Array, symptom_of: Callable[[Array], Symptom]) -> list[Origin]:
        """``symptom_of`` gets an expression's values (points, entries), unless a mask changes their shape."""
        # A batch has two equal rows, since a batch of one may be squeezed to another shape.
        row, copies = self.row, 1 if self.row.score.form is Form.ROW else 2
        runs = [partial(row.score, row.theta, np.tile(q, (copies, 1)), repeat(row.y, copies)) for q in points + 0j]
        return origins(
            runs, lambda series: Symptom.UNCLEAR if (values := _stacked(series)) is None else symptom_of(values)
        )

    def points(self, turns: Array) -> Array:
        return np.asarray(self.row.z + self.shift + turns[:, None] * self.offset)


def not_holomorphic_at(circle: Circle, precision: float) -> dict[Location, bool]:
    """The expressions whose operands are holomorphic inside the circle, and whose values are not.

    With each comes whether that is because it ignores an imaginary part.
    """
    around = circle.points(TURNS)
    points = np.concatenate([around, around[AGAIN], around[AGAIN].real, circle.points(np.zeros(1))])
    parts = np.cumsum([POINTS, len(AGAIN), len(AGAIN)])

    def symptom_of(stacked: Array) -> Symptom:
        values, again, _, (at_centre,) = np.split(stacked + 0j, parts)
        # Entries that do not repeat are no function of z: np.empty leaves such ones.
        values = np.where(np.isclose(values[AGAIN], again, rtol=precision**0.5, atol=0).all(axis=0), values, 0)
        lowest, _ = negative_frequencies(values)
        if not (lowest > ROUNDING_ALLOWANCE * precision).any():
            return Symptom.NONE
        if stacked.dtype == bool:
            return Symptom.SWITCH
        if not (flagged := not_holomorphic(values, precision)).any():
            return Symptom.UNCLEAR
        # The real part of a holomorphic value keeps its mean, and harms nothing if it is only added up or returned.
        gap = ratio(np.abs((values.mean(axis=0) - at_centre).real), np.abs(values).max(axis=0))
        keeps_its_mean = gap <= MEAN_ROUNDING * precision
        return Symptom.WEAK if keeps_its_mean[flagged].all() else Symptom.PLAIN

    def drops_imaginary_part(series: Series) -> bool:
        if (stacked := _stacked(series)) is None or stacked.dtype.kind not in "fc":
            return False
        _, again, of_real_part, _ = np.split(stacked, parts)
        return bool(np.allclose(again, of_real_part, rtol=ROUNDING_ALLOWANCE * precision, atol=0, equal_nan=True))

    found = circle.origins_at(points, symptom_of)
    return {origin.location: any(map(drops_imaginary_part, origin.values)) for origin in found}


def has_pole_at(circle: Circle) -> list[Location]:
    """The expressions that blow up at the centre of a tiny circle, while their operands do not."""
    rings = np.outer([1, WIDER], TURNS[AGAIN])

    def symptom_of(stacked: Array) -> Symptom:
        near, far = np.abs(stacked + 0j).reshape(*rings.shape, -1)
        return Symptom.PLAIN if (near.min(axis=0) > BLOW_UP * far.max(axis=0)).any() else Symptom.NONE

    return [origin.location for origin in circle.origins_at(circle.points(rings.ravel()), symptom_of)]


def loses_digits_at(circle: Circle, roughness: float) -> list[Location]:
    """The expressions whose relative rounding error is ``roughness`` or more, while that of their operands is less."""

    def symptom_of(stacked: Array) -> Symptom:
        return Symptom.PLAIN if (negative_frequencies(stacked)[1] > roughness).any() else Symptom.NONE

    return [origin.location for origin in circle.origins_at(circle.points(TURNS), symptom_of)]


def grows_at(circle: Circle, rings: Array, order: int) -> list[Location]:
    """The expressions that grow like exp(r^order) or faster, while their operands do not.

    ``rings`` (3, k) are multiples of the circle's offset, at radii that double from one ring to the next.
    """

    def symptom_of(stacked: Array) -> Symptom:
        peaks = np.abs(stacked + 0j).reshape(*rings.shape, -1).max(axis=1)
        before, last = np.diff(np.log(peaks + np.finfo(float).tiny), axis=0)
        is_fast = (last > LEAST_RISE) & (last > 2 ** (order - 0.5) * before)
        return Symptom.PLAIN if is_fast.any() else Symptom.NONE

    return [origin.location for origin in circle.origins_at(circle.points(rings.ravel()), symptom_of)]


def _stacked(series: Series) -> Array | None:
    """(runs, entries), or None if the shape changes from run to run, as it does under a mask."""
    if len({array.shape for array in series}) > 1:
        return None
    return np.array(series).reshape(len(series), series[0].size)
