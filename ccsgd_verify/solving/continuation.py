"""Numerical continuation: follows a root while one equation is turned into another.

The last equation may have several roots, or only far ones that estimate nothing. The one wanted is joined to the
first equation's by a path on which the Jacobian is never singular. Where that path ends early, every root that is left
is spurious.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.optimize import NoConvergence, broyden1

from .._util.arrays import Array
from .linearisation import CONTRACTION, CONVERGED, Linearisation, same_branch
from .preconditioner import Preconditioner

SHORTEST_ADVANCE = 2**-10  # a path that cannot advance by this share of the way has ended
BROYDEN_STEPS = 20  # steps that only halve would gain six digits in so many


class SmoothEquation(Protocol):
    """The rows of a score, as a smooth function of θ."""

    def mean(self, theta: Array) -> Array: ...

    def linearise(self, preconditioner: Preconditioner, theta: Array) -> Linearisation: ...


@dataclass(eq=False)
class LostRootError(ArithmeticError):
    """The path ended at ``last``, after that ``share`` of the way."""

    share: float
    last: Linearisation


def follow_root(path: Callable[[float], SmoothEquation], start: Linearisation) -> Linearisation:
    """``path(1)`` linearised about its root, where ``start`` is the same of ``path(0)``.

    Each advance is twice the last if that succeeded, and half of it otherwise.
    """
    last, share, advance = start, 0.0, 1.0
    while share < 1:
        advance = min(advance, 1 - share)
        if found := root_on_same_branch(path(share + advance), last):
            last = found
            share += advance
            advance *= 2
        else:
            advance /= 2
            if advance < SHORTEST_ADVANCE:
                raise LostRootError(share, last)
    return last


def root_on_same_branch(equation: SmoothEquation, start: Linearisation) -> Linearisation | None:
    """The root of ``equation`` next to that of ``start``, or None if the one that is found might be another.

    Broyden's steps cost one pass over the data each, where a Jacobian costs p. If the Jacobian stays within CONTRACTION
    of that of ``start``, the root lies in a ball that the first step gives (Kantorovich), and no other root does.
    """
    radius = np.inf

    def newton_step(move: Array) -> Array:
        nonlocal radius
        if not np.linalg.norm(move) <= radius:
            raise NoConvergence(move)
        step = start.step_for(equation.mean(start.root + start.basis @ move))
        if not np.isfinite(step).all():
            raise NoConvergence(move)
        if not move.any():
            radius = float(np.linalg.norm(step)) / (1 - CONTRACTION)
        return step

    try:
        move = broyden1(
            newton_step,
            np.zeros(len(start.step)),
            alpha=1,
            line_search=None,
            maxiter=BROYDEN_STEPS,
            f_tol=CONVERGED,
            tol_norm=start.length_of,
        )
    except NoConvergence:
        return None
    found = equation.linearise(start.preconditioner, start.root + start.basis @ move)
    return found if same_branch(start, found) else None
