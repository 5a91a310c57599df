"""The table that a formula reads, whichever library it came from."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import narwhals as nw
import pandas as pd

from ..._util.arrays import Array
from ..._util.frames import as_narwhals, column_names
from ..._util.tables import complete


class FormulaError(ValueError):
    """The formula cannot be used on these data with this noise."""


def as_pandas(data: Any) -> pd.DataFrame:
    """``data`` with the plain column types that formulaic knows: numbers, objects and categories."""
    if isinstance(data, Mapping):
        data = pd.DataFrame(data)
    if (names := column_names(data)) is None:
        raise TypeError(
            f"A formula needs a table with named columns, such as a DataFrame, that is loaded in memory; "
            f"got {type(data).__name__}."
        )
    if repeated := [name for name in names if names.count(name) > 1]:
        raise FormulaError(f"The data have more than one column named {repeated[0]!r}.")
    if not isinstance(data, pd.DataFrame):
        data = pd.DataFrame({column.name: _values(column) for column in as_narwhals(data).iter_columns()})
    if not len(data):
        raise FormulaError("The data have no rows.")
    return pd.DataFrame({name: _plain(column) for name, column in data.items()}, data.index, copy=False)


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


def require_present(frame: pd.DataFrame, names: Iterable[Any]) -> None:
    """Refuses missing values in the named columns, which may hold text."""
    counts = {name: int(frame[name].isna().sum()) for name in names}
    if places := [f"{count} in column {name!r}" for name, count in counts.items() if count]:
        raise FormulaError(
            f"data has missing values: {', '.join(places)} of {len(frame)} rows; drop or impute those rows."
        )


def _values(column: "nw.Series[Any]") -> Any:
    if column.dtype.is_numeric():
        return column.cast(nw.Float64).to_numpy() if column.dtype == nw.Decimal else column.to_numpy()
    if isinstance(column.dtype, nw.Enum):  # its order decides the reference level
        return pd.Categorical(column.to_list(), column.dtype.categories)
    return pd.Categorical(column.to_list()) if column.dtype == nw.Categorical else pd.Series(column.to_list())


def _plain(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories()  # each would be a column of zeros
    if pd.api.types.is_extension_array_dtype(column.dtype) or column.dtype == object:
        return column.astype(object).infer_objects()
    return column.astype(float) if column.dtype.kind == "f" else column
