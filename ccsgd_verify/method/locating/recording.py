"""Runs the user's code several times, and keeps the value of each expression in each run.

Code whose source is not at hand, such as that typed at a prompt, cannot be recompiled. It is followed line by line
instead: a line's operands are the variables that it reads, and its value is those that it changes.
"""

import dis
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import lru_cache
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
            with recorder.listening(), tracing(_LineTracer(recorder).on_call):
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
        self.line_sites: dict[tuple[object, ...], int] = {}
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
            self.add(site, arrays_in(value), operands)
        return value

    def add(self, site: int, arrays: tuple[Array, ...], operands: Sequence[Key] = ()) -> Key:
        self.numbers_kept += sum(array.size for array in arrays)
        self.steps_kept += 1
        if self.numbers_kept > MOST_NUMBERS or self.steps_kept > MOST_STEPS:
            raise TooLongError
        key = site, self.passes[site]
        self.passes[site] += 1
        self.steps[key] = Step(arrays, tuple(operands))
        if self.sites[site].role not in (Role.STATEMENT, Role.WRITE):
            self.unclaimed.append(key)
        return key

    def line_site(self, frame: FrameType, line: int, role: Role, variable: str = "") -> int:
        site = Site(frame.f_code.co_filename, (line, line, None, None), role, frame.f_code.co_name)
        if (key := (frame.f_code, line, role, variable)) not in self.line_sites:
            self.line_sites[key] = len(self.sites)
            self.sites.append(site)
        return self.line_sites[key]


@dataclass
class _Line:
    """A line that is running: its number, and where its operands start among the unclaimed."""

    number: int
    start: int


@dataclass
class _LineTracer:
    recorder: _Recorder
    is_users: UsersCode = field(default_factory=UsersCode)
    running: dict[FrameType, _Line] = field(default_factory=dict)

    def on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        if not self.is_users(frame):
            return None
        if (caller := frame.f_back) is not None and caller in self.running:  # the arguments arose on its line
            self._add(caller, Role.STATEMENT, arrays_in(dict(frame.f_locals)))
        reports_itself = any(constant is self.recorder for constant in frame.f_code.co_consts)
        return None if reports_itself else self.on_event

    def on_event(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event not in ("line", "return"):
            return self.on_event
        recorder = self.recorder
        variables = {name: arrays_in(value) for name, value in frame.f_locals.items()}
        if (ended := self.running.get(frame)) is not None:
            written = [variables.get(name, ()) for name in _names_on(frame.f_code, ended.number)]
            self._add(frame, Role.WRITE, sum(written, ()))
            role, value = (Role.OPERAND, argument) if event == "return" else (Role.TEST, frame.f_lineno)
            key = self._add(frame, role, arrays_in(value))
            # A line's operands are used up, but the choices that it made bear on all that follows.
            choices = [key for key in recorder.unclaimed[ended.start :] if recorder.sites[key[0]].role is Role.TEST]
            recorder.unclaimed[ended.start :] = dict.fromkeys([*choices, key])
            del self.running[frame]
        if event == "line":
            self.running[frame] = _Line(frame.f_lineno, len(recorder.unclaimed))
            for name in _names_on(frame.f_code, frame.f_lineno):
                recorder.add(recorder.line_site(frame, frame.f_lineno, Role.VARIABLE, name), variables.get(name, ()))
        return self.on_event

    def _add(self, frame: FrameType, role: Role, arrays: tuple[Array, ...]) -> Key:
        line, recorder = self.running[frame], self.recorder
        return recorder.add(recorder.line_site(frame, line.number, role), arrays, recorder.unclaimed[line.start :])


@lru_cache(1024)
def _names_on(code: CodeType, line: int) -> tuple[str, ...]:
    """The local variables that a line reads or writes."""
    names: list[str] = []
    for instruction in dis.get_instructions(code):
        is_local = instruction.opcode in dis.haslocal or instruction.opcode in dis.hasfree
        if is_local and instruction.positions and instruction.positions.lineno == line:
            names += instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval]
    return tuple(dict.fromkeys(names))
