"""Measurements that hold up on a busy machine."""

import time
import tracemalloc
from collections.abc import Callable

Row = tuple[str, str, str, float]  # work, compared with, target, measured
Work = Callable[[], object]


def best_seconds(*works: Work, rounds: int = 7, clock: Callable[[], float] = time.process_time) -> list[float]:
    """The least time that each takes. They take turns, so that a busy spell slows all of them."""
    best = [float("inf")] * len(works)
    for _ in range(rounds):
        for i, work in enumerate(works):
            start = clock()
            work()
            best[i] = min(best[i], clock() - start)
    return best


def peak_bytes(work: Work) -> int:
    """The most that Python and NumPy hold at once during ``work``, beyond what they held before."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
