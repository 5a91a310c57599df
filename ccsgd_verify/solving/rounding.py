"""The sizes under which a difference is put down to rounding."""

import numpy as np

from .._util.precision import DOUBLE, ROUNDING_ALLOWANCE

TINY = float(np.finfo(float).tiny)
ROUNDING = ROUNDING_ALLOWANCE * DOUBLE  # the share of a number that may be rounding error
# A difference under this share of a number keeps fewer than seven digits of its own, and moves no estimate.
NEGLIGIBLE = 1e-9
