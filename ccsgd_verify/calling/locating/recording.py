"""Runs the user's code several times, and keeps the value of each expression in each run."""

import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from numbers import Number
from threading import get_ident
from types import FrameType
from typing import Any

import numpy as np

from ..._util.arrays import Array
from ..._util.source import Span, UsersCode
from .instrument import Role, Site, instrumented

# Numbers in an array, and items in a list. A larger one is a table of constants more often than not.
LARGEST_ARRAY, LONGEST_LIST = 20_000, 256
MOST_BYTES = 200e6  # of the values of all runs together, which take a few seconds to record

Call = Callable[[], object]


@dataclass(eq=False)
class Step:
    """The k-th evaluation of a site: the arrays in its value in each run that got there, and its operands in order."""

    role: str
    file: str
    span: Span
    function: str
    values: list[list[Array]] = field(default_factory=list)
    operands: dict["Step", None] = field(default_factory=dict)


def record(runs: Sequence[Call]) -> tuple[list[Step], list[Step]]:
    """The steps of the user's code that the ``runs`` reach, in the order in which they ended, and their results."""
    is_users, codes, recorder, results = UsersCode(), {}, _Recorder(), []

    def on_call(frame: FrameType, *_: object) -> None:
        if is_users(frame):
            codes[id(frame.f_code)] = frame.f_code

    with tracing(on_call):
        runs[0]()
    with instrumented(codes.values(), recorder):
        for run in runs:
            results += recorder.results_of(run)
    return list(recorder.steps.values()), results


@contextmanager
def tracing(on_call: Callable[[FrameType, str, Any], Any]) -> Iterator[None]:
    """Takes the place of any debugger in this thread for a while."""
    earlier = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(earlier)


def _arrays_in(value: object) -> list[Array]:
    """Copies of the numbers and arrays that a value is or holds."""
    if isinstance(value, list | tuple | dict) and len(value) <= LONGEST_LIST:
        items = value.values() if isinstance(value, dict) else value
        return [array for item in items for array in _arrays_in(item)]
    if isinstance(value, Number) or hasattr(type(value), "__array__"):
        with suppress(Exception):  # a traced or differentiated tensor gives no values
            array = np.asarray(value)
            if array.dtype.kind in "biufc" and array.size <= LARGEST_ARRAY:
                return [array.copy()]
    return []


class _Recorder:
    """A step's operands are the steps that ended since it began, and that no other step has claimed."""

    def __init__(self) -> None:
        self.steps: dict[tuple[Site, int], Step] = {}
        self.begun: dict[Site, list[int]] = defaultdict(list)
        self.thread: int | None = None  # others may run the same functions meanwhile, and are not recorded
        self.bytes_kept = 0

    def results_of(self, run: Call) -> list[Step]:
        self.unclaimed: list[Step] = []
        self.passes: Counter[Site] = Counter()
        self.thread = get_ident()
        try:
            run()
        finally:
            self.thread = None
        return self.unclaimed

    def begin(self, site: Site) -> Site:
        if self.thread == get_ident():
            self.begun[site].append(len(self.unclaimed))
        return site

    def end(self, site: Site, value: Any) -> Any:
        if self.thread != get_ident():
            return value
        arrays, start = _arrays_in(value), self.begun[site].pop()
        self.bytes_kept += sum(map(sys.getsizeof, [arrays, *arrays]))
        if self.bytes_kept > MOST_BYTES:
            raise MemoryError("The score does too much to be recorded.")
        self.passes[site] += 1
        step = self.steps.setdefault((site, self.passes[site]), Step(*site, sys._getframe(1).f_code.co_name))
        step.values.append(arrays)
        step.operands.update(dict.fromkeys(self.unclaimed[start:]))
        self.unclaimed[start:] = [] if step.role == Role.STATEMENT else [step]
        return value
