"""The root of the corrected equation by Gaussian quadrature, for a noise of low rank or a single-index score.

Simulation takes hundreds of draws a row, and thousands for powers of V, whose tails are heavy. A few nodes give the
mean exactly for a polynomial, and a few more give it to many digits for an exponential. Nodes are added until two
rules agree at the root, and the finer one agrees on some of the rows with a rule that reaches far into the tails.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from .._util.streams import named_stream
from ..solving.linearisation import Linearisation
from ..solving.preconditioner import Preconditioner
from .continuation import LostRootError, follow_root, root_on_same_branch
from .equation import Averaged, Equation
from .laws import law_of
from .rules import Rule, along_index, gaussian_quadrature

NODES = (3, 4, 6, 9, 14, 21, 32)  # along each coordinate of the noise; k of them integrate the powers below 2k
# In all; beyond that, simulation is cheaper. A built-in score comes here for terms such as powers, and may have more.
MOST_NODES, MOST_NODES_OF_BUILT_IN = 216, 1024
FEWEST_ALONG_INDEX = 9  # there the Jacobian rests on a third derivative, which takes more nodes than the rows do
CHEAP_TO_DIFFERENCE = 8  # parameters; up to so many, differences on few nodes cost less than those further nodes
# Standard errors by which two rules may differ. The finer one is used, whose own error is several times smaller.
AGREEMENT = 0.005
FAR_NODES, FAR_ROWS = 14, 256  # so many nodes reach 6 sd of a Gaussian; they are tried on so many rows
SAME_END = 0.01  # two paths that end within this share of Ω do not end by the fault of a rule


def root_by_quadrature(
    equation: Equation, preconditioner: Preconditioner, naive: Linearisation
) -> Linearisation | None:
    """None if the rules do not converge, or cost too much. Raises ``LostRootError`` if they agree on having no root."""
    rules = _rules(equation)
    root, end = None, np.inf
    for (_, rule), (count, finer) in pairwise(rules.items()):
        root = root and root_on_same_branch(equation.corrected(rule), preconditioner, root)
        try:
            root = root or follow_root(equation, preconditioner, naive, rule)
        except LostRootError as lost:
            if abs(lost.share - end) < SAME_END:
                raise
            end = lost.share
            continue
        reduced = equation.reduced_at(root.theta)
        refined = replace(root, rows=Averaged(reduced, finer)(root.theta) @ preconditioner.left)
        if not refined.finite:
            return None
        change = replace(root, rows=refined.rows - root.rows)
        # The first is blind to errors that cancel over the rows, which could still spoil the sandwich.
        if max(root.length_of(change.step), root.share_of_sandwich(change.sandwich) ** 0.5) > AGREEMENT:
            continue
        far = rules[max(count, min(FAR_NODES, max(rules)))]
        if far is finer or _gap_on_some_rows(reduced, preconditioner, root, finer, far) < AGREEMENT:
            return refined
    return None


def _rules(equation: Equation) -> dict[int, Rule]:
    """Those that are worth their cost, by their number of nodes along each coordinate."""
    law, rank = law_of(equation.noise), equation.noise.rank
    if equation.single_index and (rank > 1 or equation.score.n_params > CHEAP_TO_DIFFERENCE):
        return {count: along_index(count) for count in NODES if count >= FEWEST_ALONG_INDEX}
    most = MOST_NODES_OF_BUILT_IN if equation.model else MOST_NODES
    return {count: gaussian_quadrature(law, count, rank) for count in NODES if law and count**rank <= most}


def _gap_on_some_rows(
    equation: Equation, preconditioner: Preconditioner, root: Linearisation, rule: Rule, other: Rule
) -> float:
    """The standard errors by which the root would move from one rule to the other, judged from a few rows."""
    n = len(equation.w)
    some = equation.on_rows(named_stream("far nodes").choice(n, min(n, FAR_ROWS), replace=False))
    change = Averaged(some, other).mean(root.theta) - Averaged(some, rule).mean(root.theta)
    return root.length_of(root.inverse @ (change @ preconditioner.left))
