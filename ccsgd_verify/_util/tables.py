"""Reads a data set column by column, so that a refusal can name the column."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array
from .labels import row_labels
from .validation import column_names


def numbers(name: str, table: ArrayLike) -> Array:
    """``table`` as doubles, with NaN for every kind of missing value, masked entries among them."""
    shaped = _shaped(name, table)
    columns = _columns(shaped, column_names(table))
    values = np.empty((len(shaped), len(columns)))
    for index, (label, column) in enumerate(columns):
        try:
            values[:, index] = _doubles(column)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Column {label!r} of {name} must hold real numbers: {error}.") from None
    return values if shaped.ndim == 2 else values[:, 0]


def complete(name: str, table: ArrayLike, refusal: type[ValueError] = ValueError) -> Array:
    """``numbers``, none of which may be missing."""
    values = numbers(name, table)
    counts = np.atleast_1d(np.count_nonzero(~np.isfinite(values), axis=0))
    if counts.any():
        places = [
            f"{count} in column {label!r}" if values.ndim == 2 or label != 0 else f"{count}"
            for (label, _), count in zip(_columns(_shaped(name, table), column_names(table)), counts, strict=True)
            if count
        ]
        raise refusal(
            f"{name} has missing or infinite values: {', '.join(places)} of {len(values)} rows; "
            f"drop or impute those rows."
        )
    return values


def _shaped(name: str, table: Any) -> Any:
    """A pandas object, or an array with one or two axes."""
    if row_labels(table) is not None:
        return table
    try:
        array = np.atleast_1d(table if np.ma.isMaskedArray(table) else np.asarray(table))
        if array.ndim > 2:
            raise ValueError(f"it has shape {array.shape}")
    except ValueError as error:
        raise ValueError(f"{name} must be a column or a table of numbers: {str(error).rstrip('.')}.") from None
    return array


def _columns(table: Any, names: tuple[Any, ...] | None) -> list[tuple[Any, Any]]:
    if table.ndim == 1:
        return [(getattr(table, "name", None) or 0, table)]
    if isinstance(table, np.ndarray):
        return list(zip(names or range(table.shape[1]), table.T, strict=True))
    return list(table.items())


def _doubles(column: Any) -> Any:
    if column.dtype.kind in "cmM":
        raise TypeError(f"it has the type {column.dtype}")
    if column.dtype.kind == "U":
        column = column.astype(object)  # so that a refusal shows the text as it was typed
    if isinstance(column, np.ndarray):
        return np.ma.filled(column.astype(float), np.nan)
    return column.to_numpy(dtype=float, na_value=np.nan)
