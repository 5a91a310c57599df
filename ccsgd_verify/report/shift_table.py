"""What a table of shifts holds, in the terminal and on the page alike."""

from collections.abc import Sequence

from ..results import Shift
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


def estimate_text(shift: Shift, value: float | None) -> str:
    """One of a shift's three estimates."""
    return "none found" if value is None else shift.figure(value)
