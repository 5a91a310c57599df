"""The Jacobian of a regression's score from a few differences, however many parameters it has.

A single-index score r(θ'z, y) z has the Jacobian r' zz' on each row, which is symmetric and of rank one. Its
derivative along any direction d is then u = r' (z'd) z, and the Jacobian is uu' / u'd. So one difference gives every
row's Jacobian, with no need to know z. The quotient is inexact where z'd is near zero, so each row takes the best of
a few directions. A penalty on each parameter adds one diagonal matrix to every row, which is found first.

Nothing here tests that a score has this form. The caller must compare the result with differences.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from .._util.arrays import Array, ratio
from .._util.streams import named_stream


class Probe(NamedTuple):
    """A direction of θ (p,), and each row's derivative along it (n, p)."""

    direction: Array
    derivatives: Array


@dataclass(frozen=True)
class RankOneRows:
    """Row i has the Jacobian multiples[i] · vectors[i] vectors[i]' + diag(penalty)."""

    vectors: Array
    multiples: Array
    penalty: Array

    @classmethod
    def of(cls, probes: Iterable[Probe], penalty: Array) -> Self:
        """The Jacobians of this form that have those derivatives. One probe is held in memory at a time."""
        vectors, curvatures = np.zeros((1, 1)), np.zeros(1)
        for direction, derivatives in probes:
            of_index = derivatives - penalty * direction
            along = of_index @ direction
            is_clearer = np.abs(along) > np.abs(curvatures)
            vectors = np.where(is_clearer[:, None], of_index, vectors)
            curvatures = np.where(is_clearer, along, curvatures)
        return cls(vectors, ratio(np.ones(1), curvatures), penalty)

    def mean_jacobian(self, left: Array, basis: Array) -> Array:
        """left' H basis. Rows go to those coordinates first, so a column far from its origin keeps its digits."""
        weighted = self.vectors @ basis * (self.multiples[:, None] / len(self.vectors))
        return np.asarray((self.vectors @ left).T @ weighted + (left.T * self.penalty) @ basis)


def largest_moves(z: Array, basis: Array) -> Array:
    """For each direction, the most that it moves a row's index, in multiples of what the average direction does."""
    moves = np.square(z @ basis)
    return np.asarray(np.sqrt(ratio(moves, moves.mean(axis=1, keepdims=True)).max(axis=0)))


def diagonal_penalty(first: Probe, second: Probe) -> Array:
    """The curvature (p,) of a penalty that is added to a single-index score.

    Each row has one combination of the two directions that leaves its index unchanged, and along which only the
    penalty has a derivative. Take three rows, and subtract the second and the third from the first. Each difference
    spans a plane, and the planes meet in the first row's z: that is where the other two rows' indices are unchanged.
    """
    chosen = named_stream("penalty").choice(len(first.derivatives), 3)
    one, *others = np.stack([first.derivatives[chosen], second.derivatives[chosen]], axis=-1)
    planes = np.hstack([one - other for other in others])
    planes = ratio(planes, np.linalg.norm(planes, axis=1, keepdims=True))  # or one column's units would decide
    combinations = np.linalg.svd(planes, full_matrices=False).Vh[-1].reshape(2, 2)
    changes = np.column_stack([other @ weights for other, weights in zip(others, combinations, strict=True)])
    moves = np.column_stack([first.direction, second.direction]) @ combinations.T
    return ratio(np.vecdot(changes, moves), np.vecdot(moves, moves))
