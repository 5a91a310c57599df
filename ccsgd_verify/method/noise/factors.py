"""Two ways to hold a factor L of Ω = LL': as a matrix, or as one number for each noisy column.

L has shape (d, rank), or (n, d, rank) where each row of the data has its own noise. Both classes have the same
methods, which ``Noise`` describes under the same names.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..._util.arrays import Array

# Up to this rank BLAS multiplies by the zeros too, in less time than NumPy takes to loop over short rows.
RANK_WORTH_A_PRODUCT = 24


@dataclass(frozen=True, eq=False)
class DenseFactor:
    """Any L."""

    matrix: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape

    @cached_property
    def sd(self) -> Array:
        return np.sqrt(np.vecdot(self.matrix, self.matrix))

    def mix(self, units: Array) -> Array:
        if self.matrix.ndim == 2:
            return _product(units, self.matrix)
        if units.ndim == 3 and units.shape[1] > 1:  # several draws for each row repay a call of BLAS for it
            return units @ self.matrix.mT
        return np.einsum("n...r,ndr->n...d", units, self.matrix)

    def loadings(self, directions: Array) -> Array:
        return directions @ self.matrix

    def rows(self, index: Any) -> Self:
        return replace(self, matrix=self.matrix[index])

    def scaled(self, by: float) -> Self:
        return replace(self, matrix=self.matrix * by)

    def placed(self, positions: Array, dim: int) -> Self:
        """The same errors in the columns at these ``positions`` among ``dim``, and none in the others."""
        return replace(self, matrix=np.eye(dim)[:, positions] @ self.matrix)


@dataclass(frozen=True, eq=False)
class DiagonalFactor:
    """Independent errors: unit coordinate r, times ``scales[..., r]``, is the error of column ``positions[r]``."""

    scales: Array
    positions: Array
    dim: int

    @classmethod
    def of(cls, sd: Array) -> Self:
        """From standard deviations (d,) or (n, d). A column that is 0 throughout gets no source."""
        noisy = np.flatnonzero(sd.reshape(-1, sd.shape[-1]).any(axis=0))
        return cls(sd.take(noisy, axis=-1), noisy, sd.shape[-1])

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (*self.scales.shape[:-1], self.dim, len(self.positions))

    @cached_property
    def matrix(self) -> Array:
        matrix = np.zeros(self.shape)
        matrix[..., self.positions, np.arange(len(self.positions))] = self.scales
        return matrix

    @cached_property
    def sd(self) -> Array:
        return self._in_columns(np.abs(self.scales))

    def mix(self, units: Array) -> Array:
        if self.scales.ndim == 2:
            return self._in_columns(units * np.expand_dims(self.scales, tuple(range(1, units.ndim - 1))))
        if len(self.positions) <= RANK_WORTH_A_PRODUCT:
            return _product(units, self.matrix)
        return self._in_columns(units * self.scales)

    def loadings(self, directions: Array) -> Array:
        scales = self.scales if directions.ndim == 1 else self.scales[..., None, :]
        return directions[..., self.positions] * scales

    def rows(self, index: Any) -> Self:
        return replace(self, scales=self.scales[index])

    def scaled(self, by: float) -> Self:
        return replace(self, scales=self.scales * by)

    def placed(self, positions: Array, dim: int) -> Self:
        return replace(self, positions=positions[self.positions], dim=dim)

    @cached_property
    def _in_order(self) -> bool:
        return np.array_equal(self.positions, np.arange(self.dim))

    def _in_columns(self, by_source: Array) -> Array:
        """Values (…, rank) in the columns (…, d) of their sources."""
        if self._in_order:
            return by_source
        by_column = np.zeros((*by_source.shape[:-1], self.dim), by_source.dtype)
        by_column[..., self.positions] = by_source
        return by_column


Factor = DenseFactor | DiagonalFactor


def factor_of(matrix: Array) -> Factor:
    """``matrix`` in the cheaper form, which gives the same draws."""
    *_, dim, rank = matrix.shape
    used = matrix.any(axis=0) if matrix.ndim == 3 else matrix
    sources, positions = np.nonzero(used.T)
    if np.array_equal(sources, range(rank)) and len(set(positions)) == rank:
        return DiagonalFactor(matrix[..., positions, sources], positions, dim)
    return DenseFactor(matrix)


def _product(units: Array, matrix: Array) -> Array:
    *shape, rank = units.shape
    flat = units.reshape(math.prod(shape), rank)
    return np.dot(flat, matrix.T).reshape(*shape, len(matrix))
