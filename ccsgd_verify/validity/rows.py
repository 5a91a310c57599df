"""The observed rows of a call, each with its noise, as the examination takes them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._util.arrays import Array, root_mean_square, take
from ..method.adapter import Score, ScoreFunction
from ..method.noise.base import Noise
from .score_at import ScoreAt
from .unusual_rows import Unusual

SAMPLE_ROWS = 1024  # their mean bias is within a few percent of that over all rows
WIDE_ROW = 256  # columns, past which a sample has fewer rows
EXTREME_ROWS = 32
PRECISION_ROWS = 64
GOLDEN_RATIO = (5**0.5 - 1) / 2

# From the points q (…, d) and the positions of their rows (…), to the points that the user's function should get.
Remap = Callable[[Array, Array], Array]


@dataclass(frozen=True)
class NoisyRows:
    """Rows w (n, d) and their responses. All but the last ``extremes`` are a fair sample of ``total`` rows."""

    w: Array
    y: Array | None
    noise: Noise
    positions: Array  # in the user's data
    total: int
    extremes: int = 0

    @classmethod
    def of(cls, w: Array, y: Array | None, noise: Noise) -> Self:
        return cls(w, y, noise, np.arange(len(w)), len(w))

    @property
    def fair(self) -> slice:
        return slice(len(self.w) - self.extremes)

    def rows(self, index: Any) -> Self:
        return type(self)(self.w[index], take(self.y, index), self.noise.rows(index), self.positions[index], self.total)

    def sample(self, count: int = SAMPLE_ROWS) -> Self:
        """A copy of so many rows at most, and after them of the most unusual ones that they lack."""
        fair = _spread(count * WIDE_ROW // max(self.noise.dim, WIDE_ROW), self.fair.stop)
        if len(fair) == len(self.w):
            return self.rows(fair)
        extremes = np.setdiff1d(Unusual.among(self.w, self.y, self.noise).landmarks[:EXTREME_ROWS], fair)
        return replace(self.rows(np.append(fair, extremes)), extremes=len(extremes))

    def joined(self, other: Self, noise: Noise) -> Self:
        """A sample of the rows of both, in which each has its due share. ``noise`` is that of all the data."""
        total = self.total + other.total
        own = round(SAMPLE_ROWS * self.total / total)
        samples = self.sample(own), other.sample(SAMPLE_ROWS - own)
        parts = [one.rows(one.fair) for one in samples] + [one.rows(slice(one.fair.stop, None)) for one in samples]
        w, positions = np.concatenate([part.w for part in parts]), np.concatenate([part.positions for part in parts])
        y = None if self.y is None else np.concatenate([np.asarray(part.y) for part in parts])
        return type(self)(w, y, noise.rows(positions), positions, total, sum(one.extremes for one in samples))

    def offsets(self, rng: np.random.Generator) -> Array:
        return self.noise.draw_offsets(rng, (len(self.w),))

    def stand_ins(self, score: Score, theta: Array, rng: np.random.Generator) -> tuple[ScoreAt, Noise]:
        """The score on stand-ins for the clean rows, wherever it is finite, and one noise for them all.

        The observed rows stand in for the clean ones. Under bounded noise they are first moved in from the ends of
        their range, as far as clean rows must lie, or a second U would take them further than the first did.
        """
        z, y, noise, positions = self.w, self.y, self.noise, np.arange(len(self.w))
        if not noise.is_gaussian:
            low, high = (z + noise.bounds).min(axis=0), (z - noise.bounds).max(axis=0)
            z = np.where(low <= high, np.clip(z, low, high), (low + high) / 2)
        if noise.per_row:
            noise, remap = shared_noise(noise, z)
            score, y = replace(score, function=ByPosition(score.function, y, remap)), positions
        score_at = ScoreAt.of(score.tolerant, theta, z, y, positions=positions).where_finite()
        if not len(score_at):
            return score_at, noise
        offsets = self.rows(np.asarray(score_at.positions)[:PRECISION_ROWS]).offsets(rng) / 4
        return replace(score_at, precision=score_at.measured_precision(offsets)), noise


@dataclass(frozen=True)
class ByPosition:
    """A user's score or loss, called with each row's position in the place of y.

    That lets a row bring more than its response: a noise of its own, by ``remap``, or a weight.
    """

    function: ScoreFunction
    y: Array | None
    remap: Remap | None = None
    weights: Array | None = None

    def __call__(self, theta: Array, q: Array, positions: Array) -> Any:
        rows = np.asarray(positions).astype(int)
        q = q if self.remap is None else self.remap(q, rows)
        values = self.function(theta, q) if self.y is None else self.function(theta, q, self.y[rows].copy())
        return values if self.weights is None else np.reshape(values, (*rows.shape, -1)) * self.weights[rows][..., None]


def shared_noise(noise: Noise, z: Array) -> tuple[Noise, Remap]:
    """One noise for all rows, and the map that turns a draw of it into a draw of each row's own ``noise``.

    Both are a matrix times the same unit coordinates. The shared one gives each coordinate a column of its own, at
    that column's root mean square sd.
    """
    sd = root_mean_square(noise.sd)
    columns = np.argsort(-sd)[: noise.rank] if noise.diagonal is None else noise.diagonal.positions
    sd = np.where(sd > 0, sd, 1)  # these rows may have no error in some column

    def remap(q: Array, rows: Array) -> Array:
        units = ((q - z[rows])[..., columns] / sd[columns]).reshape(-1, noise.rank)
        return np.asarray(z[rows] + noise.rows(rows.ravel()).mix(units).reshape(q.shape))

    return noise.with_factor(np.diag(sd)[:, columns]), remap


def _spread(count: int, among: int) -> Array:
    """At most ``count`` indices below ``among``, spread evenly and with no period."""
    return np.arange(among) if among <= count else (np.arange(count) * GOLDEN_RATIO % 1 * among).astype(int)
