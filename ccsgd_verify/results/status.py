"""How a case is shown to a reader: its verdict, refined by whether a failure was expected and it ran."""

from collections import Counter
from collections.abc import Iterable
from enum import Enum
from functools import cached_property


class Status(Enum):
    """In order of need for attention. Each has a word, and a symbol for the page."""

    FAIL = "fail", "✕"
    INCONCLUSIVE = "inconclusive", "?"
    UNFINISHED = "unfinished", "…"
    MISSING = "missing", "∅"
    PASSED_AFTER_ALL = "passed after all", "!"
    EXPECTED_FAILURE = "expected failure", "⊗"
    PASS = "pass", "✓"
    SKIPPED = "skipped", "–"

    def __init__(self, word: str, symbol: str) -> None:
        self.word, self.symbol = word, symbol

    @cached_property
    def rank(self) -> int:
        """0 for the most urgent."""
        return list(Status).index(self)


UNSETTLED = (Status.FAIL, Status.INCONCLUSIVE)


def most_urgent(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=lambda status: status.rank)


def tally(statuses: Iterable[Status]) -> dict[Status, int]:
    counts = Counter(statuses)
    return {status: counts[status] for status in Status if counts[status]}
