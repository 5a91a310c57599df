"""E[Z | W] from simulated pairs, for regression calibration where no closed form is known.

The error W − Z is regressed on W, so columns without error stay as they are, whatever the rank of Ω.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._util.arrays import Array

KNOTS = np.linspace(-2.5, 2.5, 8)  # in standard deviations; a tanh bends over about the gap between two
MOST_NONLINEAR_COLUMNS = 8  # the noisiest; the cost of the fit grows with the square of this
OBLIQUE_TERMS = 32  # in random directions, for what no sum of functions of one column can follow
RIDGE = 1e-8  # keeps constant and collinear columns from making the fit singular


@dataclass(frozen=True)
class ExpectedZ:
    """w ↦ E[Z | W = w]: linear, as is exact for normal Z, plus as many tanh terms as BIC supports."""

    centre: Array
    scale: Array
    directions: Array
    knots: Array
    coefficients: Array

    @classmethod
    def fit(cls, z: Array, w: Array, rng: np.random.Generator) -> Self:
        """Fit to clean rows z (n, d) and their noisy copies w.

        Three nested models are tried: linear, with tanh terms in single columns, and with oblique ones too.
        """
        n, dim = w.shape
        errors = w - z
        scale = np.where(np.ptp(w, axis=0) > 0, w.std(axis=0), 1.0)
        unreliability = errors.std(axis=0) / scale
        noisy = np.argsort(-unreliability)[: np.count_nonzero(unreliability)]
        terms = _tanh_terms(np.eye(dim)[noisy[:MOST_NONLINEAR_COLUMNS]], rng)
        fullest = cls(w.mean(axis=0), scale, *terms, np.empty(0))
        basis = fullest._basis(w)
        gram = basis.T @ basis + RIDGE * n * np.eye(basis.shape[1])
        moments = basis.T @ errors

        def bic(coefficients: Array) -> float:
            residuals = errors - basis[:, : len(coefficients)] @ coefficients
            variances = residuals.var(axis=0) + RIDGE * errors.var(axis=0)
            return float((n * np.log(variances[noisy]) + len(coefficients) * np.log(n)).sum())

        sizes = (1 + dim, len(gram) - OBLIQUE_TERMS, len(gram))
        coefficients = min((np.linalg.solve(gram[:size, :size], moments[:size]) for size in sizes), key=bic)
        kept = slice(len(coefficients) - 1 - dim)
        return cls(fullest.centre, scale, fullest.directions[kept], fullest.knots[kept], coefficients)

    def __call__(self, w: Array) -> Array:
        return np.asarray(w - self._basis(w) @ self.coefficients)

    def _basis(self, w: Array) -> Array:
        x = (w - self.centre) / self.scale
        return np.column_stack([np.ones(len(x)), x, np.tanh(x @ self.directions.T - self.knots)])


def _tanh_terms(axes: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Directions and knots: those along each of the ``axes`` first, and then the oblique ones."""
    oblique = rng.standard_normal((OBLIQUE_TERMS, axes.shape[1]))
    directions = np.vstack([np.repeat(axes, len(KNOTS), axis=0), oblique / np.linalg.norm(oblique, axis=1)[:, None]])
    return directions, np.concatenate([np.tile(KNOTS, len(axes)), rng.standard_normal(OBLIQUE_TERMS)])
