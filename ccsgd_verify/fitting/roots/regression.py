"""The uncorrected root of an index equation whose loss is convex or concave: iteratively reweighted least squares.

It runs on columns that have been made orthonormal, so their units and origins do not matter, and has converged once a
step hardly changes any row's index. Where the responses are separated, some index moves by about 1 at every step, until
the Hessian is singular.
"""

from functools import partial

import numpy as np

from ..._util.arrays import Array, ratio, take
from ..._util.precision import NEGLIGIBLE, ROUNDING
from ...solving.linearisation import CONTRACTION, Linearisation
from ...solving.preconditioner import FORWARD_SHARE, Preconditioner
from ...solving.roots import MAX_STEPS, line_search
from ..data.columns import in_coordinates, inverse_of, row_blocks
from ..data.sampling import weights_of
from ..equation.index import IndexForm
from ..inference.leverage import Leverage, regression_leverage
from ..inputs import DataSet

# A step is measured by the most that it changes an index, against the size of a working residual, r / r'.
SETTLED = np.sqrt(NEGLIGIBLE)  # such a step leaves the square of that


def regression(
    model: IndexForm, data: DataSet, y: Array | None, first_index: Array
) -> tuple[Linearisation, Leverage, Array] | None:
    """The root that is reached from the projection of a guess at each row's index, if any is, as in ``NaiveFit``."""
    basis, weights = inverse_of(data.columns.triangle), weights_of(data.rows) / len(data.rows)
    z = data.columns.rows.z
    x = in_coordinates(z, basis)
    theta, blocks = basis @ ((weights * first_index) @ x), row_blocks(x)

    def derivatives(index: Array) -> Array:
        """The first two (2, n) of each row's share of the loss."""
        values = np.empty((2, len(index)))
        for at in blocks:
            values[:, at] = weights[at] * model.terms(index[at], 0.0, take(y, at))[:2]
        return values

    def along(theta: Array, step: Array, sign: float, length: float) -> Array:
        """Each row's share of the loss's slope."""
        at, move = theta + length * basis @ step, x @ step
        of_penalty = weights * (model.penalty(at) @ basis @ step)
        return sign * (move * derivatives(z @ at)[0] + of_penalty)

    for _ in range(MAX_STEPS):
        index = z @ theta
        residuals, curvatures = derivatives(index)
        sign = np.sign(curvatures.sum())  # −1 for the gradient of a log-likelihood
        roots, working_residual = np.sqrt(sign * curvatures)[:, None], np.abs(residuals).sum() / abs(curvatures.sum())
        frame = Preconditioner(basis, sign * basis, np.full(len(basis), FORWARD_SHARE * working_residual + ROUNDING))
        of_rows = sum(scaled.T @ scaled for scaled in (x[at] * roots[at] for at in blocks))
        if (whitening := _whitening(of_rows + frame.jacobians(model.penalty, theta))) is None:
            return None
        step = -sign * whitening @ (whitening.T @ (residuals @ x + model.penalty(theta) @ basis))
        largest = np.abs(x @ step).max()
        if model.is_linear or largest < SETTLED * working_residual + ROUNDING * np.abs(index).max():
            frame, x = frame.transformed(whitening, whitening), in_coordinates(x, whitening)
            scores = x * (sign * len(x) * residuals)[:, None]
            if (penalty := model.penalty(theta)).any():
                scores += np.outer(weights_of(data.rows), penalty @ frame.left)
            x *= roots
            root = Linearisation(theta, frame, scores, np.eye(len(basis)))
            leverage = regression_leverage(x, frame.basis, data.groups, data.rows.weight)
            return root, leverage, _absorbed(x, roots, frame.basis, data)
        is_safe = largest < CONTRACTION * working_residual  # the curvature changes too little for it to overshoot
        length = 1.0 if is_safe else line_search(partial(along, theta, step, sign))
        if length is None:
            return None
        theta = theta + length * basis @ step
    return None


def _absorbed(x: Array, roots: Array, basis: Array, data: DataSet) -> Array:
    """Each row's leverage on the error-free columns; where rows are copies of one measurement, that of their mean.

    ``x`` holds the rows times the ``roots`` of their curvatures, in a ``basis`` that whitens the Hessian.
    """
    noisy = basis[data.has_error]
    error_free = np.linalg.qr(noisy.T, mode="complete").Q[:, len(noisy) :]
    totals = in_coordinates(data.copies.totals(x * roots), error_free)
    return data.copies.by_row(ratio(np.einsum("gq,gq->g", totals, totals), data.copies.totals(roots[:, 0] ** 2)))


def _whitening(hessian: Array) -> Array | None:
    """The triangular B with B' H B = I, or None if H is singular to within rounding."""
    try:
        triangle = np.linalg.cholesky(hessian, upper=True)
    except np.linalg.LinAlgError:
        return None
    pivots = np.diag(triangle) ** 2
    return inverse_of(triangle) if pivots.min() > ROUNDING * pivots.max() else None
