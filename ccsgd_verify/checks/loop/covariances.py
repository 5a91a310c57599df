"""How near to Ω the covariance of V must be, and names for the common ways to miss it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._util.arrays import Array
from .calling import JITTER

FACTOR = "Draw V = L n from standard normals n, where LL' = Ω: for draws in rows, that is n @ L.T."
UNITS = (
    "A jitter or a cutoff on the eigenvalues of Ω depends on the columns' units. Set only negative eigenvalues "
    "to 0, or factor the correlation matrix and multiply by the standard deviations."
)
FACTOR_ROUNDING = 1e-4  # of the largest variance: SciPy's eigh, in single precision, can lose a few times 1e-5
COLUMN_ERROR = 1e-3  # of a column's own variance, and so of the bias that is to be removed
CLEAR = 50  # an axis is whitened if its variance is this many times the allowed error
EXPLAINS = 0.2  # a guess is named when it leaves less than this share of the error unexplained


@dataclass(frozen=True)
class Target:
    """The covariance that V must have, once each column is divided by its entry of ``units``.

    ``variances`` and ``axes`` are the eigenvalues and eigenvectors of ``omega``. In any direction the variance of V
    may be off by ``allowed``.
    """

    units: Array
    omega: Array
    variances: Array
    axes: Array
    allowed: float
    by_column: bool

    @classmethod
    def of(cls, cov: Array) -> Self:
        """Ω as a whole, allowing for single precision and for an absolute jitter."""
        variances, axes = np.linalg.eigh(cov)
        allowed = float(FACTOR_ROUNDING * variances[-1] + 2 * JITTER)
        return cls(np.ones(len(cov)), cov, variances, axes, allowed, by_column=False)

    @classmethod
    def in_own_units(cls, cov: Array) -> Self:
        """Each column against its own variance, however small. An error-free one is held to the smallest."""
        sd = np.sqrt(cov.diagonal())
        units = np.where(sd > 0, sd, sd[sd > 0].min())
        correlations = cov / np.outer(units, units)
        variances, axes = np.linalg.eigh(correlations)
        allowed = max(float(FACTOR_ROUNDING * variances[-1]), COLUMN_ERROR)
        return cls(units, correlations, variances, axes, allowed, by_column=True)

    @property
    def whitener(self) -> Array:
        """The matrix (d, r) that turns sound draws, in ``units``, into standard normals along the clear axes."""
        clear = self.variances > CLEAR * self.allowed
        return np.asarray(self.axes[:, clear] / np.sqrt(self.variances[clear]))

    @property
    def whitened_allowed(self) -> Array:
        """``allowed``, as a share of the variance along each clear axis."""
        return np.asarray(self.allowed * (self.whitener**2).sum(axis=0))

    @property
    def advice(self) -> str:
        return UNITS if self.by_column else FACTOR


def multiple_of(cov: Array, omega: Array) -> float:
    """The κ for which κΩ is nearest to ``cov``."""
    return float(np.vdot(cov, omega) / (np.vdot(omega, omega) or 1.0))


def name_covariance(cov: Array, target: Target, digits: int) -> str | None:
    """The mistake that gives V the covariance ``cov``, if it is a common one.

    These mistakes show at any Ω, and so are found before columns are judged in their own units.
    """
    if target.by_column:
        return None
    omega, identity = target.omega, np.eye(len(cov))
    kappa = multiple_of(cov, omega)
    lower = np.linalg.cholesky(omega + target.allowed * identity)
    transposed = "V has covariance L'L, not LL': the factor is transposed."
    guesses = [
        ("V is zero: the loop makes no correction.", 0 * omega),
        (f"V has covariance {kappa:.{digits}g}Ω, not Ω.", kappa * omega),
        (transposed, lower.T @ lower),
        (transposed, np.diag(target.variances)),  # a factor from eigh
        (transposed, np.diag(target.variances[::-1])),  # from the SVD
        ("V has covariance Ω², not Ω: Ω is used as its own factor.", omega @ omega),
        ("V has only the diagonal of Ω for its covariance.", omega * identity),
        ("V has the variances of Ω for its standard deviations.", omega**2 * identity),
        ("V has covariance I: Ω is ignored.", identity),
        ("V has covariance Ω⁻¹, not Ω.", np.linalg.pinv(omega, hermitian=True)),
    ]
    words, guess = min(guesses, key=lambda guess: float(np.linalg.norm(cov - guess[1])))
    return words if np.linalg.norm(cov - guess) < EXPLAINS * np.linalg.norm(cov - omega) else None
