"""The one reader of numbers: arrays, lists, and tables of any library. A refusal names the column."""

import datetime
from collections.abc import Iterator
from typing import Any

import narwhals as nw
import numpy as np
from narwhals import dependencies
from numpy.typing import ArrayLike

from .arrays import Array
from .frames import PLAIN, as_narwhals, column_names, named_columns
from .text import words_of

REAL_KINDS = "biuf"  # NumPy's codes for booleans, integers and floats
TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


def numeric_array(name: str, value: Any) -> Array:
    """``value`` as real numbers of any width, with NaN for every kind of missing value.

    An array of real numbers is not copied, so a memory map stays unread.
    """
    if type(value) is np.ndarray and value.dtype.kind in REAL_KINDS:
        return value
    if not isinstance(value, PLAIN):
        # pandas keeps a date apart from numbers when it makes one array of a table; polars turns it into one.
        if dependencies.is_pandas_like_dataframe(value) and (array := value.to_numpy()).dtype.kind in REAL_KINDS:
            return np.asarray(array)
        if columns := named_columns(value):
            return _side_by_side(name, columns)
        _refuse_lazy_or_sparse(name, value)
    try:
        return _real(value)
    except (TypeError, ValueError) as error:
        _blame_a_column(name, value)
        raise ValueError(f"{name} must be an array of real numbers: {words_of(error)}.") from None


def numbers(name: str, table: ArrayLike) -> Array:
    """A column or a table as a new array of doubles, in which values may be missing."""
    values = np.atleast_1d(numeric_array(name, table))
    if values.ndim > 2:
        raise ValueError(f"{name} must be a column or a table of numbers: it has shape {values.shape}.")
    return np.array(values, float, order="C")


def complete(name: str, table: ArrayLike, refusal: type[ValueError] = ValueError) -> Array:
    """``numbers``, none of which may be missing."""
    values = numbers(name, table)
    require_complete(name, values, table, refusal)
    return values


def require_complete(name: str, values: Array, table: object = None, refusal: type[ValueError] = ValueError) -> None:
    """Refuses missing or infinite ``values``, and counts them under the labels of the ``table`` they came from."""
    # The sum shows any NaN or infinity, without a second array as large as the data.
    with np.errstate(all="ignore"):
        if np.isfinite(values.sum(dtype=float)):
            return
    if values.ndim == 1:
        rows, labels = values[:, None], [getattr(table, "name", None) or None]
    else:
        rows, labels = values.reshape(-1, values.shape[-1]), list(column_names(table) or range(values.shape[-1]))
    counts = np.count_nonzero(~np.isfinite(rows), axis=0)
    places = [
        f"{count}" if label is None else f"{count} in column {label!r}"
        for label, count in zip(labels, counts, strict=True)
        if count
    ]
    if places:
        raise refusal(
            f"{name} has missing or infinite values: {', '.join(places)} of {len(rows)} rows; "
            f"drop or impute those rows."
        )


def _refuse_lazy_or_sparse(name: str, value: Any) -> None:
    kind = type(value).__name__
    if isinstance(value, Iterator) or isinstance(as_narwhals(value), nw.LazyFrame):
        raise ValueError(f"{name} is lazy (a {kind}); load it first, as with .collect(), .compute() or list().")
    if hasattr(type(value), "nnz"):  # the count of stored entries, which SciPy's and PyData's sparse arrays have
        raise ValueError(f"{name} is sparse (a {kind}); make it dense first, as with .toarray().")


def _blame_a_column(name: str, value: Any) -> None:
    """Refuses an array or nested list by the column that holds text or other objects, if there is one."""
    try:
        cells = np.asarray(value)
    except (TypeError, ValueError):
        return
    if cells.ndim == 2 and cells.dtype.kind in "OU":
        _side_by_side(name, list(enumerate(cells.T)))


def _side_by_side(name: str, columns: list[tuple[Any, Any]]) -> Array:
    arrays = []
    for label, column in columns:
        try:
            arrays.append(_real(column))
            if arrays[-1].ndim != 1:
                raise TypeError("it holds lists or records")
        except (TypeError, ValueError) as error:
            raise ValueError(f"Column {label!r} of {name} must hold real numbers: {words_of(error)}.") from None
    return np.column_stack(arrays)


def _real(value: Any) -> Array:
    """A column or an array as real numbers. The message of an exception is the reason why it is not."""
    series = as_narwhals(value)
    array = np.asarray(value)
    types = set(map(type, array.flat)) if array.dtype.kind == "O" else {array.dtype.type}
    if any(issubclass(kind, TIMES) for kind in types) or (isinstance(series, nw.Series) and series.dtype.is_temporal()):
        raise TypeError("it holds dates or times; convert them to numbers, such as days since the first")
    if any(issubclass(kind, (complex, np.complexfloating)) for kind in types):
        raise TypeError("it is complex")
    if array.dtype.kind not in REAL_KINDS:
        array = array.astype(object)  # so that a refusal shows text as it was typed
        if pandas := dependencies.get_pandas():
            array[pandas.isna(array)] = np.nan  # float() refuses pd.NA
        array = array.astype(float)
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        return np.where(value.mask, np.nan, array)
    return array
