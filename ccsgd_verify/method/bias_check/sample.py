"""Some rows that stand for all the data of a call, each with its noise."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ..._util.arrays import Array, take, with_responses
from ..adapter import Score
from ..circles import OnCircles, on_circles, score_near
from ..noise.base import Noise

MOST_ROWS = 1024  # their mean bias is then within a few percent of that over all rows
NOISIEST_ROWS = 8
SHORT_ROW = 32  # columns
GOLDEN_RATIO = (5**0.5 - 1) / 2


def spread(count: int, among: int) -> Array:
    """``count`` indices below ``among``, of which any first few are spread evenly and with no period."""
    return (np.arange(count) * GOLDEN_RATIO % 1 * among).astype(int)


@dataclass(frozen=True)
class NoisyRows:
    """Rows w (n, d) and their responses, which stand for ``total`` rows."""

    w: Array
    y: Array | None
    noise: Noise
    total: int

    @classmethod
    def of(cls, w: Array, y: Array | None, noise: Noise) -> Self:
        """A copy of some rows of the replicates w (R, n, d). A noise that differs by row has n rows."""
        total = w.shape[0] * w.shape[1]
        if len(w) == 1 and total <= MOST_ROWS:
            return cls(w[0].copy(), None if y is None else y[0].copy(), noise, total)
        chosen = np.arange(total) if total <= MOST_ROWS else spread(MOST_ROWS, total)
        replicates, rows = np.divmod(chosen, w.shape[1])
        return cls(w[replicates, rows], take(y, (replicates, rows)), noise.rows(rows), total)

    @cached_property
    def extent(self) -> Array:
        """The least and the greatest value (2, k) in each column of w and then of y."""
        parts = [self.w] if self.y is None else [self.w, self.y.reshape(len(self.y), -1)]
        # NumPy reduces many short rows slowly.
        parts = [np.asfortranarray(part) if part.shape[1] <= SHORT_ROW else part for part in parts]
        return np.concatenate([[part.min(axis=0), part.max(axis=0)] for part in parts], axis=1)

    def rows(self, index: Array | slice) -> "NoisyRows":
        return NoisyRows(self.w[index], take(self.y, index), self.noise.rows(index), self.total)

    def some(self, count: int) -> "NoisyRows":
        """``count`` rows, which repeat if there are fewer."""
        return self.rows(spread(count, len(self.w)))

    def with_extremes(self, count: int) -> "NoisyRows":
        """``count`` rows, and after them some with the largest noise and with the extremes of each column.

        A group that the score treats apart is usually marked by such a value.
        """
        columns = with_responses(self.w, self.y)
        extremes = np.unique([columns.argmax(axis=0), columns.argmin(axis=0)])[:count]
        noisiest = np.empty(0, int)
        if self.noise.per_row:
            noisiest = np.argsort(self.noise.sd.max(axis=1))[-NOISIEST_ROWS:]
        return self.rows(np.concatenate([spread(count, len(self.w)), noisiest, extremes]))

    def as_clean_rows(self) -> "NoisyRows":
        """Under bounded noise, the rows moved in from the ends of their range, as far as clean rows must lie.

        A second draw of U then takes them no further than the first did, where the score may have a singularity.
        """
        if self.noise.is_gaussian:
            return self
        bounds = self.noise.bounds
        low, high = (self.w + bounds).min(axis=0), (self.w - bounds).max(axis=0)
        return replace(self, w=np.where(low <= high, np.clip(self.w, low, high), (low + high) / 2))

    def joined(self, other: "NoisyRows") -> "NoisyRows":
        """A sample of the rows of both, in which each has its due share."""
        total = self.total + other.total
        count = min(len(self.w) + len(other.w), MOST_ROWS)
        own = round(count * self.total / total)
        first, second = self.some(own), other.some(count - own)
        y = None if first.y is None or second.y is None else np.concatenate([first.y, second.y])
        return NoisyRows(np.concatenate([first.w, second.w]), y, first.noise.followed_by(second.noise), total)

    def near(self, score: Score, theta: Array, offsets: Array) -> Array:
        """Re g (n, k, p) at offsets (n, k, d) from the rows. NaN for a row about which the score raises.

        The check goes further out than a run may ever go, and a score is free to refuse such points.
        """
        try:
            return score_near(score, theta, self.w, self.y, offsets)
        except Exception:
            if len(offsets) == 1:
                return np.full((*offsets.shape[:2], score.n_params), np.nan)
        halves = slice(len(offsets) // 2), slice(len(offsets) // 2, None)
        return np.concatenate([self.rows(half).near(score, theta, offsets[half]) for half in halves])

    def on_circles(
        self, score: Score, theta: Array, offsets: Array, count: int, rng: np.random.Generator
    ) -> Iterator[tuple[slice, OnCircles]]:
        """The score at ``count`` points on a circle about each row, block by block."""

        def near(block: slice, around: Array) -> Array:
            return self.rows(block).near(score, theta, around)

        return on_circles(near, offsets, count, score.n_params, rng)

    def offsets(self, rng: np.random.Generator) -> Array:
        """A draw of U + iV for each row."""
        shape = (len(self.w),)
        return self.noise.draw_u(rng, shape) + 1j * self.noise.draw_v(rng, shape)
