"""Faults of the data themselves: collinear columns, and a noise that is more than all their variation."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from .._util.arrays import Array, ratio
from .._util.blocks import block_length, block_slices
from ..method.noise.base import Noise
from ..method.noise.square_root import square_root
from .errors import FitError

# A column that the others predict to this share of its length keeps under seven digits of its own.
COLLINEAR = 1e-9
# A column with less than this share of the largest weight in a combination is not worth naming.
WORTH_NAMING = 1e-3
CONSTANT = 1e-12  # a column whose sd is under this share of its size varies by rounding
ROWS_PER_COLUMN = 16  # in a block, at least, so that the work on each block's p × p result is small beside the rest


def row_blocks(w: Array) -> list[slice]:
    """Slices of the rows of ``w`` that suit a product of it with itself."""
    length = block_length(2 * w.shape[1], least=ROWS_PER_COLUMN * w.shape[1])
    return [slice(start, start + length) for start in range(0, len(w), length)]


def in_coordinates(w: Array, basis: Array) -> Array:
    """``w @ basis``, stored by column: NumPy is slow to scale or sum many short rows."""
    return np.asarray(basis.T @ w.T).T


def weighted_sources(noise: Noise, weights: Array, of_sources: Array) -> tuple[Array, Array]:
    """S (d, k) and m (k,) with S diag(m) S' = Σ_i weights_i L_i diag(of_sources_i) L_i', for the noise's factors L_i.

    ``of_sources`` has shape (rank,) or, if the noise differs by row, may have (n, rank).
    """
    if not noise.per_row:
        return noise.factor, weights.sum() * of_sources
    if noise.independent_sd is not None:
        variances = weights @ (noise.mix(np.ones((1, noise.rank))) * noise.mix(np.atleast_2d(of_sources)))
        return np.eye(noise.dim), variances
    return noise.factor.mT.reshape(-1, noise.dim).T, (weights[:, None] * of_sources).ravel()


class Columns:
    """The weighted second moments of the columns of ``w``, as triangular factors, which keep all their digits."""

    def __init__(self, w: Array, weights: Array | None, labels: Sequence[Any]) -> None:
        self.w, self.labels = w, labels
        self.weights = np.broadcast_to(1.0, len(w)) if weights is None else weights
        # After a first column of ones, the rest of R is the factor of the centred columns.
        parts = []
        for rows in row_blocks(w):
            with_ones = np.empty((len(w[rows]), 1 + w.shape[1]), order="F")
            with_ones[:, 0], with_ones[:, 1:] = 1, w[rows]
            with_ones *= np.sqrt(self.weights[rows, None] / len(w))
            parts.append(_triangle(with_ones))
        self._with_ones = _triangle(np.vstack(parts)) if len(parts) > 1 else parts[0]

    @cached_property
    def triangle(self) -> Array:
        """R (d, d) with R'R = E[WW']."""
        return _triangle(self._with_ones[:, 1:])

    def require_independent(self) -> None:
        """For unit columns, R's diagonal is the part of each that the earlier ones leave."""
        triangle = ratio(self.triangle, np.linalg.norm(self.triangle, axis=0))
        for column in np.flatnonzero(np.abs(np.diag(triangle)) < COLLINEAR).tolist():
            weights = np.linalg.solve(triangle[:column, :column], triangle[:column, column])
            relation = f"a combination of {_named(weights, self.labels)}" if weights.any() else "zero in every row"
            raise FitError(f"The columns of w are collinear: {self.labels[column]!r} is {relation}; drop it.")

    def lack_signal(self, noise: Noise) -> bool:
        """Whether E[ZZ'] = E[WW'] − Ω fails to be positive definite, as a regression on the columns needs it to be."""
        factor = _mean_factor(noise, self.weights)
        relative = solve_triangular(self.triangle, factor, trans="T", check_finite=False)
        return bool(np.linalg.eigvalsh(relative.T @ relative).max(initial=0) >= 1)

    def excess_noise(self, noise: Noise) -> str | None:
        """In words, where Cov W − Ω is no covariance matrix. Some equations have a root all the same."""
        factor = _mean_factor(noise, self.weights)
        of_noise, centred = np.square(factor).sum(axis=1), self._with_ones[1:, 1:]
        noisy, variances = of_noise > 0, np.square(centred).sum(axis=0)
        variances[variances < (CONSTANT * self._with_ones[0, 1:]) ** 2] = 0
        for column in np.flatnonzero(noisy & (of_noise >= variances)).tolist():
            return (
                f"The noise is larger than the variance of column {self.labels[column]!r}: "
                f"{of_noise[column]:.4g} against {variances[column]:.4g}. "
                f"Check its units, and that sd= was not given a variance."
            )
        if not noisy.any():
            return None
        # The same for combinations of the noisy columns, once the error-free ones are regressed out.
        varying = ~noisy & (variances > 0)
        error_free = centred[:, varying] / np.sqrt(variances[varying])
        sd = np.sqrt(variances[noisy])
        residuals, scaled_factor = centred[:, noisy] / sd, factor[noisy] / sd[:, None]
        residuals -= error_free @ np.linalg.lstsq(error_free, residuals, rcond=CONSTANT)[0]
        values, vectors = np.linalg.eigh(residuals.T @ residuals - scaled_factor @ scaled_factor.T)
        if values[0] > 0:
            return None
        names = _named(vectors[:, 0], [self.labels[column] for column in np.flatnonzero(noisy).tolist()])
        return (
            f"The noise is larger than the variance that the other columns leave in {names}. "
            f"Check the noise, and look for a nearly collinear column."
        )


def _triangle(matrix: Array) -> Array:
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _mean_factor(noise: Noise, weights: Array) -> Array:
    """A square root (d, k) of the weighted mean of Ω."""
    if not noise.per_row:
        return noise.factor
    omega = np.zeros((noise.dim, noise.dim))
    for rows in block_slices(len(weights), noise.dim):
        sources, multiples = weighted_sources(noise.rows(rows), weights[rows] / len(weights), np.ones(noise.rank))
        sources = sources * np.sqrt(multiples)
        omega += sources @ sources.T
    return square_root(omega)


def _named(weights: Array, labels: Sequence[Any]) -> str:
    """The labels of the columns that take part in a combination."""
    sizes = np.abs(weights)
    return ", ".join(repr(labels[index]) for index in np.flatnonzero(sizes > WORTH_NAMING * sizes.max()).tolist())
