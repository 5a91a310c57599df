"""Samples of the observed rows, on which a guard examines a function."""

from dataclasses import replace

import numpy as np
from scipy.constants import golden_ratio

from .._util.arrays import Array
from ..method.noise.base import Noise
from ..subjects.rows import Rows, joined
from .budget import CLOSE_ROWS, SAMPLE_ROWS
from .unusual_rows import Unusual

WIDE_ROW = 256  # columns, past which a sample has fewer rows


def sample_of(rows: Rows, count: int = SAMPLE_ROWS) -> Rows:
    """A copy of so many rows at most, and after them of the most unusual ones that they lack.

    Those are to be searched, but are no part of a fair sample, and so get no weight.
    """
    weight = np.ones(len(rows)) if rows.weight is None else rows.weight
    fair = _spread(count * WIDE_ROW // max(rows.noise.dim, WIDE_ROW), np.flatnonzero(weight))
    if len(fair) == len(rows):
        return replace(rows[fair], weight=weight)
    extremes = np.setdiff1d(Unusual.among(rows).extremes[: CLOSE_ROWS // 2], fair)
    return replace(rows[np.append(fair, extremes)], weight=np.append(weight[fair], 0 * extremes))


def merged(sample: Rows, more: Rows, share: float, noise: Noise) -> Rows:
    """A sample in which ``more`` rows have their due ``share``. ``noise`` is that of all the data."""
    count = round(SAMPLE_ROWS * share)
    both = joined([sample_of(sample, SAMPLE_ROWS - count), sample_of(more, count)])
    return replace(both, noise=noise.rows(both.position))


def _spread(count: int, among: Array) -> Array:
    """At most ``count`` of the entries, spread evenly and with no period."""
    return among if len(among) <= count else among[(np.arange(count) * golden_ratio % 1 * len(among)).astype(int)]
