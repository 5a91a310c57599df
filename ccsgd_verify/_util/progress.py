"""Lines that tell how far a long run has got, for a terminal, a notebook or a log alike."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from time import monotonic
from typing import TypeVar

T = TypeVar("T")

QUIET_SECONDS = 5.0  # before the first line, and at least between two
GROWTH = 1.1  # of the time taken, from one line to the next, so that even hours make under a hundred lines


def with_progress_lines(items: Iterable[T], doing: str, total: int) -> Iterator[T]:
    """The items, with a line on standard error now and then as they arrive. A short run writes nothing."""
    start, due = monotonic(), QUIET_SECONDS
    for done, item in enumerate(items, 1):
        yield item
        if done < total and (seconds := monotonic() - start) >= due:
            with suppress(OSError):  # nobody is reading
                print(f"{doing}: {done:,} of {total:,} done after {seconds:,.0f} s", file=sys.stderr, flush=True)
            due = max(seconds + QUIET_SECONDS, GROWTH * seconds)
