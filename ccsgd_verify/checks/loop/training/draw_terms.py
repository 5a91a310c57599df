"""Functions of a training loop's draws that have mean 0, and variance about 1, if those are independent N(0, I).

Their number grows only in proportion to the rank, since an input may be an image. Each is uncorrelated from one draw
to the next, whatever the order of the rows, so that its mean has the usual standard error.
"""

from functools import reduce
from operator import add

import numpy as np

from ...._util.arrays import Array, ratio
from ...._util.blocks import block_slices
from ....stats.moments import Moments
from ..normal_terms import clipped, cosine

MOST_PAIRED = 16  # up to this rank every pair of coordinates is tested, and beyond it neighbours and their sum
POOLED = (
    "in the variance of V",
    "from its law in the shape of V",
    "in the correlation of V with the draw before",
    "in the correlation of V with the step before",
    "in the correlation of V with W",
    "in the correlation of V's size with W's",
    "in the trend of V's size over the run",
    "in the correlation of V's coordinates together",
)


def term_labels(rank: int) -> list[str]:
    """What each term measures, in words that follow "departure"."""
    by_axis = [f"in the {moment} along axis {j} of Ω" for moment in ("mean", "variance") for j in range(rank)]
    return [*POOLED, *by_axis, *(f"in the correlation of axes {j} and {k} of Ω" for j, k in _pairs(rank).T)]


def term_moments(x: Array, rows: Array, step: int) -> Moments:
    """The moments of the term of each label, over the draws of one run.

    x (k, rank) are the draws in order, and ``rows`` the inputs that they were added to. ``step`` is the number of
    draws in a step.
    """
    rank, bounded = x.shape[1], clipped(x)
    sizes, standardised = -cosine(x, 1), clipped(ratio(rows, rows.std(axis=0)))
    first, second = _pairs(rank)
    total = bounded.sum(axis=1) / rank**0.5
    sums_over_axes = [
        (x**2 - 1).sum(axis=1) / 2**0.5,
        cosine(x, 2).sum(axis=1),
        np.vecdot(bounded, _earlier(bounded, 1)),
        np.vecdot(bounded, _earlier(bounded, step)),
        np.vecdot(bounded, standardised),
        np.vecdot(sizes, standardised**2 - 1) / 2**0.5,
        sizes.sum(axis=1) * np.linspace(-(3**0.5), 3**0.5, len(x)),
    ]
    together = (total**2 - (bounded**2).mean(axis=1)) / 2**0.5
    pooled = np.column_stack([np.transpose(sums_over_axes) / rank**0.5, together])

    def terms(draws: slice) -> Array:
        some = bounded[draws]
        return np.column_stack([pooled[draws], some, sizes[draws], some[:, first] * some[:, second]])

    return reduce(add, (Moments.of(terms(draws)) for draws in block_slices(len(x), rank)))


def _earlier(x: Array, lag: int) -> Array:
    return np.concatenate([np.zeros_like(x[:lag]), x[:-lag]])


def _pairs(rank: int) -> Array:
    if rank <= MOST_PAIRED:
        return np.array(np.triu_indices(rank, 1))
    return np.array([np.arange(rank - 1), np.arange(1, rank)])
