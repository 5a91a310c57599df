"""Measurements that hold up on a busy machine."""

import resource
import sys
import time
import tracemalloc
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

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


def peak_resident_bytes(work: Work) -> int:
    """The most memory that a new process holds while it does ``work``, a function at the top of a module."""
    # A process that is spawned from this one would start with this one's peak.
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        return pool.submit(_peak_after, work).result()


def _peak_after(work: Work) -> int:
    work()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
