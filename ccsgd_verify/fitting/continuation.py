"""Numerical continuation: follows the naive root while the share of Ω that is corrected for grows from 0 to 1.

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


def follow_root(
    equation: Equation, preconditioner: Preconditioner, naive: Linearisation, m: int, seed: int
) -> Linearisation:
    """The equation corrected with m fixed draws per row, linearised about its root.

    Each advance in the share of Ω is twice the last if that succeeded, and half of it otherwise.
    """
    linearisation, share, advance = naive, 0.0, 1.0
    while share < 1:
        advance = min(advance, 1 - share)
        rows = equation.scaled(share + advance).corrected(m, seed)
        if found := root_on_same_branch(rows, preconditioner, linearisation):
            linearisation = found
            share += advance
            advance *= 2
        else:
            advance /= 2
            if advance < SHORTEST_ADVANCE:
                raise LostRootError(share, linearisation)
    return linearisation


def root_on_same_branch(rows: Rows, preconditioner: Preconditioner, start: Linearisation) -> Linearisation | None:
    """Full Newton steps from the root of ``start``. None as soon as they might be leading to another root."""
    previous, longest_allowed = start, np.inf
    while True:
        current = preconditioner.linearise(rows, previous.root)
        if not same_branch(previous, current):
            return None
        if current.step_length < CONVERGED:
            return current
        length = float(np.linalg.norm(current.step))
        if not length < longest_allowed:
            return None
        previous, longest_allowed = current, CONTRACTION * length
