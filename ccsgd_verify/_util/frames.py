"""Recognises the tables of pandas, polars, pyarrow and whatever else narwhals knows."""

from typing import Any

import narwhals as nw
import numpy as np
from narwhals import dependencies

PLAIN = (np.ndarray, list, tuple, float, int, type(None))  # never a table, and common enough to tell at once


def as_narwhals(value: Any) -> Any:
    """A table, lazy table or column as narwhals sees it. Any other value as it is."""
    if isinstance(value, PLAIN):
        return value
    if (arrow := dependencies.get_pyarrow()) and isinstance(value, arrow.RecordBatch):
        value = arrow.table(value)
    return nw.from_native(value, pass_through=True, allow_series=True)


def column_names(table: Any) -> tuple[Any, ...] | None:
    """The column labels of a table, or None for anything else."""
    if isinstance(table, PLAIN):
        return None
    if dependencies.is_pandas_like_dataframe(table):
        return tuple(table.columns)
    frame = as_narwhals(table)
    return tuple(frame.columns) if isinstance(frame, nw.DataFrame) else None


def named_columns(table: Any) -> list[tuple[Any, Any]] | None:
    """The label of each column of a table, and the column in its library's own type. None for anything else."""
    if dependencies.is_pandas_like_dataframe(table):  # its labels may repeat, which narwhals refuses
        return list(table.items())
    if not isinstance(frame := as_narwhals(table), nw.DataFrame):
        return None
    return [(column.name, column.to_native()) for column in frame.iter_columns()]
