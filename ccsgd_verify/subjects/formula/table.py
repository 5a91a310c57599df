"""The table that a formula reads, and its columns by what they hold, whichever library stored them and however."""

from collections import Counter
from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from ..._util.arrays import Array
from ..._util.frames import as_narwhals, named_columns
from ..._util.tables import complete


class FormulaError(ValueError):
    """The formula cannot be used on these data with this noise."""


def as_pandas(data: Any) -> pd.DataFrame:
    """``data`` as a pandas table. One that already is, is not copied."""
    if not isinstance(data, pd.DataFrame):
        if (columns := data.items() if isinstance(data, Mapping) else named_columns(data)) is None:
            raise TypeError(
                f"A formula needs a table with named columns, such as a DataFrame, that is loaded in memory; "
                f"got {type(data).__name__}."
            )
        data = pd.DataFrame({name: _native(column) for name, column in columns})
    require_distinct("The table", data.columns)
    if not len(data):
        raise FormulaError("The data have no rows.")
    return data


def require_distinct(table: str, names: Sequence[Any]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise FormulaError(f"{table} has more than one column named {name!r}; rename one.")


def noisy_variables(frame: pd.DataFrame, names: Sequence[Any] | None) -> Array:
    """The columns (n, k) that a noise names."""
    if names is None:
        raise ValueError('With a formula, noise must go by column name, as in GaussianNoise(sd={"x": 0.5}).')
    return complete("data", columns_named(frame, "noise", names), FormulaError)


def columns_named(frame: pd.DataFrame, argument: str, names: Sequence[Any]) -> pd.DataFrame:
    """The columns that an ``argument`` names."""
    if unknown := [name for name in names if name not in frame.columns]:
        raise ValueError(f"{argument} names {unknown[0]!r}, which is not one of the columns {list(frame.columns)}.")
    return frame[list(names)]


def plain(values: Any) -> pd.Series:
    """A column of any library, with numbers in NumPy's widest types, and NaN for every kind of missing value."""
    column = pd.Series(_native(values), copy=False)
    if isinstance(column.dtype, pd.ArrowDtype):
        column = pd.Series(_native(column.array.__arrow_array__())).set_axis(column.index)
    if column.dtype.name in ("category", "str"):
        return column
    if not isinstance(column.dtype, np.dtype):
        column = pd.Series(column.to_numpy(), column.index, name=column.name)
    if column.dtype == object:
        column = column.where(column.notna(), np.nan).infer_objects()
    if column.dtype == object and all(isinstance(value, Decimal | Real) for value in column):
        return column.astype(float)
    is_narrow = column.dtype.kind in "iuf" and column.dtype.itemsize < 8
    return column.astype(np.promote_types(column.dtype, np.int64)) if is_narrow else column


def _native(values: Any) -> Any:
    """A column of another library as pandas can take it, and anything else as it is."""
    if isinstance(values, pd.Series) or not isinstance(column := as_narwhals(values), nw.Series):
        return values
    if column.dtype.is_numeric():
        return column.cast(nw.Float64).to_numpy() if column.dtype == nw.Decimal else column.to_numpy()
    if isinstance(column.dtype, nw.Enum):  # its order decides the reference level
        return pd.Categorical(column.to_list(), column.dtype.categories, ordered=True)
    if getattr(getattr(values, "type", None), "ordered", False):  # and so does that of an ordered Arrow dictionary
        return values.to_pandas()
    return pd.Categorical(column.to_list()) if column.dtype == nw.Categorical else pd.Series(column.to_list())
