"""Calls of the corrected score that share their noisy rows W and draw V afresh, which split its variance in two.

Half the squared difference of two calls is v_sim, the variance that V adds. Their covariance is v_obs, the floor.
"""

from collections.abc import Iterable

import numpy as np

from .._util.arrays import Array, root_mean_square
from ..pilot.batches import Batches
from .setting import Setting

SIZES = np.array([1, 2, 4, 8])  # the numbers of draws, or of rows, whose means are compared
LARGEST = int(SIZES.max())


class RepeatedCalls:
    """Calls at one θ, centred on the mean of G.

    That ``mean`` comes from two calls of one draw on so many ``rows``, which are kept as ``first`` and ``second``
    (rows, p). ``rounding`` is the spread that arithmetic alone would give each component.
    """

    def __init__(self, setting: Setting, theta: Array, rows: int) -> None:
        self.setting, self.theta = setting, theta
        self.mean = np.zeros(1)  # until it is known
        both = self((1, 1), rows, setting.rng)
        self.mean = both[0].mean(axis=0)
        self.rounding = setting.pilot.rounding * root_mean_square(both[0])
        self.first, self.second = both - self.mean

    def __call__(self, draws: Iterable[int], rows: int, rng: np.random.Generator) -> Array:
        """G less its mean (call, row, p) on fresh rows, where each call averages its own number of ``draws``."""
        batch = Batches.draw(self.setting.pilot, self.setting.noise, rng, 1, rows, m=0)
        calls = [batch.with_fresh_v(rng, m).gradients("corrected", self.theta[None]) for m in draws]
        return np.concatenate(calls) - self.mean


def variance_from_v(first: Array, second: Array) -> Array:
    """An unbiased estimate of it for each row and component, from two calls with equally many draws."""
    return (first - second) ** 2 / 2
