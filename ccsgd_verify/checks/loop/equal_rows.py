"""Finds the rows of an array that are exactly equal to others."""

import numpy as np

from ..._util.arrays import Array


def first_equal(rows: Array) -> Array:
    """For each row of real or complex doubles, the position of the first that is equal to it.

    Each row is sorted as one string of bytes, which is faster than by its entries. Adding zero makes −0.0 into 0.0.
    """
    as_bytes = np.ascontiguousarray(rows + 0.0).view((np.void, rows.itemsize * rows.shape[1])).ravel()
    _, first, which = np.unique(as_bytes, return_index=True, return_inverse=True)
    return first[which]


def distinct_rows(rows: Array) -> Array:
    """The position of the first of each set of equal rows, in order."""
    return np.flatnonzero(first_equal(rows) == np.arange(len(rows)))
