"""Numerical continuation: follows the naive root while the share of Ω that is corrected for grows from 0 to 1.

A corrected equation can have several roots, or only far ones that estimate nothing: the corrected
Poisson loss has no lower bound. The one wanted is joined to the naive root by a path on which the
Jacobian is never singular. Where that path ends early, every root that is left is spurious.
"""

from itertools import pairwise

import numpy as np

from .._util.arrays import Array
from ..solving.linearisation import CONTRACTION, CONVERGED, Linearisation, same_branch
from ..solving.preconditioner import Preconditioner
from ..solving.roots import MAX_STEPS
from .equation import Equation, MeanScore
from .rules import Rule

# A path that cannot advance by this share of Ω has ended.
SHORTEST_ADVANCE = 2**-10
# Broyden's steps end at this many standard errors, so that the first Jacobian finds the root converged.
APPROACHED = CONVERGED / 10


class LostRootError(ArithmeticError):
    """The path ended at ``last``, with ``share`` of Ω corrected."""

    def __init__(self, share: float, last: Linearisation) -> None:
        super().__init__(share, last)
        self.share, self.last = share, last


def follow_root(equation: Equation, preconditioner: Preconditioner, naive: Linearisation, rule: Rule) -> Linearisation:
    """The equation corrected by ``rule``, linearised about its root.

    Each advance in the share of Ω is twice the last if that succeeded, and half of it otherwise.
    """
    if equation.has_closed_form and equation.model and equation.model.linear:
        # The path is whole unless the data lack signal.
        corrected = equation.corrected(rule)
        return corrected.linearise(preconditioner, corrected.linearise(preconditioner, naive.root).root)
    linearisation, share, advance = naive, 0.0, 1.0
    while share < 1:
        advance = min(advance, 1 - share)
        corrected = equation.scaled(share + advance).corrected(rule)
        if found := root_on_same_branch(corrected, preconditioner, linearisation):
            linearisation = found
            share += advance
            advance *= 2
        else:
            advance /= 2
            if advance < SHORTEST_ADVANCE:
                raise LostRootError(share, linearisation)
    return linearisation


def root_on_same_branch(score: MeanScore, preconditioner: Preconditioner, start: Linearisation) -> Linearisation | None:
    """Full Newton steps from the root of ``start``. None as soon as they might be leading to another root."""
    previous, theta, longest_allowed = start, _approach(score, preconditioner, start), np.inf
    while True:
        current = score.linearise(preconditioner, theta)
        if not same_branch(previous, current):
            return None
        if current.step_length < CONVERGED:
            return current
        length = float(np.linalg.norm(current.step))
        if not length < longest_allowed:
            return None
        previous, theta, longest_allowed = current, current.root, CONTRACTION * length


def _approach(score: MeanScore, preconditioner: Preconditioner, start: Linearisation) -> Array:
    """The end of Broyden's steps from the root of ``start``, which are taken for as long as they contract.

    Each costs one pass over the data, where a Jacobian costs p. The updates of the inverse Jacobian are kept as the
    steps themselves (Kelley, 1995).
    """
    trusted = theta = start.root
    steps: list[Array] = []
    while True:
        step = -start.inverse @ (score.mean(theta) @ preconditioner.left)
        for earlier, later in pairwise(steps):
            step = step + later * (earlier @ step) / (earlier @ earlier)
        if steps:
            if not np.linalg.norm(step) < CONTRACTION * np.linalg.norm(steps[-1]):
                return trusted
            step = step / (1 - steps[-1] @ step / (steps[-1] @ steps[-1]))
        trusted, theta = theta, theta + preconditioner.basis @ step
        if not np.isfinite(theta).all() or len(steps) == MAX_STEPS:
            return trusted
        if start.length_of(step) < APPROACHED:
            return np.asarray(theta)
        steps.append(step)
