"""Long runs in which only a few steps move θ, so that the result shows what the loop does that late."""

from dataclasses import replace

import numpy as np

from ...._util.arrays import Array, take
from ...._util.blocks import MEMORY_VALUES
from ...effort import Effort
from ..calling import Inputs

IDLE = 1e-16  # times an ordinary step size: it moves nothing, and suits a loop that refuses a step size of 0


def longest_run(effort: Effort, dim: int) -> int:
    """The steps of the longest run, which is shorter for rows that are so wide as to fill the memory."""
    return min(effort.loop_most_steps, 4 * MEMORY_VALUES // dim)


def spread_out(inputs: Inputs, places: Array, steps: int) -> Inputs:
    """A run of ``steps`` steps that ends as ``inputs`` would, whose own steps come at the indices ``places``.

    The idle steps repeat the first row.
    """
    rows = np.zeros(steps, int)
    rows[places] = np.arange(len(places))
    step_sizes = np.full(steps, IDLE * inputs.step_sizes.min())
    step_sizes[places] = inputs.step_sizes
    return replace(inputs, w=inputs.w[rows], y=take(inputs.y, rows), step_sizes=step_sizes)
