"""Ways to take the mean over V: by random draws, with or without a control variate, and by Gaussian quadrature.

Each is a rule that gives values of V, in the noise's own coordinates, and their weights. Its ``nodes`` come about
``block`` values at a time, and are the same at every call.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from ..._util.arrays import Array
from ..._util.streams import named_stream
from ...method.gradient import draw_blocks
from ...subjects.rows import Rows
from .laws import Law

# The share of V over which Re g stands for its own quadratic term. Higher terms then leave 1e-5 of themselves, and
# rounding errors grow by 1e5.
SHRUNK = 3e-3

# Some rows, k values of V for each, (rows, k, rank) or (1, k, rank) if they share them, and the weights (k,).
Nodes = tuple[slice, Array, Array]


@dataclass(frozen=True)
class Draws:
    """m independent draws for each row."""

    m: int
    seed: int

    def nodes(self, rows: Rows, block: int) -> Iterator[Nodes]:
        rng = named_stream("fit", self.seed)
        for some, draws in draw_blocks(len(rows), self.m, block):
            shape = len(rows.z[some]), draws, rows.noise.rank
            yield some, rows.noise.draw_unit_v(rng, shape), np.full(draws, 1 / self.m)


class LessQuadratic(Draws):
    """The same draws, each less the quadratic term of Re g in V, whose mean ``quadratic_term`` gives.

    That term holds nearly all the variance of a draw, unless the noise is large.
    """

    def nodes(self, rows: Rows, block: int) -> Iterator[Nodes]:
        for some, units, weights in super().nodes(rows, block // 2):
            yield some, np.hstack([units, SHRUNK * units]), np.concatenate([weights, -weights / SHRUNK**2])


@dataclass(frozen=True)
class Fixed:
    """The same values (k, rank) for every row."""

    values: Array
    weights: Array

    def nodes(self, rows: Rows, block: int) -> Iterator[Nodes]:
        at_once = max(block // len(rows), 1)  # on few rows, a call takes several values
        for start, first in product(range(0, len(rows), block), range(0, len(self.weights), at_once)):
            some = slice(first, first + at_once)
            yield slice(start, start + block), self.values[None, some], self.weights[some]


Rule = Draws | Fixed


def quadratic_term(rank: int) -> Fixed:
    """What ``LessQuadratic`` leaves out. The mean of a quadratic form is its sum over the axes."""
    return Fixed(SHRUNK * np.eye(rank + 1, rank), np.append(np.ones(rank), 1 - rank) / SHRUNK**2)


@cache
def gaussian_quadrature(law: Law, count: int, rank: int) -> Fixed:
    """``count`` nodes along each axis."""
    nodes, on_an_axis = law.rule(count)
    nodes = (nodes - nodes[::-1]) / 2  # so that a middle node is exactly 0, and needs no complex numbers
    grid = np.array(list(product(range(count), repeat=rank)), int)
    weights = np.prod(on_an_axis[grid], axis=1)
    # Re g is even in V, so a node in the first half stands for its mirror image too.
    weights[: len(grid) // 2] *= 2
    half = slice((len(grid) + 1) // 2)
    return Fixed(nodes[grid[half]], weights[half])
