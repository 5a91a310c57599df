"""The checks of a BlackBox, in order."""

from ..convergence import CONVERGENCE
from ..short_runs import UNBIASEDNESS, VARIANCE_SCALING
from .sampler import SAMPLER
from .wiring import WIRING

BLACK_BOX_CHECKS = (WIRING, SAMPLER, UNBIASEDNESS, VARIANCE_SCALING, CONVERGENCE)
