"""Follows the naive root while the correction is turned up from none of Ω to all of it.

A corrected equation can have several roots, or only far ones that estimate nothing: the corrected
Poisson loss has no lower bound. The one wanted is joined to the naive root by a path on which the
Jacobian is never singular. Where that path ends early, every root that is left is spurious.
"""

import numpy as np

from ..analysis.linearisation import CONTRACTION, CONVERGED, Linearisation, Rows, same_branch
from ..analysis.preconditioner import Preconditioner
from .equation import Equation

# A path that cannot advance by this share of Ω has ended.
SHORTEST_ADVANCE = 2**-10


class LostRootError(ArithmeticError):
    """The path ended at ``last``, with ``share`` of Ω corrected."""

    def __init__(self, share: float, last: Linearisation) -> None:
        super().__init__(share, last)
        self.share, self.last = share, last


def follow(
    equation: Equation, preconditioner: Preconditioner, naive: Linearisation, m: int, seed: int
) -> Linearisation:
    """The tangent at the root of the equation corrected with m fixed draws per row."""
    linearisation, share, advance = naive, 0.0, 1.0
    while share < 1:
        advance = min(advance, 1 - share)
        if found := _newton(equation.scaled(share + advance).corrected(m, seed), preconditioner, linearisation):
            linearisation, share, advance = found, share + advance, 2 * advance
        elif (advance := advance / 2) < SHORTEST_ADVANCE:
            raise LostRootError(share, linearisation)
    return linearisation


def _newton(rows: Rows, preconditioner: Preconditioner, linearisation: Linearisation) -> Linearisation | None:
    longest = np.inf
    while same_branch(linearisation, linearisation := preconditioner.linearise(rows, linearisation.root)):
        if linearisation.step_length < CONVERGED:
            return linearisation
        length = float(np.linalg.norm(linearisation.step))
        if not length < longest:
            break
        longest = CONTRACTION * length
    return None
