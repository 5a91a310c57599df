"""Cuts a task into blocks of steps, and draws the points W + iV of each.

Each replicate has a stream of its own, and starting a draw costs as much as a hundred normals. So the streams are read
for as many steps as memory allows. Those steps are then laid out in smaller blocks, for the processor's cache.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...._util.arrays import Array, repeat, take
from ...._util.blocks import block_length
from ...gradient import complex_points, draw_blocks
from ..task import Task
from .calls import ScoreSum, score_sum_for

CACHE_MULTIPLE = 4  # the score sees one step at a time, so a block of steps may be so many times the usual size


class Block(NamedTuple):
    """Step t adds ``weights[t]`` times ``score_sum(θ, *(argument[t] for argument in arguments))`` to θ."""

    weights: Array
    score_sum: ScoreSum
    arguments: Sequence[Any]


def blocks_of_steps(task: Task) -> Iterator[Block]:
    """All steps of the task, in order. Those of one block have the same number of rows."""
    replicates, n, _ = task.w.shape
    start = 0
    while start < n:
        size = min(task.batch_size, n - start)
        values = 2 * size * task.m * task.width  # of one step of one replicate; complex numbers count twice
        steps_that_fit = block_length(values // CACHE_MULTIPLE, kept=replicates * values, least=0)
        steps = min(max(steps_that_fit, 1), (n - start) // size)
        rows = slice(start, start + steps * size)
        weights = -task.step_sizes[start // task.batch_size :][:steps] / (size * task.m)
        if steps_that_fit:
            steps_per_block = block_length(replicates * values // CACHE_MULTIPLE)
            yield from _drawn_at_once(task, rows, weights, steps_per_block)
        else:
            yield Block(weights, partial(_sum_of_a_large_step, task), [[rows]])
        start = rows.stop


def _drawn_at_once(task: Task, rows: slice, weights: Array, steps_per_block: int) -> Iterator[Block]:
    """The steps on some rows, for which each stream is read once."""
    w, y, noise = task.w[:, rows], take(task.y, np.s_[:, rows]), task.noise.rows(rows)
    shape = w.shape[1], task.m, noise.rank
    drawn = [noise.draw_unit_v(stream, shape) for stream in task.streams]
    units = drawn[0][None] if len(drawn) == 1 else np.array(drawn)
    size = w.shape[1] // len(weights)

    def by_step(array: Array) -> Array:
        """(R, rows, …) as (steps, R, rows of a step, …)."""
        return array.reshape(len(array), array.shape[1] // size, size, *array.shape[2:]).swapaxes(0, 1)

    for first in range(0, len(weights), steps_per_block):
        last = first + steps_per_block
        part = slice(first * size, last * size)
        # A noise that differs by row wants the rows on the first axis.
        v = noise.rows(part).mix(units[:, part].swapaxes(0, 1)).swapaxes(0, 1)
        q = complex_points(by_step(w[:, part]), by_step(v))
        responses = None if y is None else by_step(y[:, part]).repeat(task.m, axis=2)
        yield Block(weights[first:last], *score_sum_for(task.score, q, responses))


def _sum_of_a_large_step(task: Task, thetas: Array, rows: slice) -> Array:
    """The ``ScoreSum`` of a step whose draws are too many to hold at once."""
    thetas, noise = thetas.reshape(len(task.w), -1), task.noise.rows(rows)
    sums = np.zeros(thetas.shape, complex)
    for r, stream in enumerate(task.streams):
        w, y = task.w[r, rows], take(task.y, (r, rows))
        for part, draws in draw_blocks(len(w), task.m, block_length(2 * task.width)):
            q = complex_points(w[part], noise.rows(part).draw_v(stream, (len(w[part]), draws)))
            responses = take(repeat(take(y, part), draws), np.s_[None, None])
            score_sum, arguments = score_sum_for(task.score, q[None, None], responses)
            sums[r] += np.ravel(score_sum(thetas[r].copy(), *(steps[0] for steps in arguments)))
    return sums
