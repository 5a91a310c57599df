"""The labels that pandas objects carry, read without importing pandas."""

from collections.abc import Mapping, Sequence
from typing import Any


def row_labels(table: object) -> Any:
    """The index of a Series, a DataFrame or a noise made from them; None for anything else."""
    index = getattr(table, "index", None)
    return index if hasattr(index, "equals") else None  # a list's ``index`` is a method


def require_aligned(tables: Mapping[str, object]) -> None:
    """Rows are matched by position, so labels that disagree mean that the wrong rows would meet."""
    labelled = {name: index for name, table in tables.items() if (index := row_labels(table)) is not None}
    for name, index in labelled.items():
        first = next(iter(labelled))
        if not index.equals(labelled[first]):
            raise ValueError(f"{name} and {first} have different row labels; take both from one table.")


def in_column_order(theta: Any, columns: Sequence[Any] | None, dim: int) -> Any:
    """A Series that is labelled by exactly the data's columns, in their order. Any other θ as it is."""
    if (labels := row_labels(theta)) is None:
        return theta
    places = {label: place for place, label in enumerate(labels)}
    columns = columns or range(dim)
    if len(labels) == len(places) == dim and places.keys() == set(columns):
        return theta.iloc[[places[column] for column in columns]]
    return theta
