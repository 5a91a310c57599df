"""Runs the user's code several times, and keeps the value of each expression in each run."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from numbers import Number
from threading import get_ident
from types import CodeType, FrameType
from typing import Any

import numpy as np

from ..._util.arrays import Array
from ..._util.source import UsersCode
from .instrument import Role, Site, instrumented

LARGEST_VALUE = 20_000  # numbers in an array; a larger one is a table of constants more often than not
MOST_NUMBERS, MOST_STEPS = 10**7, 10**6  # in all runs together: some 300 MB, and a few seconds
LONGEST_LIST, DEEPEST_LIST = 256, 3

Key = tuple[int, int]  # a site's position, and how often it was passed before in the same run
Run = Callable[[], object]


class TooLongError(Exception):
    """The score does too much to be recorded."""


@dataclass(frozen=True)
class Step:
    """One evaluation of a site: the arrays in its value, and the steps that were its operands."""

    arrays: tuple[Array, ...]
    operands: tuple[Key, ...]


@dataclass(frozen=True)
class Recording:
    """The steps of each run in the order in which they ended, and the keys of those that gave its result."""

    sites: list[Site]
    runs: list[dict[Key, Step]]
    results: list[Key]


def record(runs: Sequence[Run]) -> Recording:
    """Calls each of the ``runs``, and records the user's code that it reaches."""
    recorder = _Recorder()
    logs, results = [], []
    with instrumented(_users_codes(runs[0]), recorder, recorder.sites):
        for run in runs:
            with recorder.listening():
                run()
            logs.append(recorder.steps)
            results += recorder.unclaimed
    return Recording(recorder.sites, logs, list(dict.fromkeys(results)))


@contextmanager
def tracing(on_call: Callable[[FrameType, str, Any], Any]) -> Iterator[None]:
    """Takes the place of any debugger in this thread for a while."""
    earlier = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(earlier)


def _users_codes(run: Run) -> list[CodeType]:
    is_users, codes = UsersCode(), {}

    def on_call(frame: FrameType, event: str, argument: Any) -> None:
        if is_users(frame):
            codes[id(frame.f_code)] = frame.f_code

    with tracing(on_call):
        run()
    return list(codes.values())


def arrays_in(value: object, depth: int = DEEPEST_LIST) -> tuple[Array, ...]:
    """Copies of the numbers and arrays that a value is or holds."""
    if isinstance(value, list | tuple | dict):
        items = value.values() if isinstance(value, dict) else value
        is_small = depth and len(value) <= LONGEST_LIST
        return tuple(array for item in items for array in arrays_in(item, depth - 1)) if is_small else ()
    if isinstance(value, Number) or hasattr(type(value), "__array__"):
        with suppress(Exception):  # a traced or differentiated tensor gives no values
            array = np.asarray(value)
            if array.dtype.kind in "biufc" and array.size <= LARGEST_VALUE:
                return (array.copy(),)
    return ()


class _Recorder:
    """A step's operands are the steps that ended since it began, and that no other step has claimed."""

    def __init__(self) -> None:
        self.sites: list[Site] = []
        self.thread: int | None = None  # others may run the same functions meanwhile, and are not recorded
        self.numbers_kept = self.steps_kept = 0

    @contextmanager
    def listening(self) -> Iterator[None]:
        self.steps: dict[Key, Step] = {}
        self.unclaimed: list[Key] = []
        self.begun: dict[int, list[int]] = defaultdict(list)
        self.passes: Counter[int] = Counter()
        self.thread = get_ident()
        try:
            yield
        finally:
            self.thread = None

    def begin(self, site: int) -> int:
        if self.thread == get_ident():
            self.begun[site].append(len(self.unclaimed))
        return site

    def end(self, site: int, value: Any) -> Any:
        if self.thread == get_ident():
            start = self.begun[site].pop()
            operands, self.unclaimed[start:] = self.unclaimed[start:], []
            self._add(site, arrays_in(value), operands)
        return value

    def _add(self, site: int, arrays: tuple[Array, ...], operands: Sequence[Key]) -> None:
        self.numbers_kept += sum(array.size for array in arrays)
        self.steps_kept += 1
        if self.numbers_kept > MOST_NUMBERS or self.steps_kept > MOST_STEPS:
            raise TooLongError
        key = site, self.passes[site]
        self.passes[site] += 1
        self.steps[key] = Step(arrays, tuple(operands))
        if self.sites[site].role not in (Role.STATEMENT, Role.WRITE):
            self.unclaimed.append(key)
