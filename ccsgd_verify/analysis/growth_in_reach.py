"""Whether the draws that a run can meet have a variance that settles.

With two layers of sines a loss grows as the exponential of an exponential, so in the limit no moment exists, at any
noise. But that growth may take over only at 40 standard deviations, where no draw ever lands. So a model is judged
by how far the noise reaches. Let M be the largest change in the loss among draws of a given rarity. M² times that
rarity bounds their share of the variance, and must have fallen well below its peak by the rarest.
"""

from dataclasses import dataclass

import numpy as np

from .._util.arrays import Array
from .._util.streams import complex_normal
from ..method.bias_check.growth import KEEPS_PACE
from ..method.noise.base import Noise
from .envelope import TURNS, rings
from .score_at import ScoreAt

DEPTHS = np.arange(1, 13) ** 2 / 8  # minus the logarithm of each rarity: 0.5 to 6 sd of a Gaussian
RAREST = "6 standard deviations, which one draw in 65 million passes"
LEAST_FALL = float(np.log(10))  # the rarest draws may carry a tenth of the peak share
FEW_TURNS = TURNS[::3]
STEEPEST_ROWS = 8  # which get a direction of their own


@dataclass(frozen=True)
class GrowthInReach:
    """log M at each of the ``DEPTHS``. It is infinite from where the loss overflows."""

    log_peak: Array

    @property
    def log_share(self) -> Array:
        """The logarithm of the bound on the share of the variance that draws of each rarity carry."""
        return np.asarray(2 * self.log_peak - DEPTHS)

    @property
    def fall(self) -> float:
        """How far ``log_share`` falls from its peak to the rarest draws."""
        return float(np.nan_to_num(self.log_share.max() - self.log_share[-1], nan=-np.inf))

    @property
    def settles(self) -> bool:
        return self.fall >= LEAST_FALL

    @property
    def runs_away(self) -> bool:
        """Whether the rarest draws carry the variance, and growth shows no sign of slowing."""
        inner, outer = np.diff(2 * self.log_peak[3::4]) / np.diff(DEPTHS[3::4])
        return bool(np.isinf(self.log_peak[-1]) or (self.fall == 0 and outer > max(1, KEEPS_PACE * inner)))


def growth_in_reach(rows: ScoreAt, noise: Noise, rng: np.random.Generator) -> GrowthInReach:
    """The largest growth over the rows.

    Every row is moved along the axis to which the loss is most sensitive on them all, and the steepest few also along
    their own most sensitive axes.
    """
    shared_axis = np.tile(rows.leading_axis(noise), (len(rows), 1))
    peaks = _peaks(rows, noise, shared_axis, rng)
    steepest = rows.rows(np.argsort(-peaks[:, -1])[:STEEPEST_ROWS])
    own_axes = np.array([steepest.rows([row]).leading_axis(noise) for row in range(len(steepest))])
    largest = np.vstack([peaks, _peaks(steepest, noise, own_axes, rng)]).max(axis=0)
    return GrowthInReach(np.log(np.maximum.accumulate(largest) + np.finfo(float).tiny))


def _peaks(rows: ScoreAt, noise: Noise, axes: Array, rng: np.random.Generator) -> Array:
    """M for each row and depth. A rare draw is far out along one axis, and ordinary in all the other directions."""
    if noise.is_gaussian:
        radii, ordinary = np.sqrt(2 * DEPTHS), complex_normal(rng, axes.shape)
    else:  # the rare draws of independent coordinates lie along one of them
        radii, axes = DEPTHS / noise.tail_rate, np.eye(noise.rank)[np.abs(axes).argmax(axis=1)]
        ordinary = noise.draw_unit_u(rng, axes.shape) + 0j
    ordinary -= np.vecdot(axes, ordinary)[:, None] * axes
    units = ordinary[:, None] + rings(noise, radii, FEW_TURNS).reshape(-1, 1) * axes[:, None]
    changes = np.abs(rows.near(noise.mix(units)) - rows.clean[:, None])
    peaks = changes.reshape(len(rows), len(DEPTHS), -1).max(axis=2)
    return np.where(peaks < rows.overflow, peaks, np.inf)
