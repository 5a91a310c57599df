"""The uncorrected fit of a single-index score, whose loss is convex and whose Hessian is known.

Newton's method runs on columns that have been made orthonormal, so their units and origins do not matter. It has
converged once a step hardly changes any row's index. Where the responses are separated, some index moves by about 1
at every step, until the Hessian is singular. The built-in scores are fitted so, and a user's own if it turns out to be
of their form.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from .._util.arrays import Array
from ..calling.form import off_zero
from ..solving.linearisation import Linearisation
from ..solving.preconditioner import Preconditioner
from ..solving.roots import MAX_STEPS, bisect
from .closed_forms import Model
from .data import Columns, in_coordinates, row_blocks
from .equation import Equation
from .errors import DIVERGED, FitError
from .leverage import regression_leverage
from .naive import NaiveFit
from .rules import along_index
from .sampling import Sampling
from .single_index import positions_as_y

SETTLED = 1e-5  # a step that changes no index by more leaves the square of that
SAFE_STEP = 0.5  # if no index changes by more, the curvature changes too little for a full step to overshoot
# A pivot of the Hessian's Cholesky factor under this share of the largest is the root of a rounding error.
FLAT = 3e-7
TRIAL_ROWS = 64  # on which most scores that are not single-index show it at once


class _Minimum(NamedTuple):
    """The last iterate, where ``whitening`` makes the Hessian the identity.

    A row x has the score x times its residual, and the share xx' of the Hessian times the square of its root.
    """

    coefficients: Array
    whitening: Array
    residuals: Array
    roots: Array


def fit_regression(
    model: Model, columns: Columns, y: Array, sampling: Sampling, theta0: Array | None = None
) -> NaiveFit:
    """``y`` holds the response and the offset. Raises ``FitError`` if no minimum of the loss is found.

    The search starts from the model's own first index or, failing that, from ``theta0``, which is 0 by default.
    """
    response, offset = y.T
    basis = _inverse(columns.triangle)
    x = in_coordinates(columns.w, basis)
    minimum = None
    # The rough start saves steps, and suits any level of the response. But it can put a far row's mean out of range.
    if model.first_index is not None:
        rough = (columns.weights * (model.first_index(response) - offset)) @ x / len(x)
        minimum = _newton(model, x, y, columns.weights, rough)
    start = np.zeros(len(basis)) if theta0 is None else columns.triangle @ theta0
    minimum = minimum or _newton(model, x, y, columns.weights, start)
    if minimum is None:
        raise FitError(DIVERGED)

    scores = np.empty_like(x)
    for rows in row_blocks(x):
        whitened = in_coordinates(x[rows], minimum.whitening)
        scores[rows], x[rows] = whitened * minimum.residuals[rows, None], whitened * minimum.roots[rows, None]
    theta, basis = basis @ minimum.coefficients, basis @ minimum.whitening
    linearisation = Linearisation(theta, basis, scores, np.eye(len(theta)))
    return NaiveFit(Preconditioner.unrefined(basis), linearisation, regression_leverage(x, basis, sampling))


def fit_own_regression(equation: Equation, columns: Columns, theta0: Array) -> NaiveFit | None:
    """The same for a user's score.

    None unless it is single-index with no penalty, and every row's loss curves the same way.
    """

    def has_that_form(of_rows: Equation, theta: Array) -> bool:
        return of_rows.is_single_index_at(theta) and not of_rows.residual.penalty(theta).any()

    some = equation.on_rows(slice(TRIAL_ROWS))
    if not has_that_form(some, off_zero(theta0, some.w)):
        return None
    y, complex_step = positions_as_y(len(equation.w)), along_index(2)
    slopes = equation.residual.model(complex_step).terms(equation.w @ theta0, 0.0, y[:, 0]).a_by_index
    sign = float(np.sign(slopes.sum()))
    try:
        model = replace(equation.residual, sign=sign).model(complex_step)
        found = fit_regression(model, columns, y, equation.sampling, theta0)
    except FitError:
        return None
    theta, basis = found.linearisation.theta, found.linearisation.basis
    if not has_that_form(equation, theta):
        return None
    signed = replace(found.preconditioner, left=sign * basis)
    confirmed = signed.confirmed(equation.naive, theta, equation.w)
    return None if confirmed is None else found._replace(preconditioner=confirmed)


def _newton(model: Model, x: Array, y: Array, weights: Array, coefficients: Array) -> _Minimum | None:
    """The minimum that is reached from these ``coefficients`` of the orthonormal columns ``x``, if any is."""
    (response, offset), n, blocks = y.T, len(x), row_blocks(x)

    def slope_along(start: Array, step: Array, length: float) -> Array:
        """Each block's part of the loss's slope."""
        at = start + length * step
        of_rows = (model.terms(x[rows] @ at + offset[rows], 0.0, response[rows]).a * weights[rows] for rows in blocks)
        return np.array([values @ x[rows] @ step for rows, values in zip(blocks, of_rows, strict=True)])

    residuals, roots = np.empty((2, n))
    for _ in range(MAX_STEPS):
        gradient, hessian = np.zeros(x.shape[1]), np.zeros((x.shape[1], x.shape[1]))
        for rows in blocks:
            terms = model.terms(x[rows] @ coefficients + offset[rows], 0.0, response[rows])
            residuals[rows], roots[rows] = weights[rows] * terms.a, np.sqrt(weights[rows] * terms.a_by_index / n)
            scaled = x[rows] * roots[rows, None]
            gradient += residuals[rows] @ x[rows] / n
            hessian += scaled.T @ scaled
        if (whitening := _whitening(hessian)) is None:
            return None
        step = -whitening @ (whitening.T @ gradient)
        largest = np.max([np.abs(x[rows] @ step).max() for rows in blocks])
        # A user's index may have any units. It is measured against the size of a working residual.
        has_scale = model.first_index is not None
        unit = 1.0 if has_scale else np.abs(residuals).mean() / (roots @ roots)
        if model.linear or largest < SETTLED * unit:
            return _Minimum(coefficients, whitening, residuals, roots)
        length = 1.0 if has_scale and largest < SAFE_STEP else bisect(partial(slope_along, coefficients, step))
        if length is None:
            return None
        coefficients = coefficients + length * step
    return None


def _whitening(hessian: Array) -> Array | None:
    """The triangular B with B' H B = I, or None if H is singular."""
    try:
        triangle = np.linalg.cholesky(hessian, upper=True)
    except np.linalg.LinAlgError:
        return None
    return _inverse(triangle) if np.diag(triangle).min() > FLAT * np.diag(triangle).max() else None


def _inverse(triangle: Array) -> Array:
    return np.asarray(solve_triangular(triangle, np.eye(len(triangle)), check_finite=False))
