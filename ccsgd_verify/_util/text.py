"""Numbers, counts and exceptions in words."""

from __future__ import annotations

import os
import sysconfig
import traceback
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # reading a stored report loads no NumPy
    from .arrays import Array


def vector(values: Array) -> str:
    """The first six values, to three digits."""
    return "(" + ", ".join(f"{value:.3g}" for value in values[:6]) + (", …)" if len(values) > 6 else ")")


def describe_error(error: BaseException) -> str:
    """An exception from someone's code in one clause, with the last line outside a library that it came through."""
    text = f"{type(error).__name__}: {str(error).strip().rstrip('.')}"
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        code = frame.f_code
        if not code.co_filename.startswith(_library_folders()):
            return f"{text} ({Path(code.co_filename).name}, line {line}, in {code.co_name})"
    return text


@cache
def _library_folders() -> tuple[str, ...]:
    """How the file names of this package, of libraries and of generated code begin."""
    installed = (sysconfig.get_path(kind) for kind in ("purelib", "platlib", "stdlib"))
    return (*(f"{folder}{os.sep}" for folder in (Path(__file__).parents[1], *installed)), "<")


def counted(number: int, noun: str) -> str:
    """Such as "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
