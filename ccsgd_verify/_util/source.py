"""Tells the user's code from that of libraries, and quotes it."""

import linecache
import os
import sysconfig
from dis import opname
from itertools import islice
from pathlib import Path
from types import CodeType, FrameType

from .location import Location
from .redaction import quoted_code

PACKAGE = __name__.partition(".")[0]
# Installed packages that a score may be made with, and that hold nobody's score.
TOOLS = {"autograd", "formulaic", "jax", "jaxlib", "narwhals", "numba", "numpy", "pandas", "scipy", "torch"}
INSTALLED = (sysconfig.get_path("purelib") + os.sep, sysconfig.get_path("platlib") + os.sep)
STANDARD_LIBRARY = (sysconfig.get_path("stdlib") + os.sep, "<frozen")

# The first line, the last, and the offsets in each at which some code starts and ends, as ``co_positions`` has them.
Span = tuple[int | None, int | None, int | None, int | None]


class UsersCode:
    """Says whether a frame is the user's. Ask it of frames in the order in which they were called.

    Code is the user's unless it is installed. The first installed package that this one calls, if it is not a known
    tool, is where the user keeps their score.
    """

    def __init__(self) -> None:
        self.home: str | None = None

    def __call__(self, frame: FrameType) -> bool:
        code, package = frame.f_code, _package(frame)
        is_generated = code.co_filename.startswith("<")
        file = str(frame.f_globals.get("__file__") or code.co_filename) if is_generated else code.co_filename
        if package == PACKAGE or package in TOOLS or (is_generated and code.co_name == "<module>"):
            return False
        if file.startswith(INSTALLED):
            self.home = self.home or package
            return package == self.home
        if file.startswith(STANDARD_LIBRARY):
            return False
        self.home = self.home or package
        return True


def location_in(path: str, span: Span, function: str) -> Location:
    """The place of a span in a file, with its text if the source is at hand. Without offsets, the whole line."""
    first, last, start, end = span
    lines, text = linecache.getlines(path), ""
    first, last = first or 0, last or first or 0
    if 0 < first <= last <= len(lines):
        # The offsets count bytes.
        start = len(lines[first - 1].encode()[: start or 0].decode(errors="ignore"))
        end = len(lines[last - 1].encode()[:end].decode(errors="ignore"))
        text = quoted_code("".join(lines), (first, start), (last, end))
    file = Path(path)
    name = "a notebook cell" if file.parent.name.startswith("ipykernel_") else file.name
    return Location(name, first, text, function)


def location_at(code: CodeType, offset: int) -> Location:
    """The place of the instruction at an offset in the bytecode."""
    span = next(islice(code.co_positions(), max(offset, 0) // 2, None))
    return location_in(code.co_filename, span, code.co_name)


def where_raised(error: BaseException) -> tuple[Location, ...]:
    """The last expression of the user's that an exception came through, or nothing if there is none."""
    is_users, found = UsersCode(), None
    traceback = error.__traceback__
    while traceback is not None:
        found = traceback if is_users(traceback.tb_frame) else found
        traceback = traceback.tb_next
    return () if found is None else (location_at(found.tb_frame.f_code, found.tb_lasti),)


def is_our_refusal(error: BaseException) -> bool:
    """Whether a raise statement of this package made the exception, so that its words are ours."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or _package(last.tb_frame) != PACKAGE:
        return False
    return opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _package(frame: FrameType) -> str:
    return module_of(frame).partition(".")[0]
