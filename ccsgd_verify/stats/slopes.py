"""Log-log slopes of mean curves, with errors taken across replicates.

Points on one path are correlated, so ordinary regression errors would fail correct code 7 times too often.
"""

import numpy as np

from .._util.arrays import Array
from .moments import Moments


def slope_weights(x: Array) -> Array:
    """Weights whose product with log y is the least-squares slope of log y on log x."""
    centred = np.log(x) - np.log(x).mean()
    return np.asarray(centred / (centred @ centred))


def log_log_slope(x: Array, curves: Moments) -> tuple[float, float]:
    """The slope of the mean curve and its standard error, by the delta method. Needs joint moments."""
    weights = slope_weights(x)
    gradient = weights / curves.mean
    variance = gradient @ curves.covariance @ gradient / curves.count
    return float(weights @ np.log(curves.mean)), float(np.sqrt(variance))
