"""How much of a difference rounding explains."""

import numpy as np

DOUBLE, SINGLE = float(np.finfo(np.float64).eps), float(np.finfo(np.float32).eps)
# Exponentials of large arguments lose three digits; this is some 4,500 units in the last place.
ROUNDING_ALLOWANCE = 1e-12 / DOUBLE
ROUNDING = ROUNDING_ALLOWANCE * DOUBLE  # the share of a double that may be rounding error
# A difference under this share of a number keeps fewer than seven digits of its own, and moves no estimate.
NEGLIGIBLE = 1e-9
TINY = float(np.finfo(float).tiny)
