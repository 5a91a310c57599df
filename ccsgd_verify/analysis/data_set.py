"""The rows of a user's data set: which are unusual, and how to sample them so that the rare ones are seen."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from .._util.arrays import Array, ratio, take
from ..method.adapter import ScoreFunction
from ..method.noise.base import Noise

MOST_LEVELS = 32  # a column with more values than this among its first rows is not a coded one
FIRST_ROWS = 512
RARE = 64  # a level that fewer than one row in this many has, or a value whose squared z-score is this large
RARITY_PER_COPY = 8  # a balanced sample then holds each level in about one row in eight

# From the points q (…, d) and the positions of their rows (…), to the points that the user's function should get.
Remap = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class DataSet:
    """Rows z (n, d) and their responses. A draw is uniform over the positions in ``table``, which may repeat."""

    z: Array
    y: Array | None
    table: Array | None = None

    def __len__(self) -> int:
        return len(self.z)

    def draw_positions(self, rng: np.random.Generator, n: int) -> Array:
        if self.table is None:
            return rng.integers(len(self), size=n)
        return np.asarray(self.table[rng.integers(len(self.table), size=n)])

    def rows(self, positions: Array) -> tuple[Array, Array | None]:
        return self.z.take(positions, axis=0), take(self.y, positions)


@dataclass(frozen=True)
class Unusual:
    """What stands out among the columns (n, k) of a data set, its responses included."""

    columns: Array

    @cached_property
    def landmarks(self) -> Array:
        """The positions of each column's largest and smallest value, and of a row with each level of a coded column."""
        extremes = [self.columns.argmax(axis=0), self.columns.argmin(axis=0)]
        found = np.unique(np.concatenate([*extremes, *(first for first, _ in self._levels)]))
        return np.asarray(found[np.argsort(-self.rarity[found], kind="stable")])

    @cached_property
    def rarity(self) -> Array:
        """(n,): over a row's columns, the most that it is unusual, as a squared z-score or as one in so many rows."""
        z_scores = ratio(self.columns - self.columns.mean(axis=0), self.columns.std(axis=0))
        return np.asarray(np.max([(z_scores**2).max(axis=1), *(one_in for _, one_in in self._levels)], axis=0))

    @property
    def copies(self) -> Array | None:
        """(n,): how often each row stands in a balanced table, or None if no row is rare enough to need one."""
        if self.rarity.max() < RARE:
            return None
        return np.asarray(np.maximum(self.rarity // RARITY_PER_COPY, 1).astype(int))

    @cached_property
    def _levels(self) -> list[tuple[Array, Array]]:
        """For each coded column, the first row with each level, and for every row one over its level's frequency."""
        levels = []
        for column in self.columns.T:
            if len(np.unique(column[:FIRST_ROWS])) <= min(MOST_LEVELS, len(column) // 4):
                _, first, level, counts = np.unique(column, return_index=True, return_inverse=True, return_counts=True)
                if len(counts) <= 4 * MOST_LEVELS:
                    levels.append((first, len(column) / counts[level]))
        return levels


@dataclass(frozen=True)
class ByPosition:
    """A user's score or loss, called with each row's position in the place of y.

    That lets a row bring more than its response: a noise of its own, by ``remap``, or a weight.
    """

    function: ScoreFunction
    y: Array | None
    remap: Remap | None = None
    weights: Array | None = None

    def __call__(self, theta: Array, q: Array, positions: Array) -> Any:
        rows = np.asarray(positions).astype(int)
        q = q if self.remap is None else self.remap(q, rows)
        values = self.function(theta, q) if self.y is None else self.function(theta, q, self.y[rows].copy())
        return values if self.weights is None else np.reshape(values, (*rows.shape, -1)) * self.weights[rows][..., None]


def shared_noise(noise: Noise, z: Array) -> tuple[Noise, Remap]:
    """One noise for all rows, and the map that turns a draw of it into a draw of each row's own ``noise``.

    Both are a matrix times the same unit coordinates. The shared one has each column's root mean square sd.
    """
    sd = np.sqrt(np.einsum("ndr,ndr->d", noise.factor, noise.factor) / len(z))
    noisy = np.flatnonzero(sd)

    def remap(q: Array, rows: Array) -> Array:
        units = ((q - z[rows])[..., noisy] / sd[noisy])[..., : noise.rank]
        return np.asarray(z[rows] + np.einsum("...dr,...r->...d", noise.factor[rows], units))

    return noise.with_factor(np.diag(sd)[:, noisy]), remap
