"""The checks of a Problem that was made from a model, in order. They have the names and claims of a score's."""

from .bias import IDENTITY, UNBIASEDNESS
from .contract import CONTRACT
from .convergence import CONVERGENCE
from .growth import GROWTH
from .holomorphy import HOLOMORPHY
from .variance_scaling import VARIANCE_SCALING

MODEL_CHECKS = (CONTRACT, HOLOMORPHY, GROWTH, IDENTITY, UNBIASEDNESS, VARIANCE_SCALING, CONVERGENCE)
