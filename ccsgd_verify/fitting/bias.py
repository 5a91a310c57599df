"""Examines the score of an estimating equation, with its bias sized in the standard errors of the estimates."""

from dataclasses import replace

import numpy as np

from ..method.adapter import ScoreError
from ..solving.linearisation import Linearisation
from ..solving.preconditioner import Preconditioner
from ..validity.examination import examine
from ..validity.samples import sample_of
from ..validity.trace.dependence import Trace
from .equation.general import GeneralEquation
from .errors import FitError

BUILT_IN_LOGISTIC = "For logistic regression, fit cv.scores.logistic or cv.scores.exponential_loss: both are exact."


def bias_bound(
    equation: GeneralEquation,
    trace: Trace,
    preconditioner: Preconditioner,
    linearisation: Linearisation,
    *,
    every_row: bool,
) -> float | None:
    """How far the bias at the θ of ``linearisation`` may move an estimate, or None if no defect is within reach.

    To first order that is the score's bias times the inverse Jacobian. Raises ``FitError`` if it matters.
    """
    score, n = equation.score, len(equation.rows)
    rows = replace(equation.rows, position=np.arange(n))
    to_estimates = preconditioner.left @ linearisation.inverse.T @ linearisation.basis.T
    try:
        return examine(
            score,
            linearisation.theta,
            rows if every_row else sample_of(rows),
            trace,
            n,
            "near the estimates",
            lambda score_at: score_at.score.mapped(lambda values: values @ to_estimates, score.n_params),
            sharp=every_row,
        )
    except ScoreError as error:
        raise FitError(str(error)) from None
