"""The root of the corrected equation by Gaussian quadrature, for a noise of low rank.

Simulation takes hundreds of draws a row, and thousands for powers of V, whose tails are heavy. A few nodes give the
mean exactly for a polynomial, and a few more give it to many digits for an exponential. Nodes are added until two
rules agree at the root.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..analysis.linearisation import Linearisation
from ..analysis.preconditioner import Preconditioner
from .continuation import LostRootError, follow_root, root_on_same_branch
from .equation import Averaged, Equation
from .laws import law_of
from .rules import gaussian_quadrature

NODES = (3, 4, 6, 9, 14, 21, 32)  # along each coordinate of the noise; k of them integrate the powers below 2k
# In all; beyond that, simulation is cheaper. A built-in score comes here for terms such as powers, and may have more.
MOST_NODES, MOST_NODES_OF_BUILT_IN = 216, 1024
# Standard errors by which two rules may differ. The finer one is used, whose own error is several times smaller.
AGREEMENT = 0.005
SAME_END = 0.01  # two paths that end within this share of Ω do not end by the fault of a rule


def root_by_quadrature(
    equation: Equation, preconditioner: Preconditioner, naive: Linearisation
) -> Linearisation | None:
    """None if the rules do not converge, or cost too much. Raises ``LostRootError`` if they agree on having no root."""
    law, rank = law_of(equation.noise), equation.noise.rank
    if law is None:
        return None
    most = MOST_NODES_OF_BUILT_IN if equation.model else MOST_NODES
    rules = [gaussian_quadrature(law, count, rank) for count in NODES if count**rank <= most]
    root, end = None, np.inf
    for rule, finer in pairwise(rules):
        root = root and root_on_same_branch(equation.corrected(rule), preconditioner, root)
        try:
            root = root or follow_root(equation, preconditioner, naive, rule)
        except LostRootError as lost:
            if abs(lost.share - end) < SAME_END:
                raise
            end = lost.share
            continue
        refined = replace(root, rows=Averaged(equation, finer)(root.theta) @ preconditioner.left)
        if not refined.finite:
            return None
        change = replace(root, rows=refined.rows - root.rows)
        # The first is blind to errors that cancel over the rows, which could still spoil the sandwich.
        if max(root.length_of(change.step), root.share_of_sandwich(change.sandwich) ** 0.5) < AGREEMENT:
            return refined
    return None
