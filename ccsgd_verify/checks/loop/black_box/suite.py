"""The checks of a BlackBox, in order."""

from ..convergence import CONVERGENCE
from ..short_runs import SAMPLER, UNBIASEDNESS, VARIANCE_SCALING
from .wiring import WIRING

BLACK_BOX_CHECKS = (WIRING, SAMPLER, UNBIASEDNESS, VARIANCE_SCALING, CONVERGENCE)
