"""From the naive fit to the corrected one, or to the reason why there is none."""

from collections.abc import Sequence

import numpy as np

from .branch import LostRootError, follow
from .epochs import Estimate, settle
from .equation import Equation
from .errors import FitError
from .frame import Frame
from .replicates import Nudge
from .tangent import Tangent

# Draws over all rows with which the root is followed. They place the end of its path to a few per cent
# of Ω, and the larger number, which has the last word, to about one.
PILOT_DRAWS = (2**13, 2**17)
LEAST_PER_ROW = (2, 8)  # on many rows, these keep the pilot within a few standard errors
# A path that ends before this share of Ω did not end by the luck of the draws.
CLEARLY_LOST = 0.6


def solve(
    equation: Equation, nudges: Sequence[Nudge], frame: Frame, naive: Tangent, rng: np.random.Generator
) -> Estimate:
    for draws, least in zip(PILOT_DRAWS, LEAST_PER_ROW, strict=True):
        m = max(draws // len(equation.w), least)
        try:
            pilot = follow(equation, frame, naive, m, int(rng.integers(2**63)))
            return settle(equation, nudges, frame, pilot, rng)
        except LostRootError as lost:
            share = lost.share
            if not equation.simulated or share < CLEARLY_LOST:
                break
    raise FitError(
        f"The corrected equation has no root to trust: the naive fit's root vanishes once about {share:.0%} of "
        f"the noise variance is corrected for, and any other root is spurious. The noise is too large for "
        f"these {len(equation.w)} rows; check it, or collect more rows or more precise ones."
    )
