"""One axis of a chart: where a value lies on it, and its ticks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from .wording import rounded

LARGEST = 1e200  # nearer to the largest float, margins and ticks overflow
TICKS = 6  # intervals at most: more labels collide on a phone
DIGITS = 5  # of a tick's label
ROUND = (1, 2, 5)


@dataclass(frozen=True)
class Axis:
    """``low`` and ``high`` are logarithms if it ``is_log``. They lie at the picture's ``start`` and ``end``."""

    low: float
    high: float
    is_log: bool
    start: float
    end: float

    @classmethod
    def holding(cls, values: Iterable[float], is_log: bool, start: float, end: float) -> Self:
        """With a margin, and so wide at least that the digits of the labels tell the ticks apart."""
        shown = [_scaled(value, is_log) for value in values if _can_show(value, is_log)] or [0]
        low, high = min(shown), max(shown)
        size = 1 if is_log or max(-low, high) < 1 / LARGEST else max(-low, high)
        margin = max((high - low) / 20, size * 10 ** (2 - DIGITS))
        return cls(low - margin, high + margin, is_log, start, end)

    def place(self, value: float) -> float:
        """NaN if the axis cannot show the value."""
        if not _can_show(value, self.is_log):
            return math.nan
        return self.start + (self.end - self.start) * (_scaled(value, self.is_log) - self.low) / (self.high - self.low)

    def reach(self, value: float) -> float:
        """The place of an interval's end. One that is off the axis runs to the frame."""
        if _can_show(value, self.is_log) or math.isnan(value):
            return self.place(value)
        return self.end if value > 1 else self.start

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The place and the label of each."""
        decades = self.high - self.low
        if not self.is_log:
            values = _round_numbers(self.low, self.high)
        elif decades > 2:
            values = [10**power for power in _round_numbers(self.low, self.high) if power % 1 == 0]
        elif 10**decades > max(ROUND):
            powers = range(math.floor(self.low), math.ceil(self.high))
            values = [
                k * 10**power for power in powers for k in ROUND if self.low <= power + math.log10(k) <= self.high
            ]
        else:
            values = _round_numbers(10**self.low, 10**self.high)
        return [(self.place(value), rounded(value, DIGITS)) for value in values if _can_show(value, self.is_log)]


def _can_show(value: float, is_log: bool) -> bool:
    return (1 / LARGEST if is_log else -LARGEST) <= value <= LARGEST


def _scaled(value: float, is_log: bool) -> float:
    return math.log10(value) if is_log else value


def _round_numbers(low: float, high: float) -> list[float]:
    """The multiples, between two numbers, of the least round step that gives few enough."""
    least = (high - low) / TICKS
    unit = 10.0 ** math.floor(math.log10(least))
    step = next(k * unit for k in (*ROUND, 10) if k * unit >= least)
    return [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]
