"""The checks of a Problem, in order: the exact ones, the statistical ones, and the optional theorems."""

from dataclasses import replace
from functools import partial

from .contract import CONTRACT
from .convergence import CONVERGENCE
from .error_bounds import ERROR_BOUNDS
from .growth import GROWTH
from .holomorphy import HOLOMORPHY
from .identity import IDENTITY
from .limit_laws import LIMIT_LAWS
from .rates import RATES
from .relative_variance import RELATIVE_VARIANCE
from .shared.counterexamples import design_sparingly
from .unbiasedness import UNBIASEDNESS
from .variance_scaling import VARIANCE_SCALING
from .variance_split import VARIANCE_SPLIT

THEOREMS = (VARIANCE_SPLIT, RELATIVE_VARIANCE, RATES, ERROR_BOUNDS, LIMIT_LAWS)
WITHOUT_A_HESSIAN = (HOLOMORPHY, GROWTH, IDENTITY, UNBIASEDNESS, VARIANCE_SCALING)
CLAIMS = (*WITHOUT_A_HESSIAN, CONVERGENCE, *THEOREMS)

SCORE_CHECKS = (
    CONTRACT,
    *(replace(check, design=partial(design_sparingly, check)) for check in CLAIMS),
)
