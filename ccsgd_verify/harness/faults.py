"""Tells an exception of the user's code from a fault of ours, and puts ours into words."""

import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path
from traceback import walk_tb
from types import FrameType

from .._util.redaction import redacted
from .._util.source import PACKAGE
from ..method.adapter import ScoreError

# What our own code computes with. A frame of any other package belongs to the user's function.
OUR_LIBRARIES = {PACKAGE, "narwhals", "numpy", "pandas", "scipy", "statsmodels", "threadpoolctl"}
STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
# Subjects call the user's functions, and refuse what they return.
SUBJECTS = re.compile(rf"{PACKAGE}\.problems\.(?!builtin)")


def is_ours(error: BaseException) -> bool:
    """Whether ``error`` arose without passing through the user's code, and is no refusal of that code."""
    if any(isinstance(link, ScoreError) for link in _with_causes(error)):
        return False
    frames = [frame for link in _with_causes(error) for frame, _ in walk_tb(link.__traceback__)]
    if frames and SUBJECTS.match(_module(frames[-1])):
        return False
    return all(map(_is_our_frame, frames))


def traceback_text(error: BaseException) -> str:
    """A traceback that names modules and not files, so that a report shows no folder of the user's machine."""
    lines = ["Traceback (most recent call last):"]
    for frame, line in walk_tb(error.__traceback__):
        lines.append(f"  {_module(frame)}, line {line}, in {frame.f_code.co_name}")
    lines.append(f"{type(error).__name__}: {redacted(str(error))}")
    return "\n".join(lines)


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _is_our_frame(frame: FrameType) -> bool:
    file = Path(frame.f_code.co_filename)
    in_standard_library = file.is_relative_to(STANDARD_LIBRARY) and "site-packages" not in file.parts
    frozen = frame.f_code.co_filename.startswith("<frozen")
    return in_standard_library or frozen or _module(frame).partition(".")[0] in OUR_LIBRARIES
