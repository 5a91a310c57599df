"""A score at one θ on some clean rows, and the directions in which the noise can move them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._util.arrays import Array, ratio, repeat, root_mean_square, take
from .._util.blocks import block_slices
from .._util.precision import DOUBLE, SINGLE
from .._util.text import vector
from ..method.adapter import Score
from ..method.noise.base import Noise


@dataclass(frozen=True)
class ScoreAt:
    """``size`` is each component's root mean square over the data, and ``precision`` its relative rounding."""

    score: Score
    theta: Array
    z: Array
    y: Array | None
    clean: Array
    size: Array
    precision: float

    @classmethod
    def of(cls, score: Score, theta: Array, z: Array, y: Array | None, precision: float = DOUBLE) -> Self:
        clean = score(theta, z, y)
        return cls(score, theta, z, y, clean, root_mean_square(clean), precision)

    def __len__(self) -> int:
        return len(self.z)

    def rows(self, index: Any) -> Self:
        return replace(self, z=self.z[index], y=take(self.y, index), clean=self.clean[index])

    def interleave_extremes(self) -> Self:
        """The same rows with the most unusual in every other place: guards and clips hide among those."""
        values = np.column_stack([part for part in (self.z, self.y, self.clean) if part is not None])
        unusual = ratio(np.abs(values - np.median(values, axis=0)), values.std(axis=0)).max(axis=1)
        return self.rows(np.column_stack([np.arange(len(self)), np.argsort(-unusual)]).ravel())

    def near(self, offsets: Array) -> Array:
        """Re g (n, k, p) at k offsets (n, k, d) from each row."""
        n, k, dim = offsets.shape
        points = (self.z[:, None] + offsets).reshape(1, n * k, dim)
        try:
            return self.score.each(self.theta[None], points, take(repeat(self.y, k), None)).reshape(n, k, -1)
        except ArithmeticError:  # where NumPy would return inf, cmath raises
            return np.full((n, k, self.score.n_params), np.nan)

    def blocks(self, points_per_row: int) -> list[slice]:
        return block_slices(len(self), points_per_row * max(self.z.shape[1], self.score.n_params))

    def jitter(self, offsets: Array) -> Array:
        """The rounding error (n, p) in Re g at each row, from its roughness over tiny steps along ``offsets``."""
        # Long enough to change a single-precision input, short enough that sixth differences hold no signal.
        step = 1e-5 * offsets + 1e-6 * np.abs(self.z) * (offsets != 0) * (1 + 1j)
        values = self.near(step[:, None] * np.arange(1, 25)[:, None])
        sixth_difference_gain = 924**0.5
        roughness = np.median(np.abs(np.diff(values, 6, axis=1)), axis=1) / sixth_difference_gain
        # Anything rougher than single precision is the score's behaviour, not its arithmetic.
        return np.asarray(np.fmin(roughness, 8 * SINGLE * (self.size + np.abs(values).max(axis=1))))

    def leading_axis(self, noise: Noise) -> Array:
        """The unit vector (rank,) of the noise's own coordinates to which the score is most sensitive."""
        some = self.rows(slice(16))
        steps = np.broadcast_to(1e-2 * noise.factor.T, (len(some), noise.rank, noise.dim))
        changes = np.nan_to_num(some.near(steps + 0j) - some.clean[:, None], posinf=0, neginf=0)
        changes = ratio(changes, self.size + np.abs(changes).max(axis=(0, 1)))
        return np.asarray(np.linalg.eigh(np.tensordot(changes, changes, ([0, 2], [0, 2])))[1][:, -1])

    def place(self, row: int = 0) -> str:
        response = "" if self.y is None else f", y = {vector(np.atleast_1d(self.y[row])).strip('()')}"
        return f"θ = {vector(self.theta)}, z = {vector(self.z[row])}{response}"
