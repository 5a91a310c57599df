"""Summaries of a sample that merge, so that memory does not grow with the sample."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._util.arrays import Array


@dataclass(frozen=True)
class Moments:
    """The count, the means and the central power sums of independent replicates.

    Adding two summaries gives that of the pooled sample.

    Examples
    --------
    >>> both = Moments.of(np.array([1.0, 2.0])) + Moments.of(np.array([6.0]))
    >>> float(both.mean[0]), float(both.variance[0])
    (3.0, 7.0)
    """

    count: int
    mean: Array
    squares: Array
    cubes: Array
    fourths: Array
    products: Array | None = None

    @classmethod
    def of(cls, sample: Array, *, joint: bool = False) -> Self:
        """Summarise the columns of ``sample``. ``joint`` keeps their covariances too."""
        columns = np.ascontiguousarray(sample.reshape(len(sample), -1).T, dtype=float)
        mean = columns.mean(axis=1)
        centred = columns - mean[:, None]
        squared = centred * centred
        sums = squared.sum(axis=1), np.vecdot(squared, centred), np.vecdot(squared, squared)
        return cls(len(sample), mean, *sums, centred @ centred.T if joint else None)

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        mean = self.mean + (other.mean - self.mean) * (other.count / count)
        sums = [a + b for a, b in zip(self._sums_about(mean), other._sums_about(mean), strict=True)]
        return Moments(count, mean, *sums)

    def _sums_about(self, centre: Array) -> list[Array]:
        """The power sums about another centre, by the binomial theorem."""
        shift, n = self.mean - centre, self.count
        sums = [
            self.squares + n * shift**2,
            self.cubes + 3 * shift * self.squares + n * shift**3,
            self.fourths + 4 * shift * self.cubes + 6 * shift**2 * self.squares + n * shift**4,
        ]
        return sums if self.products is None else [*sums, self.products + n * np.outer(shift, shift)]

    @property
    def variance(self) -> Array:
        return self.squares / (self.count - 1)

    @property
    def covariance(self) -> Array:
        if self.products is None:
            raise ValueError("covariance needs Moments.of(..., joint=True).")
        return self.products / (self.count - 1)

    @property
    def error(self) -> Array:
        """The standard error of each mean."""
        return np.sqrt(self.variance / self.count)

    @property
    def kurtosis_over_n(self) -> Array:
        """Kurtosis over n: near 1 when a single replicate carries the variance."""
        quotient = np.divide(self.fourths, self.squares**2, out=np.zeros_like(self.squares), where=self.squares != 0)
        return np.nan_to_num(quotient, nan=1.0, posinf=1.0)
