"""What a table of shifts holds, in the terminal and on the page alike."""

import math
from collections.abc import Sequence

from ..results import Chart, Mark, Series, Shift
from ..results.scope import MOST_LINES

HEADINGS = ("estimate of", "without error", "by CCSGD", "uncorrected")
# By ``Shift.matters``, the most urgent first.
IMPORTANCE = {True: "matters", None: "may matter", False: "negligible"}


def largest_shifts(shifts: Sequence[Shift]) -> list[Shift]:
    """As many as a table holds, in their own order: those that matter, then those that may, then the largest."""

    def urgency(shift: Shift) -> tuple[int, float]:
        moves = [abs(value - shift.clean) for value in (shift.corrected, shift.uncorrected) if value is not None]
        return list(IMPORTANCE).index(shift.matters), -max(moves, default=0)

    return sorted(sorted(shifts, key=urgency)[:MOST_LINES], key=shifts.index)


def shift_chart(shifts: Sequence[Shift]) -> Chart:
    """The very figures of the table."""
    shown = largest_shifts(shifts)
    x = tuple(range(len(shown)))
    corrected = tuple(math.nan if one.corrected is None else one.corrected - one.clean for one in shown)
    uncorrected = tuple(math.nan if one.uncorrected is None else one.uncorrected - one.clean for one in shown)
    series = Series("CCSGD", "measured", x, corrected), Series("uncorrected SGD", "control", x, uncorrected)
    names, marks = tuple(one.name for one in shown), (Mark("no shift", "y", 0.0),)
    return Chart("Where training ends", "", "shift from the estimate without error", series, marks, categories=names)
