"""Keeps the state of the terminal from deciding how a run ends."""

import sys
from collections.abc import Callable
from functools import partial
from io import TextIOWrapper


def make_printing_safe() -> None:
    """From now on no ``print`` raises, ours or a score's, for want of a reader (as under ``| head``) or of Greek."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
            for method in ("write", "flush"):
                setattr(stream, method, partial(_if_possible, getattr(stream, method)))


def _if_possible(method: Callable[..., int], *text: str) -> int:
    try:
        return method(*text)
    except OSError:
        return sum(map(len, text))
