"""Where a score breaks each rule of the contract. Each function gives the places, or nothing if it cannot tell."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FrameType
from typing import Any

import numpy as np

from ..._util.arrays import Array, take
from ..._util.location import Location
from ..._util.precision import ROUNDING_ALLOWANCE, SINGLE
from ..._util.source import UsersCode, location_at, where_raised
from ...method.adapter import Score, ScoreFunction
from .origins import Series, Symptom, origins
from .recording import Run, tracing

REPEATS = 8  # runs among which hidden randomness should show
ROWS, SOME_ROWS = 11, [7, 2, 5, 8, 3]  # of a batch, and those that are then given alone
SAME_VALUE = ROUNDING_ALLOWANCE * SINGLE / 100  # a relative gap of some 45 units in the last place of single precision

Places = tuple[Location, ...]


def returns_at(run: Run) -> Places:
    """The statement by which the outermost of the user's functions returns."""
    is_users, found = UsersCode(), []

    def on_event(frame: FrameType, event: str, argument: Any) -> Any:
        if event == "return":
            found.append(location_at(frame.f_code, frame.f_lasti))
        return on_event

    with suppress(Exception), tracing(lambda frame, *_: on_event if is_users(frame) else None):
        run()
        return tuple(found[-1:])
    return ()


def writes_to_theta_at(function: ScoreFunction, theta: Array, *data: Array) -> Places:
    """The first write to θ, which raises once θ is read-only."""
    frozen = theta.copy()
    frozen.flags.writeable = False
    try:
        function(frozen, *data)
    except Exception as error:
        return where_raised(error)
    return ()


def not_finite_at(score: Score, theta: Array, z: Array, y: Array | None) -> Places:
    """Where NaN or infinity first appears, on rows that all give one."""

    def symptom_of(series: Series) -> Symptom:
        if np.isfinite(series[0]).all():
            return Symptom.NONE
        return Symptom.PLAIN if series[0].ndim or np.isnan(series[0]) else Symptom.WEAK  # np.inf may be a bound

    return _places([partial(score, theta, z, y)], symptom_of)


def not_real_at(score: Score, theta: Array, z: Array, y: Array | None) -> Places:
    """Where an imaginary part first appears, on real rows."""
    return _places([partial(score, theta, z, y)], lambda series: _plain_if(series[0].imag.any()))


def varies_at(run: Run) -> Places:
    """Where identical calls first differ."""

    def symptom_of(series: Series) -> Symptom:
        return _plain_if(not all(np.array_equal(series[0], other, equal_nan=True) for other in series))

    return _places([run] * REPEATS, symptom_of)


def couples_rows_at(score: Score, theta: Array, z: Array, y: Array | None) -> Places:
    """Where a value first depends on which other rows are in the batch."""
    every = np.arange(ROWS) % len(z)

    def symptom_of(series: Series) -> Symptom:
        among_all, alone = series
        if among_all.ndim != alone.ndim:
            return Symptom.UNCLEAR
        for axis, lengths in enumerate(zip(among_all.shape, alone.shape, strict=True)):
            if lengths == (ROWS, len(SOME_ROWS)):
                among_all = among_all.take(SOME_ROWS, axis)
        if among_all.shape != alone.shape:
            return Symptom.UNCLEAR
        rounding = SAME_VALUE * np.abs(alone * 1.0).max(initial=0)
        if np.allclose(among_all, alone, rtol=0, atol=rounding, equal_nan=True):
            return Symptom.NONE
        return Symptom.WEAK if alone.dtype.kind == "i" else Symptom.PLAIN  # len(z) may only size an array

    return _places([partial(score, theta, z[rows], take(y, rows)) for rows in (every, every[SOME_ROWS])], symptom_of)


def _places(runs: list[Run], symptom_of: Callable[[Series], Symptom]) -> Places:
    return tuple(origin.location for origin in origins(runs, symptom_of))


def _plain_if(shows: object) -> Symptom:
    return Symptom.PLAIN if shows else Symptom.NONE
