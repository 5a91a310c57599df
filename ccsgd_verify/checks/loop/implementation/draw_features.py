"""Functions of whitened draws x (n, r) that have mean 0 and variance 1 if the draws are independent N(0, I).

Each is a term whose mean moves under one kind of fault: a wrong shape, a correlation with earlier draws or with
the data, or a wrong mean, variance or correlation along the axes of Ω. All are bounded, so the tail guard holds
whatever a faulty sampler draws.
"""

import numpy as np
from scipy.special import chdtr, eval_legendre

from ...._util.arrays import Array
from ..calling import Inputs
from ..normal_terms import clipped, cosine

ORDERS = (2, 3, 4)  # of the polynomials that test the law of a draw's length; order 1 would test its scale
LAGS = ("the draw before", "the second draw before", "the third draw before", "the step before")
COVARIATES = ("time", "the step size", "the size of W", "the response")
# The features that mean the same at any rank, and so can be pooled over trials. They come first.
SHARED = (
    *(f"from a normal law in the length of V (order {order})" for order in ORDERS),
    "from a normal law in the coordinates of V",
    *(f"in the correlation of V with {words}" for words in (*LAGS, "W")),
    *(f"in the correlation of V's length with {words}" for words in (*LAGS, *COVARIATES)),
)


def labels(rank: int) -> list[str]:
    """What each feature measures, in words that follow "departure"."""
    return [
        *SHARED,
        *(f"in the {moment} along axis {j} of Ω" for moment in ("mean", "variance") for j in range(rank)),
        *(f"in the correlation of axes {j} and {k} of Ω" for j, k in zip(*np.triu_indices(rank, 1), strict=True)),
    ]


def features(x: Array, inputs: Inputs, axes: Array) -> Array:
    """A column for each label. ``axes`` (d, r) are the unit vectors along which x was measured."""
    rank, m = x.shape[1], inputs.m
    lags = (1, 2, 3, m)
    bounded = clipped(x)
    length_quantile = chdtr(rank, (x**2).sum(axis=1))  # uniform, if x is normal
    length = _legendre(1, length_quantile)

    length_shape = [_legendre(order, length_quantile) for order in ORDERS]
    coordinate_shape = cosine(x, 2).sum(axis=1) / rank**0.5

    earlier_draws = [np.roll(bounded, lag, axis=0) for lag in lags]
    own_row = np.repeat(clipped(inputs.w @ axes), m, axis=0)
    correlations = [np.vecdot(bounded, other) / rank**0.5 for other in (*earlier_draws, own_row)]

    covariates = np.arange(len(inputs.w)), inputs.step_sizes, (inputs.w**2).sum(axis=1), np.asarray(inputs.y)
    earlier_lengths = [np.roll(length, lag) for lag in lags]
    covariate_ranks = [np.repeat(_ranks(values), m) for values in covariates]
    length_correlations = [length * other for other in (*earlier_lengths, *covariate_ranks)]

    first, second = np.triu_indices(rank, 1)
    by_axis = [bounded, -cosine(x, 1), bounded[:, first] * bounded[:, second]]  # means, variances and correlations
    return np.column_stack([*length_shape, coordinate_shape, *correlations, *length_correlations, *by_axis])


def _legendre(order: int, uniform: Array) -> Array:
    """The orthonormal polynomial of a value that is uniform on (0, 1)."""
    return np.asarray(eval_legendre(order, 2 * uniform - 1) * np.sqrt(2 * order + 1))


def _ranks(values: Array) -> Array:
    """Ranks, with mean 0 and variance 1."""
    quantiles = (values.argsort().argsort() + 0.5) / len(values)
    return _legendre(1, quantiles)
