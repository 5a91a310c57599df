"""Where a score breaks each rule of the contract. Each function gives the places, or nothing if it cannot tell."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

import numpy as np

from ..._util.arrays import Array, take
from ..._util.location import Location
from ..._util.precision import SINGLE
from ..._util.source import UsersCode, location_at
from ...method.adapter import Score
from .origins import Series, Symptom, origins, plain_if
from .recording import Call, tracing

REPEATS = 30  # calls among which hidden randomness should show: on a few rows, two with dropout often agree by luck
ROWS = 11  # of a batch, whose odd rows are then given alone and in reverse
SAME_VALUE = 100 * SINGLE  # a relative gap that a few operations in single precision may leave

Places = tuple[Location, ...]


def returns_at(run: Call) -> Places:
    """The statement by which the outermost of the user's functions returns."""
    is_users, found = UsersCode(), []

    def on_event(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "return":
            found.append(location_at(frame.f_code, frame.f_lasti))
        return on_event if is_users(frame) else None

    with suppress(Exception), tracing(on_event):
        run()
        return tuple(found[-1:])
    return ()


def first_shows_at(run: Call, is_faulty: Callable[[Array], Array]) -> Places:
    """Where an entry that ``is_faulty``, such as a NaN, first appears."""

    def symptom_of(series: Series) -> Symptom:
        (value,) = series
        symptom = plain_if(is_faulty(value).any())
        return min(symptom, Symptom.WEAK) if not value.ndim and np.isinf(value) else symptom  # np.inf may be a bound

    return tuple(origins([run], symptom_of))


def varies_at(run: Call) -> Places:
    """Where identical calls first differ."""

    def symptom_of(series: Series) -> Symptom:
        return plain_if(not all(np.array_equal(series[0], other, equal_nan=True) for other in series))

    return tuple(origins([run] * REPEATS, symptom_of))


def couples_rows_at(score: Score, theta: Array, z: Array, y: Array | None) -> Places:
    """Where a value first depends on which other rows are in the batch."""
    every, some = np.arange(ROWS) % len(z), np.arange(ROWS)[-2::-2]

    def symptom_of(series: Series) -> Symptom:
        among_all, alone = series
        for axis, lengths in enumerate(zip(among_all.shape, alone.shape, strict=False)):
            if lengths == (ROWS, len(some)):
                among_all = among_all.take(some, axis)
        if among_all.shape != alone.shape:
            return Symptom.UNCLEAR
        rounding = SAME_VALUE * np.abs(alone * 1.0).max(initial=0)
        if np.allclose(among_all, alone, rtol=0, atol=rounding, equal_nan=True):
            return Symptom.NONE
        return Symptom.WEAK if alone.dtype.kind == "i" else Symptom.PLAIN  # len(z) may only size an array

    return tuple(origins([partial(score, theta, z[rows], take(y, rows)) for rows in (every, every[some])], symptom_of))
