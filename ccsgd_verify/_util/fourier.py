"""Tells from its values on a circle whether a quantity is holomorphic inside it.

Along z + e^{iφ} ζ a holomorphic function is a power series in e^{iφ}, so it has no negative frequencies. A conjugate
or a dropped imaginary part adds some, as does a pole, a branch cut or a kink inside the circle. From a finite number
of points, high positive frequencies alias to negative ones, the highest first. So only the lowest negative frequencies
are read, and they count only if they stand clear of the highest, which hold aliasing and rounding alone.
"""

import numpy as np

from .arrays import Array, ratio
from .precision import ROUNDING_ALLOWANCE

LOWEST = 8  # frequencies −1 to −8 are read: a defect such as conj(z)⁴ has none lower
CLEARANCE = 3  # a kink's coefficients fall like 1/k or faster, and those of aliasing or rounding do not fall


def negative_frequencies(values: Array) -> tuple[Array, Array]:
    """The largest of the lowest negative Fourier coefficients, and of the highest, as shares of the values' size.

    ``values`` is as for ``not_holomorphic``. Both answers have the shape of one point's value.
    """
    with np.errstate(all="ignore"):
        coefficients, size = np.abs(np.fft.ifft(np.asarray(values, complex), axis=0)), np.abs(values).max(axis=0)
        lowest, highest = coefficients[1 : LOWEST + 1], coefficients[: len(values) // 2 + 1][-LOWEST:]
        return ratio(lowest.max(axis=0), size), ratio(highest.max(axis=0), size)


def not_holomorphic(values: Array, precision: float) -> Array:
    """Which entries of a quantity are not holomorphic inside a circle. One that overflows is not accused.

    Parameters
    ----------
    values
        (points, ...): the quantity at z + e^{iφ} ζ, for evenly spaced φ that increase through one turn. 128 points
        suit, and 64 are the least.
    precision
        The relative rounding error of its arithmetic, such as ``np.finfo(values.dtype).eps``.

    Examples
    --------
    >>> z = 0.3 + np.exp(2j * np.pi * np.arange(128) / 128)
    >>> not_holomorphic(np.column_stack([np.exp(z), abs(z), z.real, 1 / z, 1 / (z - 2)]), 2e-16).tolist()
    [False, True, True, True, False]
    """
    lowest, highest = negative_frequencies(values)
    return (lowest > ROUNDING_ALLOWANCE * precision) & (lowest > CLEARANCE * highest)
