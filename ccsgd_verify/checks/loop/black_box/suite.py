"""The checks of a BlackBox, in order."""

from ..ranks.convergence import CONVERGENCE
from ..ranks.short_runs import UNBIASEDNESS, VARIANCE_SCALING
from .sampler import SAMPLER
from .wiring import WIRING

BLACK_BOX_CHECKS = (WIRING, SAMPLER, UNBIASEDNESS, VARIANCE_SCALING, CONVERGENCE)
