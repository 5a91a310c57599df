"""Numbers, counts and exceptions in words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .redaction import redacted
from .source import is_our_refusal, where_raised

if TYPE_CHECKING:  # reading a stored report loads no NumPy
    from .arrays import Array


def vector(values: Array) -> str:
    """The first six values, to three digits."""
    return "(" + ", ".join(f"{value:.3g}" for value in values[:6]) + (", …)" if len(values) > 6 else ")")


def two_digits(value: float) -> str:
    return f"{float(f'{value:.2g}'):,.12g}"


def describe_error(error: BaseException, *, verbatim: bool = False) -> str:
    """An exception from someone's code in one clause, with the last expression of theirs that it came through.

    Its text may quote a row of the data or a path, so those are taken out unless it is wanted ``verbatim``.
    """
    text = str(error).strip().rstrip(".")
    text = f"{type(error).__name__}: {text if verbatim or is_our_refusal(error) else redacted(text)}"
    for location in where_raised(error):
        text += f", at `{location.expression}`" if location.expression else ""
        text += f" ({location.place}, in {location.function})"
    return text


def kind_of(value: object) -> str:
    """What someone's code returned, without showing it: it may hold their data."""
    return (
        redacted(repr(value)) if value is None or isinstance(value, str) else f"a value of type {type(value).__name__}"
    )


def listed(words: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(number: int, noun: str) -> str:
    """Such as "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
