"""Names the covariance that a faulty sampler has, and finds V outside the range of Ω."""

import numpy as np

from ...._util.arrays import Array
from ..calling import Inputs
from .input_specs import allowed_variance

FACTOR = "Draw V = L n from standard normals n, where LL' = Ω: for draws in rows, that is n @ L.T."
EXPLAINS = 0.2  # a guess is named when it leaves less than this share of the error unexplained
NAMING_DRAWS = 100  # with fewer, a sample covariance may resemble any guess


def multiple_of(cov: Array, omega: Array) -> float:
    """The κ for which κΩ is nearest to ``cov``."""
    return float(np.vdot(cov, omega) / (np.vdot(omega, omega) or 1.0))


def name_covariance(cov: Array, omega: Array, digits: int) -> str | None:
    """The mistake that gives V the covariance ``cov``, if it is a common one."""
    identity, kappa = np.eye(len(omega)), multiple_of(cov, omega)
    lower, values = np.linalg.cholesky(omega + 1e-10 * identity), np.linalg.eigvalsh(omega)
    guesses = [
        ("V is zero: the loop makes no correction.", 0 * omega),
        (f"V has covariance {kappa:.{digits}g}Ω, not Ω.", kappa * omega),
        ("V has covariance L'L, not LL': the factor is transposed.", lower.T @ lower),
        ("V has covariance L'L, not LL': the factor is transposed.", np.diag(values)),
        ("V has covariance L'L, not LL': the factor is transposed.", np.diag(values[::-1])),
        ("V has covariance Ω², not Ω: Ω is used as its own factor.", omega @ omega),
        ("V has only the diagonal of Ω for its covariance.", omega * identity),
        ("V has the variances of Ω for its standard deviations.", omega**2 * identity),
        ("V has covariance I: Ω is ignored.", identity),
        ("V has covariance Ω⁻¹, not Ω.", np.linalg.pinv(omega)),
    ]
    words, guess = min(guesses, key=lambda guess: float(np.linalg.norm(cov - guess[1])))
    return words if np.linalg.norm(cov - guess) < EXPLAINS * np.linalg.norm(cov - omega) else None


def require_no_leak(v: Array, inputs: Inputs) -> None:
    """Where Ω has next to no variance, V (n, d) must have none either."""
    if not np.isfinite(v).all():
        raise inputs.failure("V is not finite.", "Set eigenvalues that rounding made negative to 0.")
    values, axes = np.linalg.eigh(inputs.cov)
    allowed = allowed_variance(inputs.cov)
    leak = ((v @ axes[:, values < allowed]) ** 2).mean(axis=0).max(initial=0)
    # Sound draws have a variance under 2 · allowed there, and their mean square is past this with chance 1e-20.
    if leak > 2 * allowed * (2 + 100 / len(v)):
        named = name_covariance(v.T @ v / len(v), inputs.cov, digits=2) if len(v) >= NAMING_DRAWS else None
        message = f"V has variance {leak:.2g} in a direction where Ω has none."
        raise inputs.failure(f"{named} {message}" if named else message, FACTOR)
