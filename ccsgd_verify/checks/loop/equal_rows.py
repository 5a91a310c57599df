"""Finds the rows of an array that are exactly equal to others."""

import numpy as np

from ..._util.arrays import Array
from ..._util.streams import named_stream


def first_equal(rows: Array) -> Array:
    """For each row of real or complex doubles, the position of the first that is equal to it.

    Numbers sort far faster than rows, so each row is hashed: the sum of its entries' bits times random odd numbers.
    A product loses its factor's high bits, among them the sign, so those are first folded into the low ones. Adding
    zero gives −0.0 the bits of 0.0.
    """
    bits = np.ascontiguousarray(rows + 0.0).view(np.uint64)
    multipliers = named_stream("row hashes").integers(2**64, size=bits.shape[1], dtype=np.uint64) | 1
    _, first, which = np.unique((bits ^ (bits >> 32)) @ multipliers, return_index=True, return_inverse=True)
    return first[which]


def distinct_rows(rows: Array) -> Array:
    """The position of the first of each set of equal rows, in order."""
    return np.flatnonzero(first_equal(rows) == np.arange(len(rows)))
