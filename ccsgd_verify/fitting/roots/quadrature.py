"""The root of the corrected equation by Gaussian quadrature.

Simulation takes hundreds of draws a row, and thousands for powers of V, whose tails are heavy. A few nodes give the
mean exactly for a polynomial, and a few more give it to many digits for an exponential. Nodes are added until two
rules agree at the root, and the finer one agrees on some of the rows with a rule that reaches far into the tails.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from ...solving.continuation import LostRootError, root_on_same_branch
from ...solving.linearisation import Linearisation
from ..data.sampling import some_of
from .path import CorrectedRoot, Equation, follow_from_naive

# Standard errors by which two rules may differ. The finer one is used, whose own error is several times smaller.
AGREEMENT = 0.005
FAR_NODES = 14  # so many reach 6 sd of a Gaussian
SAME_END = 0.01  # two paths that end within this share of Ω do not end by the fault of a rule


def root_by_quadrature(
    with_nodes: Callable[[int], Equation], counts: Sequence[int], naive: Linearisation
) -> CorrectedRoot | None:
    """Tries each of the ``counts`` of nodes in turn. None if they do not converge.

    Raises ``LostRootError`` if they agree on having no root.
    """
    root, end = None, np.inf
    for count, more in pairwise(counts):
        equation, finer = with_nodes(count), with_nodes(more)
        root = root and root_on_same_branch(equation, root)
        try:
            root = root or follow_from_naive(equation, naive)
        except LostRootError as lost:
            if abs(lost.share - end) < SAME_END:
                raise
            end = lost.share
            continue
        refined = replace(root, rows=finer.scores(root.preconditioner, root.theta))
        if not refined.finite:
            return None
        # The first is blind to errors that cancel over the rows, which could still spoil the sandwich.
        if max(root.length_of(refined.step - root.step), root.shift_by(refined.rows - root.rows)) > AGREEMENT:
            continue
        some, far = some_of(equation.rows), with_nodes(max(more, min(FAR_NODES, counts[-1])))
        gap = replace(far, rows=some).mean(root.theta) - replace(finer, rows=some).mean(root.theta)
        if root.length_of(root.step_for(gap)) < AGREEMENT:
            return CorrectedRoot(equation, refined)
    return None
