"""The general equation: any score, averaged over the values of V that a rule gives."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ..._util.arrays import Array
from ..._util.blocks import block_length
from ...method.adapter import Score
from ...method.gradient import complex_points
from ...solving.derivatives import RowScores
from ...solving.linearisation import Linearisation
from ...solving.preconditioner import Preconditioner
from ...subjects.formula.design import OnDesign
from ...subjects.rows import Rows
from .rules import Fixed, Rule

LEAST_BLOCK = 256  # values of V in a call of the score, however wide the rows are
FORMULA_BLOCKS = 4  # blocks at once under a formula, whose terms cost much however few the rows are


@dataclass(frozen=True)
class GeneralEquation:
    """Re g on some rows, averaged by a ``rule``. By default V = 0, which leaves it uncorrected."""

    score: Score
    rows: Rows
    rule: Rule = field(default=Fixed(np.zeros((1, 1)), np.ones(1)))

    def __call__(self, theta: Array) -> Array:
        """The weighted rows (n, p)."""
        scores = np.zeros((len(self.rows), len(theta)))
        for some, share in self._shares():
            scores[some] += share(theta)
        return scores

    def mean(self, theta: Array) -> Array:
        return np.sum([np.einsum("np->p", share(theta)) for _, share in self._shares()], axis=0) / len(self.rows)

    def scores(self, preconditioner: Preconditioner, theta: Array) -> Array:
        """The weighted rows, in the preconditioner's coordinates."""
        return self(theta) @ preconditioner.left

    def linearise(self, preconditioner: Preconditioner, theta: Array) -> Linearisation:
        """Each block is built once, and is differentiated along every direction while it is in the cache."""
        scores, jacobian = np.zeros((len(self.rows), len(theta))), np.zeros_like(preconditioner.basis)
        for some, share in self._shares():
            part = Linearisation.of(share, theta, preconditioner)
            scores[some] += part.rows
            jacobian += part.jacobian * (len(part.rows) / len(scores))
        return Linearisation(theta, preconditioner, scores, jacobian)

    def _shares(self) -> Iterator[tuple[slice, RowScores]]:
        width = 2 * max(self.rows.noise.dim, self.score.n_params)  # complex numbers count twice
        block = block_length(width, least=LEAST_BLOCK)
        block *= FORMULA_BLOCKS if isinstance(self.score.function, OnDesign) else 1
        for some, units, weights in self.rule.nodes(self.rows, block):
            yield some, _share(self.score, self.rows[some], units, weights)


def _share(score: Score, rows: Rows, units: Array, weights: Array) -> RowScores:
    """What k values of V, in ``units`` and with those ``weights``, add to the average of some rows."""
    points, y = rows.z, rows.y
    if units.any():  # all the rows for each value in turn
        points = complex_points(rows.z, rows.noise.mix(units).swapaxes(0, 1)[..., None, :])
        points, y = points.reshape(-1, rows.z.shape[1]), None if y is None else np.concatenate([y] * len(weights))
    if isinstance(score.function, OnDesign) and y is not None:  # a formula's terms do not change with θ
        points, y = score.function.arguments(points, y)
        score = replace(score, function=score.function.function)

    def share(theta: Array) -> Array:
        values = np.dot(weights, score(theta, points, y).reshape(len(weights), -1)).reshape(len(rows), -1)
        return rows.weighted(values)

    return share
