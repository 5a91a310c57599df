"""The loss on clean rows of the weights that a run returned, with the inputs rescaled as that run rescaled them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...._util.arrays import Array, column_means, take
from ...._util.blocks import block_slices
from ....calling.form import adapt
from ....method.adapter import Score
from ....subjects.model import Model
from ....subjects.problem import Problem
from ....subjects.rows import Rows
from .row_matching import AffineMap

NODES = 32  # of the Gauss–Legendre rule along the way from theta0


@dataclass(frozen=True)
class Rescaling:
    """What a loop does to its inputs and its responses before the model sees them."""

    inputs: AffineMap
    responses: AffineMap

    @property
    def undone(self) -> "Rescaling":
        """The rescaling of the same columns that changes nothing."""
        return Rescaling(*(AffineMap.identity(len(part.shift)) for part in (self.inputs, self.responses)))

    @property
    def is_identity(self) -> bool:
        return self.inputs.is_identity and self.responses.is_identity

    def __call__(self, rows: Rows) -> tuple[Array, Array | None]:
        y = rows.y
        return self.inputs(rows.z), None if y is None else self.responses(y.reshape(len(y), -1)).reshape(y.shape)


@dataclass(frozen=True)
class CleanLoss:
    """The mean loss on clean rows. If the problem has only a score, it is the change in the loss since theta0."""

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

    def __call__(self, theta: Array, rescaling: Rescaling) -> float:
        """Infinite for weights that are not finite, or at which the loss overflows."""
        if not np.isfinite(theta).all():
            return np.inf
        data = rescaling(self.rows)
        value = self._integrated(theta, *data) if self.loss is None else self.loss(theta, *data).mean()
        return float(value) if np.isfinite(value) else np.inf

    def of_a_constant(self, theta: Array, rescaling: Rescaling) -> float:
        """The loss if every row had the mean input, and so the same prediction."""
        if self.loss is None and self.problem.theta0.any():  # the two integrals would start from different losses
            return np.inf
        alike = np.tile(self.rows.z.mean(axis=0), (len(self.rows), 1))
        return replace(self, rows=Rows(alike, self.rows.y))(theta, rescaling)

    def _integrated(self, theta: Array, z: Array, y: Array | None) -> float:
        """The line integral of the mean score, which is the gradient of the loss."""
        start, way = self.problem.theta0, theta - self.problem.theta0
        if not way.any():
            return 0.0
        nodes, weights = np.polynomial.legendre.leggauss(NODES)
        total = 0.0
        for rows in block_slices(len(z), max(z.shape[1], len(theta))):
            block = z[rows], take(y, rows)
            slopes = [column_means(self.score(start + share * way, *block)) @ way for share in (nodes + 1) / 2]
            total += len(block[0]) * float(weights @ slopes / 2)
        return total / len(z)
