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
    x, blocks = in_coordinates(columns.w, basis), row_blocks(columns.w)
    weights = columns.weights

    def slope_along(start: Array, step: Array, length: float) -> Array:
        """Each block's part of the loss's slope."""
        at = start + length * step
        of_rows = (model.terms(x[rows] @ at + offset[rows], 0.0, response[rows]).a * weights[rows] for rows in blocks)
        return np.array([values @ x[rows] @ step for rows, values in zip(blocks, of_rows, strict=True)])

    coefficients = (weights * (model.first_index(response) - offset)) @ x / n
    residuals, roots = np.empty((2, n))
    for _ in range(MAX_STEPS):
        gradient, hessian = np.zeros(len(basis)), np.zeros_like(basis)
        for rows in blocks:
            terms = model.terms(x[rows] @ coefficients + offset[rows], 0.0, response[rows])
            residuals[rows], roots[rows] = weights[rows] * terms.a, np.sqrt(weights[rows] * terms.a_by_index / n)
            scaled = x[rows] * roots[rows, None]
            gradient += residuals[rows] @ x[rows] / n
            hessian += scaled.T @ scaled
        whitening = _whitening(hessian)
        step = -whitening @ (whitening.T @ gradient)
        largest = np.max([np.abs(x[rows] @ step).max() for rows in blocks])
        if model.linear or largest < SETTLED:
            break
        length = 1.0 if largest < SAFE_STEP else bisect(partial(slope_along, coefficients, step))
        if length is None:
            raise FitError(DIVERGED)
        coefficients = coefficients + length * step
    else:
        raise FitError(DIVERGED)

    scores, largest_entries = np.empty_like(x), np.zeros(len(basis))
    for rows in blocks:
        whitened = in_coordinates(x[rows], whitening)
        scores[rows], x[rows] = whitened * residuals[rows, None], whitened * roots[rows, None]
        largest_entries = np.maximum(largest_entries, np.abs(whitened).max(axis=0))
    theta, basis = basis @ coefficients, basis @ whitening
    size_of_index = (np.abs(y).max() or 1.0) if model.linear else 1.0
    steps = NEARLY_LINEAR * size_of_index / largest_entries
    linearisation = Linearisation(theta, basis, scores, np.eye(len(theta)))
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
