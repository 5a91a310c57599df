"""Checks at the door: each turns a caller's argument into what the code needs, or says what is wrong."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array
from .labels import require_aligned, row_labels

MAX_DIM = 2_000  # Ω and the Hessian are dense, and are factorised in cubic time
MAX_DRAWS = 1_000_000  # averaging stops paying at an m in the tens or hundreds


def whole_number(name: str, value: object, *, least: int = 1, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, got {value!r}.")
    number = int(value)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, got {number}.")
    if most is not None and number > most:
        raise ValueError(f"{name} must be at most {most:,}, got {number:,}.")
    return number


def positive_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    if not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be positive and finite, got {value}.")
    return float(value)


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")
    return value


def numeric_array(name: str, value: ArrayLike) -> Array:
    """``value`` as real numbers of any width. A memory map stays unread."""
    try:
        array = np.asarray(value)
        if array.dtype.kind in "cmM":
            raise TypeError("it is complex" if array.dtype.kind == "c" else "it holds dates or times")
        if isinstance(value, np.ma.MaskedArray) and value.mask.any():
            raise TypeError("it has masked values")
        return array if array.dtype.kind in "biuf" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {str(error).rstrip('.')}.") from None


def real_array(name: str, value: ArrayLike) -> Array:
    """``value`` as finite doubles. Does not copy an array that already is."""
    array = numeric_array(name, value).astype(float, copy=False)
    if missing := array.size - np.count_nonzero(np.isfinite(array)):
        raise ValueError(f"{name} must be finite, but {missing} of its values are NaN or infinite.")
    return array


def parameters(name: str, value: ArrayLike, size: int | None = None) -> Array:
    theta = np.atleast_1d(real_array(name, value)).copy()
    if theta.ndim != 1 or size not in (None, len(theta)):
        raise ValueError(f"{name} must have shape ({size or 'p'},), one per parameter, got {theta.shape}.")
    whole_number(f"the length of {name}", len(theta), most=MAX_DIM)
    return theta


def column_names(table: object) -> tuple[Any, ...] | None:
    """The column labels of a DataFrame, or None for an array."""
    columns = getattr(table, "columns", None)
    return None if columns is None else tuple(columns)


def observations(w: ArrayLike, y: ArrayLike | None, *, name: str = "w") -> tuple[Array, Array | None]:
    """Rows of shape (n, d) and their responses, of shape (n,) or (n, k)."""
    rows = real_array(name, w)
    if rows.ndim != 2 or not rows.size:
        raise ValueError(f"{name} must have shape (n, d), a row per observation, got {rows.shape}.")
    whole_number(f"the number of columns of {name}", rows.shape[1], most=MAX_DIM)
    if y is None:
        return rows, None
    responses = real_array("y", y)
    if responses.ndim not in (1, 2) or len(responses) != len(rows):
        raise ValueError(f"y must have {len(rows)} rows, as {name} has, got shape {responses.shape}.")
    if row_labels(y) is not None:
        require_aligned({name: w, "y": y})
    # A single column would broadcast against (n,) inside a score, into an n-by-n matrix.
    return rows, responses[:, 0] if responses.shape[1:] == (1,) else responses
