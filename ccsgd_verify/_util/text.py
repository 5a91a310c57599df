"""Numbers, counts and exceptions in words."""

from __future__ import annotations

import sysconfig
import traceback
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # reading a stored report loads no NumPy
    from .arrays import Array


def vector(values: Array) -> str:
    return "(" + ", ".join(f"{value:.3g}" for value in values[:6]) + (", …)" if len(values) > 6 else ")")


def describe_error(error: BaseException) -> str:
    """An exception from someone's code in one clause, with the last line outside a library that it came through."""
    installed = (str(Path(__file__).parents[1]), sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"), "<")
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(installed)]
    where = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno}, in {frames[-1].name})" if frames else ""
    return f"{type(error).__name__}: {str(error).strip().rstrip('.')}{where}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
