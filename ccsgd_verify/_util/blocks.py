"""How much to compute at once: the one rule for the size of a block."""

from functools import cache

import numpy as np

CACHE_VALUES = 2**16  # numbers in an array that is worked on, so that it stays in the processor's cache
MEMORY_VALUES = 2**21  # numbers that are only kept until the block ends: 16 MB


def block_length(values: int, *, kept: int = 1, least: int = 1) -> int:
    """How many items, such as rows or replicates, go in one block.

    Parameters
    ----------
    values
        The numbers that one item adds to the arrays of a single call of the score.
    kept
        The numbers that are kept for one item until its block ends, if that is many more.
    least
        The fewest items that make a useful block, however large they are.

    Examples
    --------
    >>> block_length(1024), block_length(10**6)
    (64, 1)
    """
    _keep_freed_blocks()
    return max(min(CACHE_VALUES // max(values, 1), MEMORY_VALUES // kept), least)


def block_slices(count: int, values: int) -> list[slice]:
    """Slices that cut ``count`` items of ``values`` numbers each into blocks."""
    length = block_length(values)
    return [slice(start, start + length) for start in range(0, count, length)]


@cache
def _keep_freed_blocks() -> None:
    # glibc returns freed arrays to the system, and faults them in again, until it has once freed a larger
    # one. Freeing this one, whose pages are never touched, makes work in blocks up to three times as fast.
    np.empty(MEMORY_VALUES)
