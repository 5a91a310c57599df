"""A score at one θ on some clean rows, ready to be evaluated around each of them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.linalg import eigh

from .._util.arrays import Array, ratio, root_mean_square, take
from .._util.blocks import block_slices
from .._util.precision import DOUBLE, SINGLE
from ..method.adapter import Score
from ..method.noise.base import Noise
from ..subjects.rows import Rows
from .budget import FEW_ROWS, SAMPLE_ROWS
from .unusual_rows import Unusual

# Larger values count as overflow, so that np.nan_to_num or a cap near the largest float cannot hide one.
DOUBLE_OVERFLOW, SINGLE_OVERFLOW = 1e150, 1e36
# Places on a tiny line, and the matrix that takes values there to their residuals from a polynomial of degree 5.
# They are unevenly spaced, or rounding errors could repeat from one to the next and look smooth.
LINE = np.arange(1, 25) + 0.4 * np.sin(np.arange(24) ** 2)
_POLYNOMIALS = np.linalg.qr(np.vander(LINE - LINE.mean(), 6))[0]
ROUGH_PART = np.eye(len(LINE)) - _POLYNOMIALS @ _POLYNOMIALS.T
SENSITIVITY_STEP = 1e-2  # in standard deviations of the noise


@dataclass(frozen=True, kw_only=True)
class ScoreAt(Rows):
    """Rows with a score and a θ. Its values are weighted as the rows are.

    Attributes
    ----------
    clean
        (n, p): Re g on the rows themselves.
    size
        (p,): each component's root mean square, over all the rows that there were before any were selected.
    precision
        The score's relative rounding error.
    """

    score: Score
    theta: Array
    clean: Array
    size: Array
    precision: float

    @classmethod
    def of(cls, score: Score, theta: Array, rows: Rows, precision: float = DOUBLE) -> Self:
        clean = rows.scores(score, theta)
        own: dict[str, Any] = {
            "score": score,
            "theta": theta,
            "clean": clean,
            "size": root_mean_square(clean),
            "precision": precision,
        }
        return cls(**vars(rows) | own)

    def __getitem__(self, index: Any) -> Self:
        return replace(super().__getitem__(index), clean=self.clean[index])

    def own(self, noise: Noise) -> Noise:
        """These rows' part of a ``noise`` that describes their whole data set."""
        return noise.rows(self.position)

    def own_alone(self, noise: Noise) -> Noise:
        """The same for a single row, as a noise that does not differ by row."""
        return noise.rows(take(self.position, 0))

    @property
    def overflow(self) -> float:
        """The size from which a value counts as an overflow."""
        return SINGLE_OVERFLOW if self.precision > SINGLE / 100 else DOUBLE_OVERFLOW

    def moved(self, shifts: Array) -> Self:
        """The same about z + ``shifts`` (n, d), which may be complex."""
        return replace(self, z=self.z + shifts, clean=self.near(shifts[:, None])[:, 0]) if shifts.any() else self

    def on_the_real_axis(self) -> Self:
        """The same about the rows themselves, if it has been ``moved`` up the imaginary axis."""
        return replace(self.moved(-1j * self.z.imag), z=self.z.real)

    def with_unusual(self, count: int) -> Self:
        """``count`` of the rows, with the most unusual in every other place, since clips hide among those."""
        unusual = Unusual.among(self, self.clean)
        rarest = np.append(unusual.extremes, np.argsort(-unusual.rarity)[:count])
        return self[np.column_stack([np.arange(count) % len(self), np.resize(rarest, count)]).ravel()[:count]]

    def near(self, offsets: Array) -> Array:
        """Re g (n, k, p) at k offsets (n, k, d) from each row."""
        n, k, dim = offsets.shape
        # Offset by offset, so that the sum here, and any mean over the offsets, runs along long stretches of memory.
        points = np.add(self.z, offsets.swapaxes(0, 1), order="C").reshape(1, k * n, dim)
        responses = take(self.y, np.tile(np.arange(n), (1, k)))
        try:
            values = self.score.each(self.theta[None], points, responses).reshape(k, n, -1).swapaxes(0, 1)
        except ArithmeticError:  # where NumPy would return inf, cmath raises
            values = np.full((n, k, self.score.n_params), np.nan)
        if n > 1 and np.isnan(values[0, 0, 0]) and np.isnan(values).all():  # one row may have raised for all
            halves = slice(n // 2), slice(n // 2, None)
            return np.concatenate([ScoreAt.near(self[half], offsets[half]) for half in halves])
        return self.weighted(values)

    def along(self, direction: Array, multiples: Array) -> Array:
        """Re g (…, p) about a single row, at some ``multiples`` (…) of a ``direction`` (d,)."""
        return self.near(np.outer(multiples, direction)[None]).reshape(*multiples.shape, -1)

    def where_finite(self) -> Self:
        """The same on the rows where the score has not overflowed, and with its size on those."""
        finite = self[(np.abs(self.clean) < self.overflow).all(axis=1)]
        return replace(finite, size=root_mean_square(finite.clean))

    def blocks(self, points_per_row: int) -> list[slice]:
        """Slices of the rows that can be evaluated at once, at so many points each."""
        return block_slices(len(self), points_per_row * max(self.z.shape[1], self.score.n_params))

    def rounding_error(self, offsets: Array) -> Array:
        """The rounding error (n, p) in Re g at each row, measured along ``offsets`` (n, d).

        Over a tiny line a smooth function is a polynomial, so what that leaves unexplained is arithmetic.
        """
        # Long enough to change a single-precision input, and short beside the noise even far from the origin.
        step = 1e-5 * offsets + np.minimum(1e-6 * np.abs(self.z), 1e-3 * np.abs(offsets)) * (1 + 1j)
        values = self.near(step[:, None] * LINE[:, None])
        roughness = np.median(np.abs(ROUGH_PART @ (values - values[:, :1])), axis=1)
        # Anything rougher than single precision is the score's behaviour, not its arithmetic.
        return np.fmin(roughness, 8 * SINGLE * (self.size + np.abs(values).max(axis=1)))

    def measured_precision(self, offsets: Array) -> float:
        """The relative rounding error of the score's arithmetic, from the first rows and ``offsets`` (k, d) of them."""
        few = self[: len(offsets)]
        rounding = ratio(few.rounding_error(offsets), few.size + np.abs(few.clean))
        return float(np.clip(np.median(np.nan_to_num(rounding), axis=0).max(), DOUBLE, SINGLE))

    def leading_axis(self, noise: Noise) -> Array:
        """The unit vector (rank,) of the noise's own coordinates to which the score is most sensitive."""
        some = self[: np.clip(SAMPLE_ROWS // noise.rank, 2, FEW_ROWS)]  # fewer for a noise of high rank
        steps = np.broadcast_to(SENSITIVITY_STEP * some.own(noise).factor.mT, (len(some), noise.rank, noise.dim))
        changes = np.nan_to_num(some.near(steps + 0j) - some.clean[:, None], posinf=0, neginf=0)
        changes = np.nan_to_num(ratio(changes, self.size + np.abs(changes).max(axis=(0, 1))))
        by_coordinate = np.concatenate(changes, axis=1)
        if by_coordinate.shape[1] < noise.rank:  # the same vector, from the smaller problem
            return np.linalg.svd(by_coordinate, full_matrices=False).U[:, 0]
        return eigh(by_coordinate @ by_coordinate.T, subset_by_index=[noise.rank - 1] * 2)[1][:, 0]

    @property
    def where(self) -> str:
        """θ and the first row, in words."""
        return self.place(self.theta)
