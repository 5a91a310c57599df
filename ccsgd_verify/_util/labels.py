"""Matches what has labels by those labels: the rows of pandas objects, and the columns of any table."""

from collections.abc import Mapping, Sequence
from typing import Any

from .frames import column_names
from .tables import numeric_array


def row_labels(table: object) -> Any:
    """The index of a Series, a DataFrame or a noise made from them; None for anything else."""
    index = getattr(table, "index", None)
    return index if hasattr(index, "equals") else None  # the ``index`` of a list is a method


def require_aligned(tables: Mapping[str, object]) -> None:
    """Rows are matched by position, so labels that disagree mean that the wrong rows would meet."""
    labelled = {name: index for name, table in tables.items() if (index := row_labels(table)) is not None}
    for name, index in labelled.items():
        first = next(iter(labelled))
        if not index.equals(labelled[first]):
            raise ValueError(f"{name} and {first} have different row labels; take both from one table.")


def positions(labels: Sequence[Any], wanted: Sequence[Any]) -> list[int] | None:
    """Where each of ``wanted`` is among ``labels``. None unless both hold the same labels, once each."""
    places = {label: place for place, label in enumerate(labels)}
    if len(labels) == len(places) == len(wanted) and places.keys() == set(wanted):
        return [places[label] for label in wanted]
    return None


def in_column_order(theta: Any, columns: Sequence[Any] | None, dim: int) -> Any:
    """θ in the order of the data's columns if it is labelled by exactly those, and otherwise in its own.

    Labels are the index of a pandas Series, or the column names of a table with one row.
    """
    columns = columns or range(dim)
    if (names := column_names(theta)) is not None:
        values = numeric_array("theta", theta)
        return values[0, positions(names, columns) or slice(None)] if len(values) == 1 else theta
    if (labels := row_labels(theta)) is not None and (order := positions(labels, columns)):
        return theta.iloc[order]
    return theta
