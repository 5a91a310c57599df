"""An axis of a chart: which values it can show, where they go, and its ticks.

Matplotlib's locators choose the ticks. Its logarithmic scale is not used: it raises OverflowError on the values of a
run that diverged, writes 0.002 as 2×10⁻³ in mathtext, and takes twice as long to draw. So a logarithmic axis is a
linear one over the exponents.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from matplotlib.ticker import LogLocator, MaxNLocator

from .wording import rounded

LARGEST = 1e280  # beyond it an axis's margins may overflow; below its inverse, Matplotlib takes a range for empty
MARGIN = 0.06  # of the data's range, so that no point sits on the frame
DIGITS = 5  # of a tick's label
LEAST_SPAN = 1e-3  # relative to the values: that many digits then tell the ticks apart
TICKS = 6  # intervals at most: more labels collide on a phone
# The decades that a logarithmic axis must span in order to hold two ticks of each kind.
DECADES_FOR_POWERS, DECADES_FOR_1_2_5 = 2.3, 0.8
PLAIN_EXPONENTS = (-4, 5)  # between these, 0.001 reads better than 10⁻³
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
    """Its ends are exponents of ten if ``log``."""

    low: float
    high: float
    log: bool

    @classmethod
    def around(cls, values: Iterable[float], log: bool) -> "Axis":
        """An axis that holds, with a margin, those of the values that have a position."""
        places = [place for value in values if math.isfinite(place := position(value, log))] or [0.0]
        low, high = min(places), max(places)
        size = 1.0 if log else max(abs(low), abs(high))
        if high - low < 1 / LARGEST:
            margin = size / 2 if size > 1 / LARGEST else 1.0
        else:
            margin = max(MARGIN * (high - low), LEAST_SPAN * size)
        return cls(low - margin, high + margin, log)

    @property
    def span(self) -> float:
        return self.high - self.low

    def place(self, value: float) -> float:
        """The position of a point, or NaN, which leaves a gap, if it has none."""
        place = position(value, self.log)
        return place if math.isfinite(place) else math.nan

    def reach(self, value: float) -> float:
        """The position of the end of a band: one that is off the axis runs to the frame."""
        place = position(value, self.log)
        return place if math.isnan(place) else min(max(place, self.low), self.high)

    def ticks(self) -> dict[float, str]:
        """The labels by their positions."""
        span = self.span
        locator = MaxNLocator(TICKS, steps=[1, 2, 5, 10])
        if not self.log:
            # The locator's zero may carry a rounding error, which would be printed.
            values = [0.0 if abs(value) < 1e-9 * span else value for value in locator.tick_values(self.low, self.high)]
            ticks = {value: rounded(value, DIGITS) for value in values}
        elif span > DECADES_FOR_POWERS:
            locator.set_params(integer=True)
            plain = PLAIN_EXPONENTS[0] < self.low and self.high < PLAIN_EXPONENTS[1]
            powers = locator.tick_values(self.low, self.high)
            ticks = {power: _power_label(round(power), plain=plain) for power in powers}
        else:
            finer = LogLocator(subs=(1, 2, 5), numticks=TICKS) if span > DECADES_FOR_1_2_5 else locator
            values = list(finer.tick_values(10**self.low, 10**self.high))
            ticks = {math.log10(value): rounded(value, DIGITS) for value in values if value > 0}
        return {float(place): label for place, label in ticks.items() if self.low <= place <= self.high}


def _power_label(power: int, *, plain: bool) -> str:
    return rounded(10.0**power, DIGITS) if plain else "10" + str(power).translate(SUPERSCRIPTS)
