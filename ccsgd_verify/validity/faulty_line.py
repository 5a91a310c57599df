"""Faults that show on circles: where a score stops being holomorphic, has a pole, loses digits or grows too fast."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._util.arrays import Array, ratio, repeat
from .._util.fourier import negative_frequencies, not_holomorphic
from .._util.location import Location
from .._util.precision import ROUNDING_ALLOWANCE, TINY
from ..calling.locating.origins import Series, Symptom, origins, plain_if
from ..method.adapter import Form
from .score_at import ScoreAt

POINTS = 128  # on a circle, as ``not_holomorphic`` wants
# The first angle is arbitrary, so that no point lies on an axis, where cuts and ties are.
TURNS = np.exp(2j * np.pi * (np.arange(POINTS) + 0.37) / POINTS)
AGAIN = np.arange(POINTS)[::-27]  # points that are visited twice, and then without their imaginary part
LEAST_RISE = 2.0  # in the logarithm of a value, over a doubling of the radius


def not_holomorphic_at(row: ScoreAt, offset: Array) -> dict[Location, bool]:
    """The expressions whose operands are holomorphic inside the circle z + e^{iφ} ``offset``, and whose values are not.

    With each comes whether that is because it ignores an imaginary part.
    """
    around, rounding = row.z + np.outer(TURNS, offset), ROUNDING_ALLOWANCE * row.precision
    points = np.concatenate([around, around[AGAIN], around[AGAIN].real, row.z])
    parts = np.cumsum([POINTS, len(AGAIN), len(AGAIN)])

    def symptom_of(stacked: Array) -> Symptom:
        values, again, _, (at_centre,) = np.split(stacked + 0j, parts)
        # Entries that do not repeat are no function of z: np.empty leaves such ones.
        values = np.where(np.isclose(values[AGAIN], again, rtol=rounding, atol=0).all(axis=0), values, 0)
        lowest, _ = negative_frequencies(values)
        if not (lowest > rounding).any():
            return Symptom.NONE
        if stacked.dtype == bool:
            return Symptom.SWITCH
        if not (flagged := not_holomorphic(values, row.precision)).any():
            return Symptom.UNCLEAR
        # The real part of a holomorphic value keeps its mean, and harms nothing if it is only added up or returned.
        gap = ratio(np.abs((values.mean(axis=0) - at_centre).real), np.abs(values).max(axis=0))
        return Symptom.WEAK if (gap[flagged] <= rounding).all() else Symptom.PLAIN

    def drops_imaginary_part(series: Series) -> bool:
        if (stacked := _stacked(series)) is None or stacked.dtype.kind not in "fc":
            return False
        _, again, of_real_part, _ = np.split(stacked, parts)
        return bool(np.allclose(again, of_real_part, rtol=rounding, atol=0, equal_nan=True))

    found = _origins_at(row, points, symptom_of)
    return {location: any(map(drops_imaginary_part, values)) for location, values in found.items()}


def has_frequencies_at(row: ScoreAt, offset: Array, share: float, *, high: bool) -> list[Location]:
    """The expressions with negative frequencies of this ``share`` of their size on a circle, whose operands have less.

    The ``high`` ones are rounding error. On a tiny circle about a pole, the low ones are nearly all that there is.
    """

    def symptom_of(stacked: Array) -> Symptom:
        lowest, highest = negative_frequencies(stacked)
        return plain_if(((highest if high else lowest) > share).any())

    return list(_origins_at(row, row.z + np.outer(TURNS, offset), symptom_of))


def grows_at(row: ScoreAt, offset: Array, rings: Array, order: int) -> list[Location]:
    """The expressions that grow like exp(r^order) or faster, while their operands do not.

    ``rings`` (3, k) are multiples of the ``offset``, at radii that double from one ring to the next.
    """

    def symptom_of(stacked: Array) -> Symptom:
        peaks = np.abs(stacked + 0j).reshape(*rings.shape, -1).max(axis=1)
        before, last = np.diff(np.log(peaks + TINY), axis=0)
        return plain_if(((last > LEAST_RISE) & (last > 2 ** (order - 0.5) * before)).any())

    return list(_origins_at(row, row.z + np.outer(rings, offset), symptom_of))


def _origins_at(row: ScoreAt, points: Array, symptom_of: Callable[[Array], Symptom]) -> dict[Location, list[Series]]:
    """``symptom_of`` gets an expression's values (points, entries), unless a mask changes their shape."""
    # A batch has two equal rows, since a batch of one may be squeezed to another shape.
    copies = 1 if row.score.form is Form.ROW else 2
    runs = [partial(row.score, row.theta, np.tile(q, (copies, 1)), repeat(row.y, copies)) for q in points + 0j]
    return origins(runs, lambda series: Symptom.UNCLEAR if (values := _stacked(series)) is None else symptom_of(values))


def _stacked(series: Series) -> Array | None:
    """(runs, entries), or None if the shape changes from run to run, as it does under a mask."""
    if len({array.shape for array in series}) > 1:
        return None
    return np.array(series).reshape(len(series), series[0].size)
