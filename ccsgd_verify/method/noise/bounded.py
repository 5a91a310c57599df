"""Laws whose error is bounded, and whose conjugate has exponential tails.

U keeps the real part within a fixed distance of z, while V goes far up and down the imaginary axis. A score then need
only be analytic in that strip, which is covered by a column of discs whose centres are not real.
"""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from ..._util.arrays import Array
from ..._util.streams import complex_normal
from .base import REACH_DEPTH, Circles, Noise

INSIDE = 0.999  # of the strip's half-width, so that a disc does not touch a singularity on its edge
# The spacing of the nodes in V, as a share of the bound on U. The trapezoidal rule is then good to e^(−6π), or 10⁻⁸.
V_SPACING = 1 / 3


class BoundedNoise(Noise):
    """A mean over one coordinate of such a law can be taken by a product rule in U and V."""

    order = 1
    reach_in_words = "in the strip that the noise reaches, out to {:.0f} standard deviations of V"
    u_rule: ClassVar[tuple[Array, Array]]  # nodes for U as shares of its bound, and their relative weights

    @abstractmethod
    def unit_v_density(self, v: Array) -> Array:
        """That of a unit coordinate of V."""

    @abstractmethod
    def unit_v_quantile(self, chance: Any, xp: Any) -> Any:
        """Its quantile function, in the array library ``xp``."""

    def unit_v_from_normals(self, normals: Any, xp: Any, ndtr: Callable[[Any], Any]) -> Any:
        # The lower tail keeps its digits in single precision.
        return -xp.sign(normals) * self.unit_v_quantile(ndtr(-abs(normals)), xp)

    def draw_axes(self, rng: np.random.Generator, count: int) -> Array:
        return rng.standard_normal((count, self.rank))

    def rings(self, radii: Array, turns: Array) -> Array:
        return turns.real + 1j * np.outer(radii, np.resize([1, -1], len(turns)))

    def circles(self, axes: Array, shares: Array) -> Circles:
        """All are as wide as the strip. The share 1 is on the real axis, and others go up one coordinate of V."""
        largest = np.argmax(np.abs(axes), axis=1, keepdims=True) == np.arange(self.rank)
        return 1j * self.reach * (1 - shares[:, None]) * largest, INSIDE * self.unit_bound * np.sign(axes)

    def covering_shares(self, radii: Array) -> Array:
        """No disc holds another, so fewer would leave gaps. The density of V falls by about e² from one to the next."""
        return np.linspace(1, 0, REACH_DEPTH // 2)

    def random_circles(self, rng: np.random.Generator, count: int) -> Circles:
        axes = complex_normal(rng, (count, self.rank))
        return self.circles(axes, np.minimum(rng.uniform(0, 2, count), 1))  # half on the real axis, where kinks lie

    def chance_beyond(self, shares: Array) -> Array:
        return 1 - shares

    def bias_rule(self, axis: Array, strata: Array, turns: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The bias is the sum of what each coordinate adds to it, once those before it have been drawn."""
        (u, u_weights), n = self.u_rule, len(strata)
        spacing = V_SPACING * self.unit_bound
        v = np.arange(-self.reach, self.reach, spacing) + spacing * rng.random((n, 1))
        nodes = (self.unit_bound * u[:, None] + 1j * v[:, None]).reshape(n, -1)
        weights = (u_weights[:, None] * spacing * self.unit_v_density(v)[:, None]).reshape(n, -1)

        after = np.arange(self.rank) - (strata[:, None] * self.rank).astype(int)
        centres = (after < 0) * (self.draw_unit_u(rng, after.shape) + 1j * self.draw_unit_v(rng, after.shape))
        points = centres[:, None] + np.pad(nodes, ((0, 0), (1, 0)))[..., None] * (after == 0)[:, None]
        return points, self.rank * weights / u_weights.sum()
