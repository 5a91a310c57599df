"""The square root of a covariance matrix that may be singular, and may have been rounded.

Ω is judged by its correlations, so the columns' units never decide what counts as zero. A negative eigenvalue beyond
the arithmetic's rounding is set to zero only if the entries show three or more digits, half a unit in their last place
explains it, and it is under 0.01.
"""

import numpy as np

from ..._util.arrays import Array, ratio
from ..._util.validation import MAX_DIM, whole_number

# Asymmetry or a negative eigenvalue below this, in units of correlation, is rounding in how Ω was computed.
ROUNDING = 1e-10
SINGLE_ROUNDING = 1e-5  # the same, for an Ω that is given in single precision
# Eigenvalues under this share of the largest are null: above eigh's error, below a condition number of 1e12.
NULL_EIGENVALUE = 1e-14

FEWEST_DIGITS = 3  # a matrix of numbers such as 0.9 and 0.25 was chosen, not rounded
MOST_DIGITS = 12  # rounding to more than these is within ROUNDING
LARGEST_REPAIR = 0.01  # whatever the digits explain, no variance is changed by more than this share
# An eigenvalue at the very bound needs every entry to have been an exact tie, as in [[1, 1.001], [1.001, 1]].
SHORT_OF_A_TIE = 0.99

REPAIR = (
    "If rounding did this, give more digits, or repair it by clipping the eigenvalues at zero: "
    "s, u = np.linalg.eigh(cov); cov = u * s.clip(0) @ u.T."
)


def square_root(cov: Array, *, single_precision: bool = False) -> Array:
    """L of shape (d, rank) with LL' = cov, or one for each of a stack of matrices.

    It factorises the correlations, so that no column's units decide what counts as zero. Rounding
    the entries of a singular matrix turns its zero eigenvalues into small ones of either sign. A negative
    one is set to zero if rounding can explain it, and is refused otherwise.
    """
    if cov.ndim > 3 or cov.shape[-1] != cov.shape[-2] or not cov.size:
        raise ValueError(f"cov must be a square matrix, got shape {cov.shape}; standard deviations go in sd=.")
    dim = whole_number("the size of cov", cov.shape[-1], most=MAX_DIM)
    rounding = SINGLE_ROUNDING if single_precision else ROUNDING

    variances = np.diagonal(cov, axis1=-2, axis2=-1)
    if (at := _first(variances < 0)) is not None:
        raise _indefinite(cov, at, f"it has the variance {variances[at]:.3g}.")
    sd = np.sqrt(variances)
    if variances.all() and np.count_nonzero(cov) == variances.size:  # diagonal, with nothing to factorise
        return sd[..., None] * np.eye(dim)
    scale = sd[..., :, None] * sd[..., None, :]
    asymmetry = np.abs(cov - cov.mT)
    if (at := _first(asymmetry > rounding * scale)) is not None:
        raise ValueError(
            f"cov must be symmetric, but {_in_row(cov, at)}it differs from its transpose by {asymmetry[at]:.3g}. "
            f"If rounding did this, give the mean of the two."
        )
    if (at := _first((scale == 0) & (cov != 0))) is not None:
        raise _indefinite(cov, at, f"a column of variance 0 has a covariance. {REPAIR}")

    values, vectors = np.linalg.eigh(ratio(cov, scale))
    if values.min() < -rounding:
        # Changing a matrix by E moves the eigenvalue of its unit eigenvector v by v'Ev, which is at most |v|'|E||v|.
        errors, weights = ratio(_printing_errors(cov), scale), np.abs(vectors)
        explained = SHORT_OF_A_TIE * np.sum(weights * (errors @ weights), axis=-2)
        if (at := _first(values < -rounding - np.minimum(explained, LARGEST_REPAIR))) is not None:
            raise _indefinite(cov, at, f"its correlations have the eigenvalue {values[at]:.3g}. {REPAIR}")
    kept = values > NULL_EIGENVALUE * values[..., -1:]
    factor = sd[..., None] * vectors * np.sqrt(values * kept)[..., None, :]
    return np.ascontiguousarray(factor[..., kept.reshape(-1, dim).any(axis=0)])


def _printing_errors(cov: Array) -> Array:
    """Half a unit in the last printed place of each entry, or zeros if the entries do not look rounded.

    They may have been printed to a number of decimals or of significant digits; the coarser reading counts.
    """
    with np.errstate(divide="ignore"):
        leading_place = 10.0 ** np.floor(np.log10(np.abs(cov)))
    digits = _digits(ratio(cov, leading_place))
    if digits < FEWEST_DIGITS:
        return np.zeros_like(cov)
    first_place = leading_place.max()
    return 5 * np.maximum(leading_place / 10**digits, first_place / 10 ** _digits(cov / first_place))


def _digits(values: Array) -> float:
    """How many digits show all these values, counted from the units. Infinite if ``MOST_DIGITS`` do not."""
    for decimals in range(MOST_DIGITS):
        if np.allclose(values.round(decimals), values, rtol=10.0 ** -(MOST_DIGITS + 2), atol=0):
            return decimals + 1
    return np.inf


def _first(wrong: Array) -> tuple[int, ...] | None:
    """The index of the first entry that is true."""
    return tuple(np.argwhere(wrong)[0]) if wrong.any() else None


def _in_row(cov: Array, at: tuple[int, ...]) -> str:
    return f"for row {at[0]} of the data " if cov.ndim == 3 else ""


def _indefinite(cov: Array, at: tuple[int, ...], evidence: str) -> ValueError:
    return ValueError(f"cov must be positive semidefinite, but {_in_row(cov, at)}{evidence}")
