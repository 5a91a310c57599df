"""How the rows were sampled: their weights, and the groups that are independent of each other."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ..._util.arrays import Array
from ..._util.blocks import block_slices
from ..._util.frames import named_columns
from ..._util.streams import named_stream
from ..._util.tables import complete
from ...subjects.formula.table import plain
from ...subjects.rows import Rows
from ..errors import FitError

TRIAL_ROWS = 256  # on which a costly comparison is made; a mean over them is good to a sixteenth of the rows' spread


class Groups:
    """From a label for each of n rows, which ``codes`` numbers from 0. Without labels, each row is its own group."""

    def __init__(self, labels: Any, n: int) -> None:
        self.codes: Array | None = None
        if labels is not None:
            codes, _ = pd.factorize(_one_per_row("groups", _with_missing_as_nan(labels), n))
            if missing := np.count_nonzero(codes < 0):
                raise FitError(
                    f"groups has missing values: {missing} of {n} rows; drop those rows or give each a group."
                )
            self.codes, self._membership = codes, csr_array((np.ones(n), (codes, np.arange(n))))
            self.first_rows = self._membership.indices[self._membership.indptr[codes]]  # of each row's group

    def share(self, values: Array) -> bool:
        """Whether there are groups, and the rows of each have the same ``values`` (n, …)."""
        if self.codes is None or len(values) != len(self.codes):
            return False
        return np.array_equal(values, values[self.first_rows], equal_nan=True)

    def by_row(self, values: Array) -> Array:
        """Each group's one of ``values`` on every one of its rows."""
        return values if self.codes is None else values[self.codes]

    def totals(self, values: Array) -> Array:
        """The sum of ``values`` (n, …) over each group."""
        return values if self.codes is None else self._membership @ values

    def by_size(self, groups: Array, width: int) -> Iterator[tuple[Array, Array]]:
        """Blocks of ``groups`` (g,) of one size, and their rows (g, size). A row stands for ``width`` numbers."""
        if self.codes is None:
            yield groups, groups[:, None]
            return
        starts, rows = self._membership.indptr, self._membership.indices
        sizes = np.diff(starts)[groups]
        for size in np.flatnonzero(np.bincount(sizes)).tolist():
            alike = groups[sizes == size]
            for block in block_slices(len(alike), size * width):
                yield alike[block], rows[starts[alike[block], None] + np.arange(size)]

    def __str__(self) -> str:
        return "" if self.codes is None else f" in {self.codes.max() + 1:,} groups"


UNGROUPED = Groups(None, 0)


def weights_of(rows: Rows) -> Array:
    return np.broadcast_to(1.0, len(rows)) if rows.weight is None else rows.weight


def some_of(rows: Rows, count: int = TRIAL_ROWS) -> Rows:
    """At most so many of the rows, at random, and the same ones at every call."""
    return rows[named_stream("subsample").choice(len(rows), min(count, len(rows)), replace=False)]


def numbers_by_row(name: str, values: Any, n: int) -> Array | None:
    return None if values is None else _one_per_row(name, complete(name, values, FitError), n)


def scaled_weights(weights: Any, n: int) -> Array | None:
    """The argument of ``fit``, with a mean of 1."""
    if (values := numbers_by_row("weights", weights, n)) is None:
        return None
    if values.min() < 0 or not values.any():
        raise ValueError("weights must not be negative, and must not all be zero.")
    return values / values.mean()


def _with_missing_as_nan(labels: Any) -> Array:
    """NumPy drops a mask, takes a null in a dictionary column for a label, and turns NaN among text into text."""
    if len(columns := named_columns(labels) or []) == 1:
        labels = columns[0][1]
    return np.asarray(plain(labels) if np.ndim(labels) == 1 else labels)


def _one_per_row(name: str, values: Array, n: int) -> Array:
    if values.shape not in ((n,), (n, 1)):
        raise ValueError(f"{name} must have shape ({n},), one per row, got {values.shape}.")
    return values.reshape(n)
