"""The loss and the predictions, on clean rows, of the weights that a run returned."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import roots_sh_legendre

from ...._util.arrays import Array, ratio
from ...._util.blocks import block_slices
from ...._util.streams import named_stream
from ....calling.form import adapt
from ....method.adapter import Score
from ....subjects.problem import Problem
from ....subjects.rows import Rows
from .responses import response_columns
from .runs import TrainingRun

SHARES, WEIGHTS = roots_sh_legendre(8)  # a Gauss–Legendre rule along the way from the origin to θ


@dataclass(frozen=True)
class CleanLoss:
    """Each row's loss. If the problem has only a score, it is the change in that loss since θ = ``origin``.

    The forms of the score and the loss are found on ``rows``.
    """

    problem: Problem
    rows: Rows
    origin: Array

    @cached_property
    def score(self) -> Score:
        return adapt(self.problem.score, self.problem.theta0, self.rows.z, self.rows.y)

    @cached_property
    def _loss(self) -> Score | None:
        return self.problem.loss and adapt(self.problem.loss, self.problem.theta0, self.rows.z, self.rows.y, width=1)

    def __call__(self, run: TrainingRun, rows: Rows) -> Array:
        loss = self._loss if run.model is None else run.model.as_evaluated().loss
        if loss is not None:
            return rows.scores(loss, run.theta.real).ravel()
        parts = block_slices(len(rows), max(self.problem.dim, len(self.origin)))
        return np.concatenate([self._integrated(run.theta.real, rows[part]) for part in parts])

    def predictions(self, run: TrainingRun, rows: Rows) -> Array:
        """What the weights say of each row, read off the loss, since a score or a JAX loss shows no output.

        It is the slope of the row's loss between its own response and another row's. For a squared error and for any
        canonical link that is linear in the model's output. Where the loss does not depend on y, it serves itself.
        """
        own = self(run, rows)
        if rows.y is None:
            return own
        others = replace(rows, y=named_stream("other responses").permutation(rows.y))
        distances = np.linalg.norm(response_columns(rows) - response_columns(others), axis=1)
        slopes = np.nan_to_num(ratio(own - self(run, others), distances))
        return slopes if slopes.any() else own

    def _integrated(self, theta: Array, rows: Rows) -> Array:
        """The line integral of the score, which is the gradient of the loss."""
        way = theta - self.origin
        return WEIGHTS @ [rows.scores(self.score, self.origin + share * way) @ way for share in SHARES]
