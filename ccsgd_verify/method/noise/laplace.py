"""Laplace error, the usual noise of local differential privacy.

E exp(sU) = 1 / (1 − b²s²), which no real V undoes. A complex one on a circle does, so U + iV stays within 2b of the
real line, and goes far along it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from ..._util.arrays import Array
from .base import REACH_DEPTH, Spreads
from .strip import StripNoise

UNIT_SCALE = 0.5**0.5  # the b of a Laplace law with variance 1
ANGLES = 16  # of a rule on the circle, which then misses only the terms of a Taylor series from order 14


class LaplaceNoise(StripNoise):
    """Independent errors with density exp(−|u| / b) / 2b, corrected by iV = 2b exp(iφ), where φ has density sin²φ / π.

    The score must be analytic within 2b of the real line in each column. If it grows along that line as exp(a|z|), it
    has a mean while a < 1/b, and a variance while 2a < 1/b.

    Parameters
    ----------
    scale
        b for each column: of shape (d,), or (n, d) to differ by row, or by name, as ``{column: b}`` or a
        table. An error-free column has 0, or is not named. The Laplace mechanism has b = sensitivity / ε.

    Examples
    --------
    >>> LaplaceNoise(scale=[3.0]).cov.round(12)
    array([[18.]])
    """

    along, half_width, decay = 1, 2 * UNIT_SCALE, 1 / UNIT_SCALE
    has_plain_v, normals_per_unit = False, 4

    def __init__(self, *, scale: Spreads) -> None:
        self._set_spreads("scale", scale, 1 / UNIT_SCALE)

    def draw_unit_u(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.laplace(0, UNIT_SCALE, shape)

    def draw_unit_v(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        normals = rng.standard_normal((*shape[:-1], self.normals_per_unit * shape[-1]))
        return np.asarray(self.unit_v_from_normals(normals, np, None))

    def unit_v_from_normals(self, normals: Any, xp: Any, ndtr: Callable[[Any], Any] | None) -> Any:
        """The angle between an axis and a random direction in four dimensions has the law of φ."""
        first, second, third, fourth = (normals[..., k::4] for k in range(4))
        across = xp.copysign(xp.sqrt(second**2 + third**2 + fourth**2), second)
        return (across - 1j * first) * (self.half_width / xp.hypot(first, across))

    def unit_rule(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The trapezoidal rule in φ, and in t on each side of 0, where |U| = b log(1 + exp t) leaves it no corner."""
        t = np.arange(-REACH_DEPTH // 2, REACH_DEPTH) + rng.random((count, 1))
        u, u_weights = UNIT_SCALE * np.logaddexp(0, t), expit(t) * expit(-t) / 2
        angles = 2 * np.pi * (np.arange(ANGLES) + rng.random((count, 1, 1))) / ANGLES
        nodes = np.hstack([u, -u])[..., None] + self.half_width * np.exp(1j * angles)
        weights = np.tile(u_weights, 2)[..., None] * 2 * np.sin(angles) ** 2 / ANGLES
        return nodes.reshape(count, -1), weights.reshape(count, -1)
