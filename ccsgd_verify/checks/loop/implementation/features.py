"""Functions of whitened draws x (n, r) that have mean 0 and variance 1 if the draws are independent N(0, I).

All are bounded, so the tail guard holds whatever a faulty sampler draws.
"""

import numpy as np
from scipy.special import chdtr, eval_legendre

from ...._util.arrays import Array
from ..calling import Inputs

CLIP, CLIPPED_SD = 2.0, 0.9594  # clipping a normal there costs 1% of the power
ORDERS = (2, 3, 4)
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
    return [
        *SHARED,
        *(f"in the {moment} along axis {j} of Ω" for moment in ("mean", "variance") for j in range(rank)),
        *(f"in the correlation of axes {j} and {k} of Ω" for j, k in zip(*np.triu_indices(rank, 1), strict=True)),
    ]


def features(x: Array, inputs: Inputs, axes: Array) -> Array:
    """A column for each label. ``axes`` (d, r) are the unit vectors along which x was measured."""
    rank, m, odd = x.shape[1], inputs.m, _odd(x)
    quantile = chdtr(rank, (x**2).sum(axis=1))
    length, lags = _legendre(1, quantile), (1, 2, 3, m)
    others = [*(np.roll(odd, lag, axis=0) for lag in lags), np.repeat(_odd(inputs.w @ axes), m, axis=0)]
    covariates = np.arange(len(inputs.w)), inputs.step_sizes, (inputs.w**2).sum(axis=1), np.asarray(inputs.y)
    first, second = np.triu_indices(rank, 1)
    return np.column_stack(
        [
            *(_legendre(order, quantile) for order in ORDERS),
            _cosine(x, 2).sum(axis=1) / rank**0.5,
            *(np.vecdot(odd, other) / rank**0.5 for other in others),
            *(length * np.roll(length, lag) for lag in lags),
            *(length * np.repeat(_ranks(values), m) for values in covariates),
            odd,
            -_cosine(x, 1),
            odd[:, first] * odd[:, second],
        ]
    )


def _odd(x: Array) -> Array:
    return np.asarray(x.clip(-CLIP, CLIP) / CLIPPED_SD)


def _cosine(x: Array, frequency: float) -> Array:
    mean = np.exp(-(frequency**2) / 2)
    return np.asarray((np.cos(frequency * x) - mean) / np.sqrt((1 + mean**4) / 2 - mean**2))


def _legendre(order: int, uniform: Array) -> Array:
    return np.asarray(eval_legendre(order, 2 * uniform - 1) * np.sqrt(2 * order + 1))


def _ranks(values: Array) -> Array:
    return _legendre(1, (values.argsort().argsort() + 0.5) / len(values))
