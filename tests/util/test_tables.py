from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from ccsgd_verify._util.tables import complete, numeric_array

pl, pa = pytest.importorskip("polars"), pytest.importorskip("pyarrow")

any_library = pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])


@any_library
def test_every_kind_of_number_is_read_and_a_missing_one_is_nan(table):
    given = table({"a": [1, None], "b": [True, None], "c": [Decimal("0.5"), None], "d": [False, True]})
    np.testing.assert_array_equal(numeric_array("w", given), [[1, 1, 0.5, 0], [np.nan, np.nan, np.nan, 1]])
    with pytest.raises(ValueError, match="1 in column 'a', 1 in column 'b', 1 in column 'c' of 2 rows"):
        complete("w", given)


@any_library
@pytest.mark.parametrize("value", [date(2020, 1, 1), datetime(2020, 1, 1), timedelta(1), time(9)])
def test_dates_are_refused_by_column(table, value):
    given = table({"x": [1.0, 2.0], "when": [value, None]})
    with pytest.raises(ValueError, match=r"Column 'when' of w .* dates or times"):
        numeric_array("w", given)
    with pytest.raises(ValueError, match=r"y must .* dates or times"):
        numeric_array("y", given["when"])


@any_library
@pytest.mark.parametrize("column", [["a", "b"], [[1, 2], [3, 4]], [{"a": 1}, {"a": 2}]])
def test_text_lists_and_records_are_refused_by_column(table, column):
    with pytest.raises(ValueError, match="Column 'other' of w must hold real numbers"):
        numeric_array("w", table({"x": [1.0, 2.0], "other": column}))


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        (sparse.eye(3), "w is sparse.*toarray"),
        (sparse.csr_array(np.eye(3)), "w is sparse"),
        (pl.LazyFrame({"x": [1]}), "w is lazy.*collect"),
        ((row for row in [[1]]), "w is lazy"),
        ([[1.0, np.datetime64(1, "ns")]], "Column 1 of w .* dates"),
        ([np.ones(2, "datetime64[ns]")], "dates"),
        (pd.DataFrame({"x": [1.0], "when": pd.to_datetime([0], utc=True)}), "'when'.* dates"),
        (np.array([1, np.complex128(1j)], object), "complex"),
    ],
)
def test_other_containers_are_refused_by_name(value, complaint):
    with pytest.raises(ValueError, match=complaint):
        numeric_array("w", value)


@pytest.mark.parametrize(
    "value",
    [[1, pd.NA], pd.Series([1, pd.NA]), pd.Series([True, pd.NA], dtype="boolean"), pd.array([1, pd.NA], "Int64")],
)
def test_pandas_missing_value_is_missing(value):
    with pytest.raises(ValueError, match="y has missing or infinite values: 1 of 2 rows"):
        complete("y", value)


def test_repeated_and_nested_column_labels_are_read_by_position():
    for columns in (["a", "a"], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)])):
        np.testing.assert_array_equal(numeric_array("w", pd.DataFrame([[True, 2.5]], columns=columns)), [[1, 2.5]])
