"""Gaussian measurement error, whose conjugate has the same law."""

import numpy as np
from numpy.typing import ArrayLike

from ..._util.arrays import Array
from ..._util.validation import MAX_DIM, column_names, real_array, whole_number
from .base import Noise, Spreads

# Asymmetry or a negative eigenvalue below this, in units of correlation, is rounding in how Ω was built.
ROUNDING = 1e-10
SINGLE_ROUNDING = 1e-5  # the same, for an Ω that is given in single precision
# Eigenvalues under this share of the largest are null: above eigh's error, below a condition number of 1e12.
NULL_EIGENVALUE = 1e-14


class GaussianNoise(Noise):
    """U ~ N(0, Ω) for any positive semidefinite Ω, corrected by V ~ N(0, Ω).

    Give ``cov`` of shape (d, d), or ``sd`` of shape (d,) or as ``{column: sd}``. Either may have a
    leading axis with one entry per row of the data.

    >>> GaussianNoise(sd=[0.5, 0]).cov
    array([[0.25, 0.  ],
           [0.  , 0.  ]])
    """

    tail_rate = np.inf

    def __init__(self, *, cov: ArrayLike | None = None, sd: Spreads | None = None) -> None:
        if sd is not None and cov is None:
            self._set_spreads("sd", sd)
        elif cov is not None and sd is None:
            self.columns = column_names(cov)
            self.factor = _square_root(np.atleast_2d(real_array("cov", cov)), _rounding(cov))
        else:
            raise TypeError("GaussianNoise takes exactly one of cov= and sd=.")

    def draw_unit_u(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.standard_normal(shape)

    draw_unit_v = draw_unit_u


def _rounding(cov: ArrayLike) -> float:
    return SINGLE_ROUNDING if np.asarray(cov).dtype == np.float32 else ROUNDING


def _square_root(cov: Array, rounding: float) -> Array:
    """L with LL' = cov. Works on correlations, so that no column's units decide what counts as zero."""
    if cov.ndim > 3 or cov.shape[-1] != cov.shape[-2] or not cov.size:
        raise ValueError(f"cov must be a square matrix, got shape {cov.shape}; standard deviations go in sd=.")
    whole_number("the size of cov", cov.shape[-1], most=MAX_DIM)
    variances = np.diagonal(cov, axis1=-2, axis2=-1)
    if variances.min() < 0:
        raise ValueError(f"cov must be positive semidefinite, but it has the variance {variances.min():.3g}.")
    sd = np.sqrt(variances)
    scale = sd[..., :, None] * sd[..., None, :]
    if np.any(np.abs(cov - cov.mT) > rounding * scale):
        raise ValueError(
            f"cov must be symmetric, but it differs from its transpose by {np.abs(cov - cov.mT).max():.3g}."
        )
    correlation = np.divide(cov, scale, out=np.zeros_like(cov), where=scale > 0)
    values, vectors = np.linalg.eigh(correlation)
    if cov[scale == 0].any():
        raise ValueError("cov must be positive semidefinite, but a column of variance 0 has a covariance.")
    if values.min() < -rounding:
        raise ValueError(
            f"cov must be positive semidefinite, but its correlations have the eigenvalue {values.min():.3g}."
        )
    kept = values > NULL_EIGENVALUE * values[..., -1:]
    factor = sd[..., None] * vectors * np.sqrt(values * kept)[..., None, :]
    return np.ascontiguousarray(factor[..., kept.reshape(-1, cov.shape[-1]).any(axis=0)])
