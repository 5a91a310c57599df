"""The theorem checks, in the order of their claims."""

from .error_bounds import ERROR_BOUNDS
from .limit_laws import LIMIT_LAWS
from .rates import RATES
from .relative_variance import RELATIVE_VARIANCE
from .variance_split import VARIANCE_SPLIT

THEOREMS = (VARIANCE_SPLIT, RELATIVE_VARIANCE, RATES, ERROR_BOUNDS, LIMIT_LAWS)
