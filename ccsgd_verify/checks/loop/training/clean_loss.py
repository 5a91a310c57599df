"""The loss on clean rows of the weights that a run returned."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import roots_sh_legendre

from ...._util.arrays import Array
from ...._util.blocks import block_slices
from ....calling.form import adapt
from ....method.adapter import Score
from ....subjects.model import Model
from ....subjects.problem import Problem
from ....subjects.rows import Rows

NODES = 32  # of the Gauss–Legendre rule along the way from theta0


@dataclass(frozen=True)
class CleanLoss:
    """The mean loss on some rows. If the problem has only a score, it is the change in the loss since theta0.

    The forms of the score and the loss are found on ``rows``.
    """

    problem: Problem
    rows: Rows
    model: Model | None

    @cached_property
    def score(self) -> Score:
        return adapt(self.problem.score, self.problem.theta0, self.rows.z, self.rows.y)

    @cached_property
    def loss(self) -> Score | None:
        if self.model is not None:
            return self.model.as_evaluated().loss
        return self.problem.loss and adapt(self.problem.loss, self.problem.theta0, self.rows.z, self.rows.y, width=1)

    def __call__(self, theta: Array, rows: Rows) -> float:
        """Infinite for weights that are not finite, or at which the loss overflows."""
        if not np.isfinite(theta).all():
            return np.inf
        value = self._integrated(theta, rows) if self.loss is None else rows.scores(self.loss, theta).mean()
        return float(value) if np.isfinite(value) else np.inf

    def of_a_constant(self, theta: Array, rows: Rows) -> float:
        """The loss if every row had the mean input, and so the same prediction."""
        if self.loss is None and self.problem.theta0.any():  # the two integrals would start from different losses
            return np.inf
        return self(theta, Rows(np.full_like(rows.z, rows.z.mean(axis=0)), rows.y))

    def _integrated(self, theta: Array, rows: Rows) -> float:
        """The line integral of the mean score, which is the gradient of the loss."""
        start = self.problem.theta0
        way, total = theta - start, 0.0
        if not way.any():
            return total
        shares, weights = roots_sh_legendre(NODES)
        for part in block_slices(len(rows), max(self.problem.dim, len(theta))):
            block = rows[part]
            for share, weight in zip(shares, weights, strict=True):
                total += weight * (block.scores(self.score, start + share * way) @ way).sum()
        return total / len(rows)
