"""Long runs in which only a few steps move θ, so that the result shows what the loop does that late."""

from dataclasses import replace

import numpy as np

from ...._util.arrays import Array, take
from ...._util.blocks import MEMORY_VALUES
from ...._util.precision import DOUBLE
from ...effort import Effort
from ..calling import LoopArguments


def longest_run(effort: Effort, dim: int) -> int:
    """The steps of the longest run, which is shorter for rows that are so wide as to fill the memory."""
    return min(effort.loop_most_steps, 4 * MEMORY_VALUES // dim)


def spread_out(arguments: LoopArguments, places: Array) -> LoopArguments:
    """A run that ends as ``arguments`` would, whose own steps come at the indices ``places``.

    The idle steps repeat the first row. Their size is lost in rounding, and suits a loop that refuses a size of 0.
    """
    rows = np.zeros(places[-1] + 1, int)
    rows[places] = np.arange(len(places))
    step_sizes = np.full(len(rows), DOUBLE * arguments.step_sizes.min())
    step_sizes[places] = arguments.step_sizes
    return replace(arguments, w=arguments.w[rows], y=take(arguments.y, rows), step_sizes=step_sizes)
