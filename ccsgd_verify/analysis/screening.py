"""A cheap look at every one of many rows, to find the few that deserve a close one."""

import numpy as np

from .._util.arrays import Array
from ..method.noise.base import Noise
from .circles import COARSE, residuals
from .reach import wide_circles
from .score_at import ScoreAt

SUSPECTS = 16  # rows that are kept for a close look
# A residual that is still falling as points are added is more likely aliasing than a defect, and counts for less.
UNCONFIRMED = 1e-6


def circle_residuals(score_at: ScoreAt, offsets: Array, rng: np.random.Generator) -> Array:
    """The relative residual (n,) of one circle about each row, through z + ``offsets`` (n, d).

    It is 0 where the circle clears or the score overflows on it. Most rows cost 31 values of the score.
    """
    relative = np.zeros(len(score_at))
    for block in score_at.blocks(1):
        found = residuals(score_at.rows(block), offsets[block], rng, COARSE)
        weights = np.where(found.confirmed.any(axis=1), 1, UNCONFIRMED)
        relative[block] = np.where(found.cleared | ~found.finite, 0, weights * found.relative)
    return relative


def suspect_circles(
    score_at: ScoreAt, noise: Noise, rng: np.random.Generator, *, along_leading_axis: bool
) -> tuple[Array, ScoreAt, Array]:
    """Of one wide circle about each row, those that do not clear, the worst first: their rows, centres and offsets."""
    axis = score_at.leading_axis(noise) if along_leading_axis else None
    kept = []
    for block in score_at.blocks(1):
        centres, offsets = wide_circles(score_at.rows(block), noise, rng, axis)
        relative = circle_residuals(centres, offsets, rng)
        worst = np.argsort(-relative)[:SUSPECTS]
        kept.append((relative[worst], block.start + worst, (centres.z - score_at.z[block])[worst], offsets[worst]))
    relative, rows, shifts, offsets = map(np.concatenate, zip(*kept, strict=True))
    worst = np.argsort(-relative)[: min(SUSPECTS, np.count_nonzero(relative))]
    centres = score_at.rows(rows[worst])
    return rows[worst], centres.moved(shifts[worst]) if shifts[worst].any() else centres, offsets[worst]
