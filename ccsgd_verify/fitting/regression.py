"""The uncorrected fit of a built-in score, whose loss is convex and whose Hessian is known.

Newton's method runs on columns that have been made orthonormal, so their units and origins do not matter. It has
converged once a step hardly changes any row's index. Where the responses are separated, some index moves by about 1
at every step, until the Hessian is singular.
"""

from functools import partial

import numpy as np
from scipy.linalg import solve_triangular

from .._util.arrays import Array
from ..analysis.linearisation import Linearisation
from ..analysis.preconditioner import NEARLY_LINEAR, Preconditioner
from ..analysis.roots import MAX_STEPS, bisect
from .closed_forms import Model
from .data import Columns, in_coordinates, row_blocks
from .errors import DIVERGED, FitError
from .leverage import regression_leverage
from .naive import NaiveFit
from .sampling import Sampling

SETTLED = 1e-5  # a step that changes no index by more leaves the square of that
SAFE_STEP = 0.5  # if no index changes by more, the curvature changes too little for a full step to overshoot
# A pivot of the Hessian's Cholesky factor under this share of the largest is the root of a rounding error.
FLAT = 3e-7


def fit_regression(model: Model, columns: Columns, y: Array, sampling: Sampling) -> NaiveFit:
    """``y`` holds the response and the offset. Raises ``FitError`` if the loss has no minimum."""
    response, offset = y.T
    n, basis = len(y), _inverse(columns.triangle)
    x = in_coordinates(columns.w, basis)
    weights = np.ones(n) if sampling.weights is None else sampling.weights

    def slopes_along(index: Array, move: Array, length: float) -> Array:
        moved = index + length * move
        slopes = [model.terms(moved[rows], 0.0, response[rows]).a for rows in row_blocks(x)]
        return np.asarray(np.concatenate(slopes) * weights * move)

    coefficients = (weights * (model.first_index(response) - offset)) @ x / n
    residuals, curvatures = np.empty((2, n))
    for _ in range(MAX_STEPS):
        index, hessian = x @ coefficients + offset, np.zeros_like(basis)
        for rows in row_blocks(x):
            terms = model.terms(index[rows], 0.0, response[rows])
            residuals[rows], curvatures[rows] = weights[rows] * terms.a, weights[rows] * terms.a_by_index / n
            scaled = x[rows] * np.sqrt(curvatures[rows, None])
            hessian += scaled.T @ scaled
        whitening = _whitening(hessian)
        step = whitening @ (whitening.T @ (residuals @ x / -n))
        move = x @ step
        largest = np.abs(move).max()
        if model.linear or largest < SETTLED:
            break
        length = 1.0 if largest < SAFE_STEP else bisect(partial(slopes_along, index, move))
        if length is None:
            raise FitError(DIVERGED)
        coefficients = coefficients + length * step
    else:
        raise FitError(DIVERGED)

    theta, basis, x = basis @ coefficients, basis @ whitening, in_coordinates(x, whitening)
    size_of_index = (np.abs(y).max() or 1.0) if model.linear else 1.0
    steps = NEARLY_LINEAR * size_of_index / np.maximum(x.max(axis=0), -x.min(axis=0))
    linearisation = Linearisation(theta, basis, x * residuals[:, None], np.eye(len(theta)))
    x *= np.sqrt(curvatures)[:, None]
    return NaiveFit(Preconditioner(basis, basis, steps), linearisation, regression_leverage(x, basis, sampling))


def _whitening(hessian: Array) -> Array:
    """The triangular B with B' H B = I."""
    try:
        triangle = np.linalg.cholesky(hessian, upper=True)
    except np.linalg.LinAlgError:
        raise FitError(DIVERGED) from None
    if not np.diag(triangle).min() > FLAT * np.diag(triangle).max():
        raise FitError(DIVERGED)
    return _inverse(triangle)


def _inverse(triangle: Array) -> Array:
    return np.asarray(solve_triangular(triangle, np.eye(len(triangle)), check_finite=False))
