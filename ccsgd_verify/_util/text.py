"""Numbers, counts and exceptions in words."""

from __future__ import annotations

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import TYPE_CHECKING

from .redaction import private
from .source import is_our_refusal, where_raised

if TYPE_CHECKING:  # reading a stored report loads no NumPy
    from .arrays import Array

# Code between backticks, which is left alone, or else a number with an exponent as Python formats it.
EXPONENT = re.compile(r"`[^`]*`|(?<![\w.])(\d\.?\d*e[-+]\d\d+)\b")


def written(digits: str) -> str:
    """The one format of numbers: 7,600 and 0.00002, and an exponent only from 1e9 up and under 1e-5."""
    value = Decimal(digits)
    if not value.is_finite():
        return digits
    return f"{value:,f}" if -6 < value.adjusted() < 9 else f"{value:e}".replace("+", "")


def in_plain_numbers(text: str) -> str:
    """A message whose numbers are ``written`` like all others, whichever check formatted them."""
    return EXPONENT.sub(lambda found: written(found[1]) if found[1] else found[0], text)


def vector(values: Array) -> str:
    """The first six values, to three digits."""
    return "(" + ", ".join(f"{value:.3g}" for value in values[:6]) + (", …)" if len(values) > 6 else ")")


def two_digits(value: float) -> str:
    return written(f"{value:.2g}")


def words_of(error: BaseException) -> str:
    """An exception's text. It may quote a row, a path or a password, so it is marked as private unless we wrote it."""
    words = str(error).strip().rstrip(".")
    return words if not words or is_our_refusal(error) else private(words)


def describe_error(error: BaseException) -> str:
    """An exception from someone's code in one clause, with the last expression of theirs that it came through."""
    text = ": ".join(filter(None, [type(error).__name__, words_of(error)]))
    for location in where_raised(error):
        text += f", at `{location.expression}`" if location.expression else ""
        text += f" ({location.place}, in {location.function})"
    return text


def kind_of(value: object) -> str:
    """What someone's code returned, without storing it: it may hold their data."""
    if isinstance(value, str):
        return private(repr(value))
    return "None" if value is None else f"a value of type {type(value).__name__}"


def listed(words: Sequence[str]) -> str:
    """Such as "a, b and c"."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def counted(number: int, noun: str) -> str:
    """Such as "1 row" or "2,000 rows"."""
    return f"{number:,} {noun}" + ("" if number == 1 else "s")
