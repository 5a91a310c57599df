"""An axis of a chart: which values it can show, where they go, and its ticks.

A logarithmic axis is drawn as a linear one over exponents. That is several times faster than matplotlib's
own, and does not overflow on the values of a run that diverged.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from matplotlib.ticker import MaxNLocator

LARGEST = 1e300  # beyond it the width of an axis overflows; below its inverse, the step between ticks is lost
MARGIN = 0.06  # of the data's range, so that no point sits on the frame
LEAST_SPAN = 1e-3  # relative to the values: five digits then tell the ticks apart
TICKS = 6  # intervals at most: more labels collide on a phone
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def position(value: float, log: bool) -> float:
    """Where ``value`` goes: infinite if it is off the axis at that end, NaN if it is NaN."""
    if abs(value) > LARGEST:
        return math.copysign(math.inf, value)
    if log:
        return -math.inf if value < 1 / LARGEST else math.log10(value)
    return value


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    log: bool

    @classmethod
    def around(cls, values: Iterable[float], log: bool) -> "Axis":
        places = [place for value in values if math.isfinite(place := position(value, log))] or [0.0]
        low, high = min(places), max(places)
        size = 1.0 if log else max(abs(low), abs(high))
        if high - low < 1 / LARGEST:
            margin = size / 2 if size > 1 / LARGEST else 1.0
        else:
            margin = max(MARGIN * (high - low), LEAST_SPAN * size)
        return cls(low - margin, high + margin, log)

    def place(self, value: float) -> float:
        """The position of a point, or NaN, which leaves a gap, if it has none."""
        place = position(value, self.log)
        return place if math.isfinite(place) else math.nan

    def reach(self, value: float) -> float:
        """The position of the end of a band: one that is off the axis runs to the frame."""
        place = position(value, self.log)
        return place if math.isnan(place) else min(max(place, self.low), self.high)

    def ticks(self) -> dict[float, str]:
        if not self.log:
            ticks = {value: _label(value) for value in _round_values(self.low, self.high)}
        elif self.high - self.low > 2.3:  # at least two powers of ten
            powers = _round_values(self.low, self.high, integer=True)
            ticks = {power: _power_label(round(power), plain=self.low > -4 and self.high < 5) for power in powers}
        elif self.high - self.low > 0.8:  # at least two of 1, 2, 5, 10
            decades = range(math.floor(self.low), math.ceil(self.high))
            ticks = {k + math.log10(digit): _label(digit * 10.0**k) for k in decades for digit in (1, 2, 5)}
        else:
            values = _round_values(10**self.low, 10**self.high)
            ticks = {math.log10(value): _label(value) for value in values if value > 0}
        return {place: label for place, label in ticks.items() if self.low <= place <= self.high}


def _round_values(low: float, high: float, *, integer: bool = False) -> list[float]:
    # The locator takes any range under 1e-13 for an empty one, and biases are often smaller.
    unit = 1.0 if integer else 10.0 ** math.floor(math.log10(high - low))
    locator = MaxNLocator(TICKS, steps=[1, 2, 5, 10], integer=integer)
    return [round(float(value), 9) * unit + 0.0 for value in locator.tick_values(low / unit, high / unit)]


def _label(value: float) -> str:
    digits, _, power = f"{value:.5g}".partition("e")
    return (f"{digits}e{int(power)}" if power else digits).replace("-", "−")


def _power_label(power: int, *, plain: bool) -> str:
    return _label(10.0**power) if plain else "10" + str(power).translate(SUPERSCRIPTS)
