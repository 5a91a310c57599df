"""Which rows of a data set are unusual. A fault that few rows have is likeliest to be on those."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .._util.arrays import Array, ratio, with_responses
from ..subjects.rows import Rows
from .budget import SAMPLE_ROWS

MOST_LEVELS = 32  # a column with more values than this among its first rows is not a coded one
RARE = 64  # a level that fewer than one row in this many has, or a value whose squared z-score is this large
RARITY_PER_COPY = 8  # a balanced sample then holds each level in about one row in eight


@dataclass(frozen=True)
class Unusual:
    """What stands out among the columns (n, k) of a data set, its responses included."""

    columns: Array

    @classmethod
    def among(cls, rows: Rows, *further: Array) -> Self:
        """A row is unusual by its noise too: one with far more than the others reaches faults that they do not."""
        sd = [rows.noise.sd] if rows.noise.per_row else []
        return cls(np.column_stack([with_responses(rows.z, rows.y), *sd, *further]))

    @cached_property
    def extremes(self) -> Array:
        """The positions of each column's largest and smallest value, and of a row with each level of a coded column."""
        ends = [self.columns.argmax(axis=0), self.columns.argmin(axis=0)]
        found = np.unique(np.concatenate([*ends, *(first for first, _ in self._levels)]))
        return found[np.argsort(-self.rarity[found], kind="stable")]

    @cached_property
    def rarity(self) -> Array:
        """(n,): over a row's columns, the most that it is unusual, as a squared z-score or as one in so many rows."""
        z_scores = ratio(self.columns - self.columns.mean(axis=0), self.columns.std(axis=0))
        return np.max([(z_scores**2).max(axis=1), *(one_in for _, one_in in self._levels)], axis=0)

    @property
    def copies(self) -> Array | None:
        """(n,): how often each row stands in a balanced table, or None if no row is rare enough to need one."""
        if self.rarity.max() < RARE:
            return None
        return np.maximum(self.rarity // RARITY_PER_COPY, 1).astype(int)

    @cached_property
    def _levels(self) -> list[tuple[Array, Array]]:
        """For each coded column, the first row with each level, and for every row one over its level's frequency."""
        levels = []
        for column in self.columns.T:
            if len(np.unique(column[:SAMPLE_ROWS])) <= min(MOST_LEVELS, len(column) // 4):
                _, first, level, counts = np.unique(column, return_index=True, return_inverse=True, return_counts=True)
                if len(counts) <= 4 * MOST_LEVELS:
                    levels.append((first, len(column) / counts[level]))
        return levels
