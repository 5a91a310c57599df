"""The checks of an Implementation, in order."""

from .end_to_end import END_TO_END
from .sampler import SAMPLER
from .wiring import WIRING

IMPLEMENTATION_CHECKS = (WIRING, SAMPLER, *END_TO_END)
