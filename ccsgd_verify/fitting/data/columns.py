"""Faults of the columns themselves: collinearity, and a noise that is more than all their variation."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from ..._util.arrays import Array, ratio
from ..._util.blocks import block_length
from ..._util.precision import NEGLIGIBLE
from ...method.noise.base import Noise
from ...subjects.rows import Rows
from ..errors import FitError
from .sampling import weights_of

# A column with less than this share of the largest weight in a combination is not worth naming.
WORTH_NAMING = 1e-3
ROWS_PER_COLUMN = 16  # in a block, at least, so that the work on each block's p × p result is small beside the rest


def row_blocks(z: Array) -> list[slice]:
    """Slices of the rows of ``z`` that suit a product of it with itself."""
    length = block_length(2 * z.shape[1], least=ROWS_PER_COLUMN * z.shape[1])
    return [slice(start, start + length) for start in range(0, len(z), length)]


def in_coordinates(z: Array, basis: Array) -> Array:
    """``z @ basis``, stored by column: NumPy is slow to scale or sum many short rows."""
    return (basis.T @ z.T).T


def triangle_of(matrix: Array) -> Array:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def inverse_of(triangle: Array) -> Array:
    return solve_triangular(triangle, np.eye(len(triangle)), check_finite=False)


def summed_covariance(noise: Noise, weights: Array, variances: Array, basis: Array) -> Array:
    """Σ_i weights_i L_i diag(variances_i) L_i' in the coordinates ``basis``, for the noise's factors L_i.

    ``variances`` has shape (rank,) or, if the noise differs by row, may have (n, rank).
    """
    if not noise.per_row:
        sources, multiples = noise.loadings(basis.T), weights.sum() * variances
    elif noise.diagonal is not None:
        sources, multiples = basis.T, weights @ (noise.sd * noise.mix(np.atleast_2d(variances)))
    else:
        sources, multiples = basis.T @ noise.factor.mT.reshape(-1, noise.dim).T, (weights[:, None] * variances).ravel()
    return (multiples * sources) @ sources.T


class Columns:
    """The weighted moments of the columns of some rows, as a triangular factor, which keeps all their digits.

    Attributes
    ----------
    triangle
        R (d, d), with R'R = E[WW'].
    """

    def __init__(self, rows: Rows, labels: Sequence[Any]) -> None:
        self.rows, self.labels, self._shares = rows, labels, weights_of(rows) / len(rows)
        parts = []
        for block in row_blocks(rows.z):
            scale = np.sqrt(self._shares[block])
            parts.append(triangle_of(np.vstack([rows.z[block].T * scale, scale]).T))
        with_ones = triangle_of(np.vstack(parts))
        # A last column of ones gives the means of the columns in the coordinates R⁻¹, which make them orthonormal.
        self.triangle, self._means = with_ones[:-1, :-1], with_ones[:-1, -1]

    def require_independent(self) -> None:
        """For unit columns, R's diagonal is the part of each that the earlier ones leave."""
        triangle = ratio(self.triangle, np.linalg.norm(self.triangle, axis=0))
        for column in np.flatnonzero(np.abs(np.diag(triangle)) < NEGLIGIBLE).tolist():
            weights = np.linalg.solve(triangle[:column, :column], triangle[:column, column])
            relation = f"a combination of {self._named(weights)}" if weights.any() else "zero in every row"
            raise FitError(f"The columns of w are collinear: {self.labels[column]!r} is {relation}; drop it.")

    def lack_signal(self, noise: Noise) -> bool:
        """Whether E[ZZ'] = E[WW'] − Ω fails to be positive definite, as a regression on the columns needs it to be."""
        return not _is_below_identity(self._omega(noise, inverse_of(self.triangle)))

    def excess_noise(self, noise: Noise) -> str | None:
        """In words, where Cov W − Ω is no covariance matrix. Some equations have a root all the same."""
        basis = inverse_of(self.triangle)
        # Cov W − Ω is the identity less this. A constant column has no variance, and lies just on the edge.
        taken = self._omega(noise, basis) + (1 - NEGLIGIBLE) * np.outer(self._means, self._means)
        if _is_below_identity(taken):
            return None
        of_noise = self._shares @ np.broadcast_to(noise.sd**2, self.rows.z.shape)
        variances = self._shares @ (self.rows.z - self._shares @ self.rows.z) ** 2
        for column in np.flatnonzero((of_noise > 0) & (of_noise >= variances)).tolist():
            return (
                f"The noise is larger than the variance of column {self.labels[column]!r}: "
                f"{of_noise[column]:.4g} against {variances[column]:.4g}. "
                f"Check its units, and that sd= was not given a variance."
            )
        combination = basis @ np.linalg.eigh(taken).eigenvectors[:, -1]
        return (
            f"The noise is larger than the variance that the other columns leave in "
            f"{self._named(combination * np.sqrt(of_noise))}. Check the noise, and look for a nearly collinear column."
        )

    def _omega(self, noise: Noise, basis: Array) -> Array:
        """The weighted mean of Ω in those coordinates."""
        ones, blocks = np.ones(noise.rank), row_blocks(self.rows.z)
        return np.asarray(sum(summed_covariance(noise.rows(at), self._shares[at], ones, basis) for at in blocks))

    def _named(self, weights: Array) -> str:
        """The labels of the columns that take part in a combination."""
        sizes = np.abs(weights)
        return ", ".join(repr(self.labels[j]) for j in np.flatnonzero(sizes > WORTH_NAMING * sizes.max()).tolist())


def _is_below_identity(matrix: Array) -> bool:
    return bool(np.linalg.eigvalsh(matrix)[-1] < 1)
