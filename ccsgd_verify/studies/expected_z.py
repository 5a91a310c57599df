"""E[Z | W] from simulated pairs, for regression calibration where no closed form is known.

The error W − Z is regressed on W, so columns without error stay as they are, whatever the rank of Ω.
"""

from collections.abc import Callable

import numpy as np

from .._util.arrays import Array
from .._util.precision import DOUBLE

KNOTS = np.linspace(-2.5, 2.5, 8)  # in standard deviations; a tanh bends over about the gap between two
MOST_NONLINEAR_COLUMNS = 8  # the noisiest; the cost of the fit grows with the square of this
OBLIQUE_TERMS = 32  # in random directions, for what no sum of functions of one column can follow
RIDGE = np.sqrt(DOUBLE)  # keeps constant and collinear columns from making the fit singular


def fit_expected_z(z: Array, w: Array, rng: np.random.Generator) -> Callable[[Array], Array]:
    """w ↦ E[Z | W = w], from clean rows z (n, d) and their noisy copies w.

    BIC chooses among three nested models: linear, as is exact for normal Z; with tanh terms in single columns; and
    with oblique ones too.
    """
    (n, dim), errors = w.shape, w - z
    centre, scale = w.mean(axis=0), np.where(np.ptp(w, axis=0) > 0, w.std(axis=0), 1.0)
    unreliability = errors.std(axis=0) / scale
    noisy = np.argsort(-unreliability)[: np.count_nonzero(unreliability)]
    axes, oblique = np.eye(dim)[noisy[:MOST_NONLINEAR_COLUMNS]], rng.standard_normal((OBLIQUE_TERMS, dim))
    directions = np.vstack([np.repeat(axes, len(KNOTS), axis=0), oblique / np.linalg.norm(oblique, axis=1)[:, None]])
    knots = np.append(np.tile(KNOTS, len(axes)), rng.standard_normal(OBLIQUE_TERMS))

    def terms(rows: Array) -> Array:
        x = (rows - centre) / scale
        return np.column_stack([np.ones(len(x)), x, np.tanh(x @ directions.T - knots)])

    basis = terms(w)
    gram, moments = basis.T @ basis + RIDGE * n * np.eye(basis.shape[1]), basis.T @ errors

    def bic(coefficients: Array) -> float:
        variances = (errors - basis[:, : len(coefficients)] @ coefficients).var(axis=0) + RIDGE * errors.var(axis=0)
        return (n * np.log(variances[noisy]) + len(coefficients) * np.log(n)).sum()

    sizes = (1 + dim, len(gram) - OBLIQUE_TERMS, len(gram))
    best = min((np.linalg.solve(gram[:size, :size], moments[:size]) for size in sizes), key=bic)
    return lambda rows: rows - terms(rows)[:, : len(best)] @ best
