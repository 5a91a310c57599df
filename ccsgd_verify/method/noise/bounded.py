"""Laws whose error is bounded, and whose conjugate has exponential tails."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from ..._util.arrays import Array
from .strip import StripNoise

# The spacing of the nodes in V, as a share of the bound on U. The trapezoidal rule is then good to e^(−6π), or 10⁻⁸.
V_SPACING = 1 / 3


class BoundedNoise(StripNoise):
    """A mean over one coordinate of such a law can be taken by a product rule in U and V."""

    along = 1j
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

    def unit_rule(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        (u, u_weights), spacing = self.u_rule, V_SPACING * self.unit_bound
        v = np.arange(-self.reach, self.reach, spacing) + spacing * rng.random((count, 1))
        nodes = self.unit_bound * u[:, None] + 1j * v[:, None]
        weights = u_weights[:, None] / u_weights.sum() * spacing * self.unit_v_density(v)[:, None]
        return nodes.reshape(count, -1), weights.reshape(count, -1)
