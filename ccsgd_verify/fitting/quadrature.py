"""The mean over V by Gaussian quadrature, for a built-in score on terms that are not linear in the noisy variables.

Powers of V have heavy tails, so their mean takes thousands of draws a row. A few nodes give it exactly for a
polynomial, and a few more give it to many digits for an exponential. Nodes are added until two rules agree.
"""

from functools import cache, partial
from itertools import product

import numpy as np
from scipy.linalg import eigh_tridiagonal

from .._util.arrays import Array, root_mean_square
from ..method.adapter import Score
from ..method.noise.base import Noise
from .equation import Equation, ExactMean
from .laws import Law, law_of

NODES = (3, 4, 6, 9, 14, 21, 32)  # along each coordinate of the noise; k of them integrate the powers below 2k
MOST_NODES = 1024  # in all; beyond that, simulation is cheaper
AGREEMENT = 1e-6  # of the score's size; the finer rule is then good to about the 1e-9 that a Jacobian needs


def by_quadrature(equation: Equation, theta: Array, *, linear: bool) -> ExactMean | None:
    """The corrected score, which is NaN where the rules do not converge. None if they do not at θ, or cost too much.

    A score that is ``linear`` in θ needs the same nodes everywhere. Any other must have room for them all.
    """
    law, rank = law_of(equation.noise), equation.noise.rank
    counts = [count for count in NODES if count**rank <= MOST_NODES]
    if law is None or equation.y is None or len(counts) < (2 if linear else len(NODES)):
        return None
    mean = partial(_converged_mean, equation.score, [_rule(law, count, rank) for count in counts])
    return mean if np.isfinite(mean(theta, equation.w, equation.y, equation.noise)).all() else None


@cache
def _rule(law: Law, count: int, rank: int) -> tuple[Array, Array]:
    """Nodes (count^rank, rank) and their weights, from the eigenvectors of the Jacobi matrix (Golub and Welsch)."""
    nodes, vectors = eigh_tridiagonal(np.zeros(count), np.sqrt(law.recurrence(np.arange(1.0, count))))
    grid = np.array(list(product(range(count), repeat=rank)), int)
    weights = np.prod(vectors[0, grid] ** 2, axis=1)
    # Re g is even in V, so a node in the first half stands for its mirror image too.
    weights[: len(grid) // 2] *= 2
    half = slice((len(grid) + 1) // 2)
    return nodes[grid[half]], weights[half]


def _converged_mean(
    score: Score, rules: list[tuple[Array, Array]], theta: Array, w: Array, y: Array, noise: Noise
) -> Array:
    coarser = unknown = np.full((len(w), len(theta)), np.nan)
    for nodes, weights in rules:
        # The size is that of the terms, since at the root their sum may vanish on the only row of a rare level.
        rows, size = np.zeros((2, *unknown.shape))
        for node, weight in zip(nodes, weights, strict=True):
            term = weight * score(theta, w + 1j * (noise.factor @ node), y)
            rows += term
            size += np.abs(term)
        if np.all(np.abs(rows - coarser) <= AGREEMENT * root_mean_square(size)):
            return rows
        coarser = rows
    return unknown
