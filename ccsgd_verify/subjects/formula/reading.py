"""The one rule for what enters a formula.

Whatever varies by row enters as a column of the table, and is read by its values, not its storage: as numbers or as
levels. What is ambiguous is refused by name. Every factor is evaluated here, and formulaic only multiplies them out.
"""

import ast
import re
from collections import ChainMap
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic.materializers import FactorValues
from formulaic.parser.types import Factor
from formulaic.utils.cast import as_columns
from pandas.api.types import infer_dtype, is_list_like, is_numeric_dtype
from scipy.spatial.distance import cdist

from ..._util.arrays import Array
from ..._util.frames import column_names
from ..._util.labels import require_aligned
from ..._util.tables import REAL_KINDS
from ..._util.validation import MAX_DIM
from .factors import EXACT, BoundFactor, evaluate
from .table import FormulaError, plain

INTEGER_KINDS = "biu"  # NumPy's codes; booleans wrap too, as True + True is True
NUMBER_AS_TEXT = r"[-+$€£ ]*[.,]?\d[\d., ]*(?:[eE][-+]?\d+)?[%$€£ ]*"
FOR_GAPS = re.compile(r"fillna|[bf]fill|interpolate|combine_first|nan_to_num|(is|not)(nan?|null)|isfinite")


class Names(NamedTuple):
    """The table, the caller's names, and the position of each ``noisy`` variable among the columns of z (n, k)."""

    frame: pd.DataFrame
    scope: Mapping[str, Any]
    noisy: Mapping[str, int]
    z: Array


class Reading(ChainMap[str, Any]):
    """One evaluation of a factor. It hands out the names that the factor asks for, and notes them in ``bound``.

    Columns of integers and booleans are handed out as ``integers``, if that type is given.
    """

    def __init__(self, factor: Factor, source: Names, integers: type | None = None) -> None:
        super().__init__(source.frame, source.scope)  # type: ignore[arg-type]
        self.source, self.integers = source, integers
        self.bound = BoundFactor(factor.expr, factor.eval_method is Factor.EvalMethod.LOOKUP, {}, {}, {}, {})
        self.value: Any = None
        self.error = None
        try:
            self.value = _entered(self.bound, evaluate(self.bound, self), source.frame.index)
        except Exception as error:
            self.error = error

    def __getitem__(self, name: str) -> Any:
        if name in self.bound.columns:  # formulaic asks several times
            return self.bound.columns[name]
        value = super().__getitem__(name)
        frame, _, noisy, z = self.source
        if name in noisy:
            self.bound.variables[name] = noisy[name]
            return pd.Series(z[:, noisy[name]], frame.index)
        if name not in frame and not _joins_the_table(value, z):
            return self.bound.constants.setdefault(name, value)
        require_aligned({"the table": frame, name: value})
        column = value if isinstance(value, np.ndarray) else plain(value).set_axis(frame.index)
        if self.integers and column.dtype.kind in INTEGER_KINDS:
            column = column.astype(self.integers)
        return self.bound.columns.setdefault(name, column)


def read_factor(factor: Factor, source: Names) -> tuple[BoundFactor, Any]:
    """The factor with what it reads, and its value for formulaic: doubles or a categorical, with no gaps."""
    if factor.expr.startswith("offset("):
        raise FormulaError(f"{factor} is not a term; pass its values, or their column's name, as fit's offset=.")
    reading = _without_wrapping(factor, source)
    bound, error = reading.bound, reading.error
    _require_gaps_handled(bound, len(source.z))
    if error:
        reason = error if isinstance(error, FormulaError) else f"cannot be evaluated: {error!r}"
        raise FormulaError(f"The term {factor} {reason}.") from error
    if not bound.variables and any(value is not np and value is not pd for value in bound.constants.values()):
        _require_no_other_rows(bound, source.z)
    return bound, reading.value


def has_levels(value: Any) -> bool:
    return isinstance(value, pd.Series) and value.dtype == "category"


def _joins_the_table(value: Any, z: Array) -> bool:
    """Whether one of the caller's names is a further column: it has a value for each row, and copies none of z."""
    if not is_list_like(value) or np.shape(value)[:1] != (len(z),) or column_names(value):
        return False
    columns = np.atleast_2d(np.asarray(value).T)
    return columns.dtype.kind not in REAL_KINDS or not np.any((1 - cdist(z.T, columns, "correlation")) ** 2 > 1 - EXACT)


