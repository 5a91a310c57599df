"""Uniform measurement error, as from rounding."""

from typing import Any

import numpy as np

from ..._util.arrays import Array
from .base import Spreads
from .bounded import BoundedNoise

UNIT_HALF_WIDTH = 3**0.5  # Uniform[−√3, √3] has variance 1


class UniformNoise(BoundedNoise):
    """Independent errors Uniform[−b, b], corrected by V = (b/π) log(R/(1 − R)), R ~ Uniform(0, 1).

    Parameters
    ----------
    half_width
        b for each column: of shape (d,), or (n, d) to differ by row, or by name, as ``{column: b}`` or a
        table. An error-free column has 0, or is not named.
        Rounding to a grid has b = half its spacing.

    Examples
    --------
    >>> UniformNoise(half_width=[3.0]).cov.round(12)
    array([[3.]])
    """

    decay = np.pi / UNIT_HALF_WIDTH
    unit_bound = half_width = UNIT_HALF_WIDTH
    u_rule = np.polynomial.legendre.leggauss(6)  # good to 1e-8 for exp(au) at any a that leaves a finite variance

    def __init__(self, *, half_width: Spreads) -> None:
        self._set_spreads("half_width", half_width, 1 / UNIT_HALF_WIDTH)

    def draw_unit_u(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.uniform(-UNIT_HALF_WIDTH, UNIT_HALF_WIDTH, shape)

    def draw_unit_v(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.logistic(0, UNIT_HALF_WIDTH / np.pi, shape)

    def unit_v_density(self, v: Array) -> Array:
        return self.decay / 4 / np.cosh(self.decay * v / 2) ** 2

    def unit_v_quantile(self, chance: Any, xp: Any) -> Any:
        return xp.log(chance / (1 - chance)) / self.decay
