"""The checks of a Problem, in order: the exact ones, the statistical ones, and the optional theorems."""

from dataclasses import replace
from functools import partial

from .score.contract import CONTRACT
from .score.convergence import CONVERGENCE
from .score.counterexamples.visited import design_sparingly
from .score.growth import GROWTH
from .score.holomorphy import HOLOMORPHY
from .score.identity import IDENTITY
from .score.unbiasedness import UNBIASEDNESS
from .score.variance_scaling import VARIANCE_SCALING
from .theorems.error_bounds import ERROR_BOUNDS
from .theorems.limit_laws import LIMIT_LAWS
from .theorems.rates import RATES
from .theorems.relative_variance import RELATIVE_VARIANCE
from .theorems.variance_split import VARIANCE_SPLIT

THEOREMS = (VARIANCE_SPLIT, RELATIVE_VARIANCE, RATES, ERROR_BOUNDS, LIMIT_LAWS)
WITHOUT_A_HESSIAN = (HOLOMORPHY, GROWTH, IDENTITY, UNBIASEDNESS, VARIANCE_SCALING)
CLAIMS = (*WITHOUT_A_HESSIAN, CONVERGENCE, *THEOREMS)

SCORE_CHECKS = (
    CONTRACT,
    *(replace(check, design=partial(design_sparingly, check)) for check in CLAIMS),
)
