"""How the rows were sampled: their weights, and the groups that are independent of each other."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from .._util.arrays import Array
from .._util.blocks import block_slices
from .._util.tables import complete
from .errors import FitError


@dataclass(frozen=True)
class Sampling:
    """``groups`` (n,) numbers each row's group from 0, and ``weights`` (n,) have mean 1. Either may be absent."""

    groups: Array | None
    weights: Array | None

    @classmethod
    def of(cls, groups: Any, weights: Any, n: int) -> Self:
        """From the arguments of ``fit``."""
        sampling = cls(None if groups is None else _codes(groups, n), None if weights is None else _scaled(weights, n))
        if groups is not None and np.count_nonzero(sampling.totals(sampling.weighted(np.ones((n, 1))))) < 2:
            raise FitError("groups puts every row in one group, and a standard error takes at least two.")
        return sampling

    def weighted(self, rows: Array) -> Array:
        """``rows`` (n, p), each times its weight."""
        return rows if self.weights is None else rows * self.weights[:, None]

    def totals(self, rows: Array) -> Array:
        """The sum of ``rows`` (n, p) over each group. Without groups, each row is its own."""
        return rows if self.groups is None else np.asarray(self._membership @ rows)

    def by_size(self, groups: Array, width: int) -> Iterator[tuple[Array, Array]]:
        """Blocks of ``groups`` (g,) of one size, and their rows (g, size). A row stands for ``width`` numbers."""
        if self.groups is None:
            yield groups, groups[:, None]
            return
        starts, rows = self._membership.indptr, self._membership.indices
        sizes = np.diff(starts)[groups]
        for size in np.flatnonzero(np.bincount(sizes)).tolist():
            alike = groups[sizes == size]
            for block in block_slices(len(alike), size * width):
                yield alike[block], rows[starts[alike[block], None] + np.arange(size)]

    def in_words(self, n: int) -> str:
        groups = "" if self.groups is None else f" in {self.groups.max() + 1:,} groups"
        return f"{n:,}{groups}{'' if self.weights is None else ', weighted'}"

    @cached_property
    def _membership(self) -> csr_array:
        assert self.groups is not None
        return csr_array((np.ones(len(self.groups)), (self.groups, np.arange(len(self.groups)))))


def one_per_row(name: str, values: Array, n: int) -> Array:
    if values.shape not in ((n,), (n, 1)):
        raise ValueError(f"{name} must have shape ({n},), one per row, got {values.shape}.")
    return values.reshape(n)


def _codes(groups: Any, n: int) -> Array:
    labels = np.array(groups, object) if isinstance(groups, list | tuple) else np.asarray(groups)
    codes, _ = pd.factorize(one_per_row("groups", labels, n))
    if missing := np.count_nonzero(codes < 0):
        raise FitError(f"groups has missing values: {missing} of {n} rows; drop those rows or give each a group.")
    return np.asarray(codes)


def _scaled(weights: Any, n: int) -> Array:
    values = one_per_row("weights", complete("weights", weights, FitError), n)
    if values.min() < 0 or not values.any():
        raise ValueError("weights must not be negative, and must not all be zero.")
    return np.asarray(values / values.mean())
