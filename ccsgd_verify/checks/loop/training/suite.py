"""The checks of a Training, in order."""

from .convergence import CONVERGENCE
from .sampler import SAMPLER
from .wiring import WIRING

TRAINING_CHECKS = (WIRING, SAMPLER, CONVERGENCE)
