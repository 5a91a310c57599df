"""The array type, and small operations on arrays."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .blocks import block_slices

Array = NDArray[Any]


def take(y: Array | None, index: Any) -> Array | None:
    """Index a response that may be absent."""
    return None if y is None else y[index]


def repeat(y: Array | None, times: int, axis: int = 0) -> Array | None:
    """Repeat each row of a response that may be absent."""
    return None if y is None else np.repeat(y, times, axis=axis)


def with_responses(z: Array, y: Array | None) -> Array:
    """Rows with their responses, which may be absent, as further columns."""
    return z if y is None else np.column_stack([z, y])


def extreme_rows(z: Array, y: Array | None, most: int) -> Array:
    """The positions of the largest and the smallest value in each column, those of y first, up to ``most`` of them.

    A rare event, or a group that a score treats apart, is usually marked by such a value.
    """
    columns = [*(() if y is None else y.reshape(len(y), -1).T), *z.T][: most // 2]

    def ends(rows: slice | Array) -> Array:
        by_column = np.array([column[rows] for column in columns])
        return np.union1d(by_column.argmax(1), by_column.argmin(1))

    blocks = block_slices(len(z), len(columns))
    if len(blocks) == 1:
        return ends(blocks[0])
    candidates = np.concatenate([block.start + ends(block) for block in blocks])
    return candidates[ends(candidates)]


def evenly_spaced(count: int, most: int) -> Array:
    """The positions of at most so many among ``count`` things, from the first to the last."""
    return np.linspace(0, count - 1, min(most, count)).astype(int)


def root_mean_square(values: Array, axis: int | tuple[int, ...] = 0) -> Array:
    return np.sqrt(np.mean(values**2, axis=axis))


def ratio(values: Array, scale: Array) -> Array:
    """values / scale, and 0 where a component has no scale because it is always zero."""
    return np.divide(values, scale, out=np.zeros(np.broadcast(values, scale).shape), where=scale != 0)


def column_means(rows: Array) -> Array:
    """``rows.mean(axis=0)``, which is slow on many rows of few columns."""
    return np.ones(len(rows)) @ rows / len(rows)
