"""The rows of a user's data set, and how to draw from them."""

from dataclasses import dataclass

import numpy as np

from .._util.arrays import Array, take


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
