"""Log-log slopes of mean curves, with errors taken across replicates.

Points on one path are correlated, so ordinary regression errors would fail correct code 7 times too often.
"""

import numpy as np

from .._util.arrays import Array
from .moments import Moments


def slope_weights(x: Array) -> Array:
    """Weights whose product with log y is the least-squares slope of log y on log x."""
    centred = np.log(x) - np.log(x).mean()
    return centred / (centred @ centred)


def log_log_slope(x: Array, curves: Moments) -> tuple[float, float]:
    """The slope of the mean curve and its standard error, by the delta method. Needs joint moments."""
    weights = slope_weights(x)
    gradient = weights / curves.mean
    variance = gradient @ curves.covariance @ gradient / curves.count
    return float(weights @ np.log(curves.mean)), float(np.sqrt(variance))


def closeness(squared_errors: Array) -> Array:
    """A bounded function of a squared error in units of its expected size, whose mean has light tails."""
    return np.exp(-squared_errors / 2)


def slope_of_typical_size(x: Array, of_closeness: Moments, rank: int) -> tuple[float, float]:
    """As ``log_log_slope`` of the mean squared error, for runs of which a few would carry that mean.

    The size at each x is that of a normal error in ``rank`` directions with the same mean ``closeness``. A squared
    error of mean f has the mean closeness (1 + f / rank)^(−rank / 2).
    """
    weights, widening = slope_weights(x), of_closeness.mean ** (-2 / rank)
    gradient = weights * -2 / rank * widening / (widening - 1) / of_closeness.mean
    variance = gradient @ of_closeness.covariance @ gradient / of_closeness.count
    return float(weights @ np.log(widening - 1)), float(np.sqrt(variance))
