"""Measurement error of a known size and a random sign."""

from typing import Any

import numpy as np

from ..._util.arrays import Array
from .base import Spreads
from .bounded import BoundedNoise


class TwoPointNoise(BoundedNoise):
    """Independent errors ±b, corrected by V = (2b/π) log tan(πR/2), R ~ Uniform(0, 1).

    Parameters
    ----------
    size
        b for each column: of shape (d,), or (n, d) to differ by row, or by name, as ``{column: b}`` or a
        table. An error-free column has 0, or is not named.

    Examples
    --------
    >>> TwoPointNoise(size=[2.0]).cov
    array([[4.]])
    """

    decay = np.pi / 2
    unit_bound = half_width = 1.0
    u_rule = np.array([-1.0, 1.0]), np.ones(2)

    def __init__(self, *, size: Spreads) -> None:
        self._set_spreads("size", size)

    def draw_unit_u(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.where(rng.random(shape) < 0.5, -1.0, 1.0)

    def draw_unit_v(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        never_zero = 1 - rng.random(shape)
        return self.unit_v_quantile(never_zero, np)

    def unit_v_density(self, v: Array) -> Array:
        return 0.5 / np.cosh(self.decay * v)

    def unit_v_quantile(self, chance: Any, xp: Any) -> Any:
        return 2 / np.pi * xp.log(xp.tan(np.pi / 2 * chance))
