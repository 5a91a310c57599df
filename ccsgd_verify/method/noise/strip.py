"""Laws for which U + iV stays in a strip of the complex plane, and has exponential tails along it.

A score then need only be analytic in that strip, which is covered by a row of discs. A bounded U makes the strip
upright, and a Laplace U makes it level.
"""

import numpy as np

from ..._util.arrays import Array
from ..._util.streams import complex_normal
from .base import REACH_DEPTH, Circles, Noise

INSIDE = 0.999  # of the strip's half-width, so that a disc does not touch a singularity on its edge


class StripNoise(Noise):
    """The strip runs in the direction ``along``, which is 1 or 1j, and has this ``half_width`` in a unit coordinate."""

    order = 1
    reach_in_words = "in the strip that the noise reaches, out to {:.0f} standard deviations along it"
    along: complex
    half_width: float

    def unit_rule(self, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """So many random quadrature rules for one coordinate of U + iV: nodes (count, k), and their weights.

        Each is unbiased for any function, and all but exact for one that is analytic in the strip.
        """
        raise NotImplementedError

    def draw_axes(self, rng: np.random.Generator, count: int) -> Array:
        return rng.standard_normal((count, self.rank))

    def rings(self, radii: Array, turns: Array) -> Array:
        return self.along * (np.outer(radii, np.resize([1, -1], len(turns))) - 1j * turns.real)

    def circles(self, axes: Array, shares: Array) -> Circles:
        """All are as wide as the strip. The share 1 is about the row, and others go along one coordinate's strip."""
        largest = np.argmax(np.abs(axes), axis=1, keepdims=True) == np.arange(self.rank)
        length = self.along * (self.reach - self.half_width) + 0j
        return length * (1 - shares[:, None]) * largest, INSIDE * self.half_width * np.sign(axes)

    def covering_shares(self, radii: Array) -> Array:
        """No disc holds another, so fewer would leave gaps. Below the real axis a score only mirrors itself."""
        return np.linspace(1, 0, REACH_DEPTH // 2) if self.along.imag else np.linspace(2, 0, 2 * REACH_DEPTH + 1)

    def random_circles(self, rng: np.random.Generator, count: int) -> Circles:
        axes, shares = complex_normal(rng, (count, self.rank)), rng.uniform(0, 4, count)
        return self.circles(axes, np.where(shares < 2, shares, 1))  # half about the row, where kinks matter most

    def chance_beyond(self, shares: Array) -> Array:
        return 1 - shares

    def bias_rule(self, axis: Array, strata: Array, turns: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """The bias is the sum of what each coordinate adds to it, once those before it have been drawn."""
        nodes, weights = self.unit_rule(len(strata), rng)
        after = np.arange(self.rank) - (strata[:, None] * self.rank).astype(int)
        centres = (after < 0) * (self.draw_unit_u(rng, after.shape) + 1j * self.draw_unit_v(rng, after.shape))
        points = centres[:, None] + np.pad(nodes, ((0, 0), (1, 0)))[..., None] * (after == 0)[:, None]
        return points, self.rank * weights
