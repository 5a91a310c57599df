"""The share of the noise's bias that a loop leaves, from the predictions of runs that were made three ways."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...._util.arrays import Array
from ....stats.estimates import critical_value


@dataclass(frozen=True)
class ShareLeft:
    """The ratio of two means: the loop's departure from the clean run, and the uncorrected run's, along the bias.

    Each run is projected on the uncorrected departures of the other runs alone, so that its own chance error adds
    nothing to either mean. ``left`` and ``bias`` are the jackknife's pseudo-values of those two U-statistics.
    """

    left: Array
    bias: Array

    @classmethod
    def of(cls, clean: Array, uncorrected: Array, as_written: Array) -> Self:
        """Each argument has a row of predictions for each run."""
        gaps = uncorrected - clean
        return cls(_pseudo_values((as_written - clean) @ gaps.T), _pseudo_values(gaps @ gaps.T))

    @property
    def estimate(self) -> float:
        return float(self.left.mean() / self.bias.mean())

    def interval(self, level: float) -> tuple[float, float]:
        """Fieller's interval, with ``level`` beyond each end. It has no ends unless the noise surely causes a bias."""
        runs, means = len(self.left), np.array([self.left.mean(), self.bias.mean()])
        squared_margins = critical_value(2 * level, runs - 1) ** 2 * np.cov(self.left, self.bias) / runs
        (c, b), (_, a) = np.outer(means, means) - squared_margins
        if not (a > 0 and means[1] > 0):
            return -np.inf, np.inf
        root = max(b**2 - a * c, 0) ** 0.5
        return float((b - root) / a), float((b + root) / a)

    def exceeds(self, tolerance: float, level: float) -> bool:
        """Whether the loop surely falls short or overshoots by more."""
        low, high = self.interval(level)
        return max(low, -high) > tolerance


def _pseudo_values(products: Array) -> Array:
    """Those of the mean of a square matrix's entries off its diagonal, when each run is left out in turn."""
    runs = len(products)
    with_others = products.sum(axis=0) + products.sum(axis=1) - 2 * products.diagonal()
    total = with_others.sum() / 2
    return total / (runs - 1) - (total - with_others) / (runs - 2)