def _without_wrapping(factor: Factor, source: Names) -> Reading:
    """Integers stay integers, as labels, flags and indices must, unless that fails or their arithmetic wraps round.

    Where doubles give another value, Python's unbounded integers show which is right.
    """
    stored = Reading(factor, source)
    if stored.bound.is_name or all(column.dtype.kind not in INTEGER_KINDS for column in stored.bound.columns.values()):
        return stored

    def agrees(other: Reading) -> bool:
        values = (each.value.cat.codes if has_levels(each.value) else each.value for each in (stored, other))
        return not other.error and np.array_equal(*values)

    doubles = Reading(factor, source, float)
    return stored if doubles.error or agrees(doubles) or agrees(Reading(factor, source, object)) else doubles


def _require_gaps_handled(factor: BoundFactor, n: int) -> None:
    """A comparison takes a missing value for False, and leaves no trace of it in the result.

    So a column with gaps must stand within a call that deals with them, or a call of a function that makes one.
    """
    gaps = {name: np.count_nonzero(pd.isna(column)) for name, column in factor.columns.items()}
    if any(gaps.values()) and not factor.is_name:
        for call in ast.walk(ast.parse(factor.expression.replace("`", "'"))):
            if isinstance(call, ast.Call):
                function = ast.unparse(call.func).rpartition(".")[-1]
                body = getattr(getattr(factor.constants.get(function), "__code__", None), "co_names", ())
                if any(map(FOR_GAPS.fullmatch, [function, *body])):
                    for node in ast.walk(call):
                        gaps.pop(ast.unparse(node).strip("'"), None)
    if places := ", ".join(f"{count} in column {name!r}" for name, count in gaps.items() if count):
        raise FormulaError(
            f"data has missing values: {places} of {n} rows; drop those rows, or fill them as with .fillna()."
        )


def _require_no_other_rows(factor: BoundFactor, z: Array) -> None:
    """Rows that come from elsewhere, even from inside a function, do not follow when the table is repeated."""
    twice = np.tile(np.arange(len(z)), 2)
    try:
        _entered(factor, factor.on_rows(z[twice], twice), twice)
    except Exception as error:
        raise FormulaError(
            f"The term {factor.expression} takes rows from outside the table's columns, where their order and their "
            f"noise cannot be followed. Put them in the table, and name the column itself: x, not df.x."
        ) from error


def _entered(factor: BoundFactor, result: Any, labels: Any) -> Any:
    """What a factor evaluated to, as numbers or as levels, for the rows with those ``labels``."""
    result = FactorValues(result)
    metadata, parts = result.__formulaic_metadata__, as_columns(result)
    value = pd.DataFrame(dict(parts), dtype=float) if isinstance(parts, dict) else plain(result.__wrapped__)
    if len(value) != len(labels) or not (isinstance(value.index, pd.RangeIndex) or value.index.equals(labels)):
        raise FormulaError("must have one value for each row of the table, with the same row labels or none")
    if missing := value.isna().to_numpy().reshape(len(value), -1).any(axis=1).sum():
        raise FormulaError(f"is missing or undefined on {missing} of {len(value)} rows")
    if metadata.kind is not Factor.Kind.CATEGORICAL:
        if value.ndim == 2 or is_numeric_dtype(value):
            return FactorValues(1.0 * value, metadata, kind="numerical")
        _refuse_doubtful_levels(factor, value)
        metadata = metadata.replace(kind=Factor.Kind.CATEGORICAL, spans_intercept=True)
    # An unused level would be a column of zeros.
    return FactorValues(value.astype("category").cat.remove_unused_categories(), metadata)


def _refuse_doubtful_levels(factor: BoundFactor, value: pd.Series) -> None:
    """Dates, and numbers as text, may be amounts or codes. Words among them, such as "n/a", do not settle it."""
    kind = infer_dtype(value)
    if kind.startswith(("date", "time", "period")):
        raise FormulaError("holds dates or times; convert them to numbers, such as days since the first")
    for name, column in factor.columns.items():
        is_text = kind != "categorical" and column.dtype in (object, "str")
        if is_text and pd.Series(pd.unique(column)[:MAX_DIM], dtype=str).str.fullmatch(NUMBER_AS_TEXT).mean() >= 0.5:
            raise FormulaError(
                f"reads numbers as text from column {name!r}. Convert them, as with pd.to_numeric, or put the term "
                f"in C() if they are codes for levels"
            )
