"""The conditions under which a score is examined: no warnings, and one BLAS thread.

Warning filters belong to the whole process. Saving and restoring them, as ``warnings.catch_warnings`` does,
goes wrong when threads overlap: the last to leave restores what another thread had set. The same goes
for the number of BLAS threads.
"""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

_depth = ContextVar("quiet_depth", default=0)
_is_working = ContextVar("is_working", default=False)
_limits: list[Any] = []  # one for each thread that is working, with the numbers of threads that it found
_limits_lock = threading.Lock()


class _MatchesWhileQuiet(type):
    def __subclasscheck__(cls, subclass: type) -> bool:
        return _depth.get() > 0


class QuietWarning(Warning, metaclass=_MatchesWhileQuiet):
    """In a filter, this category matches every warning of a thread that is inside ``quietly``, and no other."""


IGNORE_WHILE_QUIET = ("ignore", None, QuietWarning, None, 0)


@contextmanager
def quietly() -> Iterator[None]:
    """Mutes this thread's warnings. Trial inputs overflow and cast on purpose, and are judged by their values."""
    filters: Any = warnings.filters
    filters.insert(0, IGNORE_WHILE_QUIET)
    token = _depth.set(_depth.get() + 1)
    try:
        with np.errstate(all="ignore"):
            yield
    finally:
        _depth.reset(token)
        with suppress(ValueError):  # the filters were reset meanwhile
            filters.remove(IGNORE_WHILE_QUIET)


def quiet_depth() -> int:
    """How many calls of ``quietly`` this thread is inside. Every trial of a score adds one."""
    return _depth.get()


@contextmanager
def working() -> Iterator[None]:
    """No warnings, and one BLAS thread: workers do not multiply threads, and sums keep their order."""
    with quietly(), nullcontext() if _is_working.get() else _one_thread():
        yield


@contextmanager
def _one_thread() -> Iterator[None]:
    """A thread that leaves lifts the latest limit, and not its own, so the last one restores what the first found."""
    with _limits_lock:
        _limits.append(_thread_pools().limit(limits=1))
    token = _is_working.set(True)
    try:
        yield
    finally:
        _is_working.reset(token)
        with _limits_lock, _limits.pop():
            pass


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
