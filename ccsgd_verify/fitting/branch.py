"""Follows the naive root while the correction is turned up from none of Ω to all of it.

A corrected equation can have several roots, or only far ones that estimate nothing: the corrected
Poisson loss has no lower bound. The one wanted is joined to the naive root by a path on which the
Jacobian is never singular. Where that path ends early, every root that is left is spurious.
"""

import numpy as np

from .equation import Equation, Rows
from .frame import Frame
from .tangent import CONTRACTION, CONVERGED, Tangent, same_branch

# A path that cannot advance by this share of Ω has ended.
SHORTEST_ADVANCE = 2**-10


class LostRootError(ArithmeticError):
    """The path ended at ``last``, with ``share`` of Ω corrected."""

    def __init__(self, share: float, last: Tangent) -> None:
        super().__init__(share, last)
        self.share, self.last = share, last


def follow(equation: Equation, frame: Frame, naive: Tangent, m: int, seed: int) -> Tangent:
    """The tangent at the root of the equation corrected with m fixed draws per row."""
    tangent, share, advance = naive, 0.0, 1.0
    while share < 1:
        advance = min(advance, 1 - share)
        if found := _newton(equation.scaled(share + advance).corrected(m, seed), frame, tangent):
            tangent, share, advance = found, share + advance, 2 * advance
        elif (advance := advance / 2) < SHORTEST_ADVANCE:
            raise LostRootError(share, tangent)
    return tangent


def _newton(rows: Rows, frame: Frame, tangent: Tangent) -> Tangent | None:
    longest = np.inf
    while same_branch(tangent, tangent := frame.tangent(rows, tangent.root)):
        if tangent.step_length < CONVERGED:
            return tangent
        length = float(np.linalg.norm(tangent.step))
        if not length < longest:
            break
        longest = CONTRACTION * length
    return None
