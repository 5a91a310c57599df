"""Functions of the draws that have mean 0, and variance at most about 1, if those are independent N(0, I).

As in Neyman's smooth test, they are made of Legendre polynomials of each coordinate's quantile: the first follows its
sign, the second its size, and the fourth the shape of its law. All are bounded, so the tail guard holds whatever a
faulty sampler draws. Each is uncorrelated from one draw to the next, so that its mean has the usual standard error.
Their number grows only in proportion to the rank, since an input may be an image.
"""

from functools import reduce
from operator import add

import numpy as np
from scipy.special import eval_sh_legendre, ndtr

from ...._util.arrays import Array, ratio
from ...._util.blocks import block_slices
from ....stats.moments import Moments

MOST_PAIRED = 16  # up to this rank every pair of axes is tested, and beyond it only neighbours
EARLIER = ("the draw before", "the second draw before", "the third draw before", "the step before")
# The terms that are sums over the axes.
POOLED = (
    "from its law in the shape of V",
    *(
        f"in the correlation of {what} with {other}"
        for what in ("V", "V's size")
        for other in (*EARLIER, "W", "time", "its other coordinates")
    ),
)


def labels(rank: int) -> list[str]:
    """What each term measures, in words that follow "departure"."""
    by_axis = [f"in the {moment} along axis {j} of Ω" for moment in ("mean", "variance") for j in range(rank)]
    return [*POOLED, *by_axis, *(f"in the correlation of axes {j} and {k} of Ω" for j, k in _pairs(rank).T)]


def term_moments(x: Array, rows: Array, step: int) -> Moments:
    """The moments of each label's term.

    x (n, rank) are the draws of one run in order, and ``rows`` the inputs that they were added to, in the same
    coordinates. ``step`` is the number of draws in a step.
    """
    count, rank = x.shape
    quantiles = ndtr(x)
    row_quantiles = ndtr(ratio(rows - rows.mean(axis=0), rows.std(axis=0)))
    time = _legendre(1, np.linspace(0, 1, count))
    signs, sizes = _legendre(1, quantiles), _legendre(2, quantiles)

    sums = [_legendre(4, quantiles).sum(axis=1)]
    for order, values in enumerate((signs, sizes), start=1):
        sums += [np.vecdot(values, _earlier(values, lag)) for lag in (1, 2, 3, step)]
        sums.append(np.vecdot(values, _legendre(order, row_quantiles)))
        sums.append(values.sum(axis=1) * time)
        sums.append(values[:, ::2].sum(axis=1) * values[:, 1::2].sum(axis=1) * 2 / rank**0.5)
    pooled = np.transpose(sums) / rank**0.5

    first, second = _pairs(rank)

    def terms(block: slice) -> Array:
        return np.hstack([pooled[block], signs[block], sizes[block], signs[block, first] * signs[block, second]])

    return reduce(add, (Moments.of(terms(block)) for block in block_slices(count, rank)))


def _legendre(order: int, uniform: Array) -> Array:
    """The orthonormal polynomial of a value that is uniform on (0, 1)."""
    return eval_sh_legendre(order, uniform) * np.sqrt(2 * order + 1)


def _earlier(x: Array, lag: int) -> Array:
    return np.concatenate([np.zeros_like(x[:lag]), x[:-lag]])


def _pairs(rank: int) -> Array:
    if rank <= MOST_PAIRED:
        return np.array(np.triu_indices(rank, 1))
    return np.array([np.arange(rank - 1), np.arange(1, rank)])
