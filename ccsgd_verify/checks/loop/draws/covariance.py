"""How near to Ω the covariance of V must be, and names for the common ways to miss it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...._util.arrays import Array, ratio
from ..calling import JITTER, NEVER
from ..mistakes import DEPENDS_ON_UNITS, WRONG_COVARIANCE, Mistake

FACTOR_ROUNDING = 1e-4  # of the largest variance: SciPy's eigh, in single precision, can lose a few times 1e-5
COLUMN_ERROR = 1e-3  # of a column's own variance, and so of the bias that is to be removed
CLEAR = 50  # an axis is whitened if its variance is this many times the allowed error
EXPLAINS = 0.2  # a guess is named when it leaves less than this share of the error unexplained


class DueCovariance:
    """The covariance that V must have.

    By default Ω is taken as a whole, allowing for single precision and for an absolute jitter. With ``own_units``,
    each column is held to its own variance, however small, and an error-free one to the smallest.

    Attributes
    ----------
    units, omega
        What each column of V is divided by, and Ω in those units.
    variances, axes
        The eigenvalues and eigenvectors of ``omega``.
    allowed
        By how much the variance of V may be off, in any direction.
    whitener
        The matrix (d, r) that turns sound draws, in ``units``, into standard normals along the clear axes.
    """

    def __init__(self, cov: Array, *, own_units: bool = False) -> None:
        sd = np.sqrt(cov.diagonal())
        self.own_units = own_units
        self.units = np.where(sd > 0, sd, sd[sd > 0].min()) if own_units else np.ones(len(cov))
        self.omega = cov / np.outer(self.units, self.units)
        self.variances, self.axes = np.linalg.eigh(self.omega)
        rounding = FACTOR_ROUNDING * self.variances[-1]
        self.allowed = max(rounding, COLUMN_ERROR) if own_units else rounding + 2 * JITTER
        clear = self.variances > CLEAR * self.allowed
        self.whitener = self.axes[:, clear] / np.sqrt(self.variances[clear])

    def mistake(self, cov: Array, count: float, suspects: Sequence[tuple[Mistake, Array]] = ()) -> Mistake | None:
        """The mistake that gives V the covariance ``cov`` of so many draws, if it is a common one.

        ``suspects`` are further mistakes with their covariances, which are tried first. The common ones show at any Ω,
        and so have been found before columns are judged in their own units.
        """
        if self.own_units:
            return DEPENDS_ON_UNITS
        omega, identity = self.omega, np.eye(len(cov))
        kappa, digits = multiple_of(cov, omega), 10 if count == np.inf else 2
        lower = np.linalg.cholesky(omega + self.allowed * identity)
        transposed = "V has covariance L'L, not LL': the factor is transposed."
        guesses = [
            ("V has half the variance that it should.", omega / 2),
            (f"V has covariance {kappa:.{digits}g}Ω, not Ω.", kappa * omega),
            (transposed, lower.T @ lower),
            (transposed, np.diag(self.variances)),  # a factor from eigh
            (transposed, np.diag(self.variances[::-1])),  # from the SVD
            ("V has covariance Ω², not Ω: Ω is used as its own factor.", omega @ omega),
            ("V has only the diagonal of Ω for its covariance.", omega * identity),
            ("V has the variances of Ω for its standard deviations.", omega**2 * identity),
            ("V has covariance I: Ω is ignored.", identity),
            ("V has covariance Ω⁻¹, not Ω.", np.linalg.pinv(omega, hermitian=True)),
        ]
        named = [*suspects, *((replace(WRONG_COVARIANCE, description=words), guess) for words, guess in guesses)]

        sd = np.sqrt(np.maximum(cov.diagonal(), omega.diagonal()))
        sampling_error = ratio(cov.diagonal(), sd**2).sum() / count**0.5

        def gap(guess: Array) -> float:
            """With each column in its own units, and less what sampling explains, which is much among many columns."""
            return float(np.linalg.norm(ratio(cov - guess, np.outer(sd, sd))) - sampling_error)

        # A norm exceeds its mean by t standard errors √(2 / n) with a chance of about exp(−t²/2).
        if (error := gap(omega)) <= (-4 * np.log(NEVER) / count) ** 0.5:
            return None
        return next((mistake for mistake, guess in named if gap(guess) < EXPLAINS * error), None)


def multiple_of(cov: Array, omega: Array) -> float:
    """The κ for which κΩ is nearest to ``cov``."""
    return float(np.vdot(cov, omega) / (np.vdot(omega, omega) or 1.0))
