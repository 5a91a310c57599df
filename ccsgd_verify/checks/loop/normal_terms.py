"""Bounded functions that have mean 0 and variance 1 at a standard normal. The tests of V are built from them."""

import numpy as np

from ..._util.arrays import Array

TERM_UNITS = "standard deviations of one draw's term"
CLIP = 2.0  # clipping a normal there costs 1% of the power
CLIPPED_SD = 0.9594  # the standard deviation that it then has


def clipped(x: Array) -> Array:
    """x itself, but for its tails."""
    return np.asarray(x.clip(-CLIP, CLIP) / CLIPPED_SD)


def cosine(x: Array, frequency: float) -> Array:
    """cos(frequency · x), standardised by the normal law's characteristic function."""
    mean = np.exp(-(frequency**2) / 2)
    variance = (1 + mean**4) / 2 - mean**2
    return np.asarray((np.cos(frequency * x) - mean) / np.sqrt(variance))
