"""A user's own score that turns out to be r(θ'z, y) z for some function r, perhaps plus a penalty in θ alone.

Under Gaussian noise such a score is linear in every part of V but θ'V = σT, where σ² = θ'Ωθ and T is a standard
normal. So its mean over V takes a quadrature in one dimension, however many columns are noisy. That mean has the
form a w + c Ωθ of the index equation, with a = E Re r(η + iσT) and c = −∂a/∂η. The Jacobian needs three derivatives of
a in η, and the same nodes give them all: by Stein's lemma E He_k(T) r = (iσ)^k E r⁽ᵏ⁾, for the Hermite polynomials
He_k. A derivative in s = σ²/2 is minus the second derivative in η, since a solves the backward heat equation.

r is read off the score itself, on rows that are made up for the purpose. That proves nothing about the real rows, so
``Residual.explains`` compares the two on each of those.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._util.arrays import Array, take
from ..._util.blocks import block_slices
from ..._util.precision import NEGLIGIBLE, TINY
from ..._util.streams import named_stream
from ...method.adapter import Score
from ...subjects.rows import Rows
from .index import IndexForm, Terms
from .laws import GAUSSIAN
from .rules import gaussian_quadrature

# The least σ whose cube can be divided by. The first derivative is then a complex step, which loses no digits.
LEAST_SIGMA = np.cbrt(TINY)


@dataclass(frozen=True)
class Residual(IndexForm):
    """The r of a score, with its mean over θ'V taken on so many ``nodes``. It is NaN where the score raises."""

    score: Score
    y: Array | None  # of any row: the penalty is read with it
    nodes: int = 2

    def __call__(self, index: Array, y: Array | None) -> Array:
        """r (n,) at a complex ``index`` for each row."""
        values = np.empty(len(index), complex)
        for block in block_slices(len(index), 2 * self.score.n_params):
            values[block] = read = self._times(1, index[block], take(y, block))
            if not np.iscomplexobj(read):  # the score returns only its real part
                values[block] -= 1j * self._times(1j, index[block], take(y, block))
        return values

    def penalty(self, theta: Array) -> Array:
        """All that is left of the score where z = 0."""
        z = np.zeros((2, len(theta)))  # two rows, since a batch of one may be squeezed to another shape
        values = self.score.tolerant(theta, z, take(self.y, [0, 0]))[0]
        return np.where(np.isfinite(values), values, 0)  # r may have a pole at 0

    def explains(self, theta: Array, rows: Rows, *, off_the_axis: bool = False) -> bool:
        """Whether the score has this form on every row, or at a complex point as far from each as the noise reaches.

        A further term that is analytic shows at any point taken at random. Any other is left to the bias bound.
        """
        if len(theta) != rows.z.shape[1] or len(theta) < 2:
            return False
        rng, penalty = named_stream("single index"), self.penalty(theta)
        for some in block_slices(len(rows), 2 * len(theta)):
            block = rows[some]
            z, noise = block.z, block.noise
            if off_the_axis:
                z = z + noise.mix(noise.reach * np.exp(2j * np.pi * rng.random((len(z), noise.rank))))
            r, values = self(z @ theta, block.y), self.score.tolerant(theta, z, block.y)
            # A residual near zero is a difference of larger terms, and has their rounding error.
            size = (np.abs(r) + np.median(np.abs(r)))[:, None] * np.abs(z) + np.abs(penalty)
            if not (np.abs(values - penalty - (r[:, None] * z).real) <= NEGLIGIBLE * size).all():
                return False
        return True

    def terms(self, index: Array, s: Array | float, y: Array | None) -> Terms:
        rule, sigma = gaussian_quadrature(GAUSSIAN, self.nodes, 1), np.maximum(np.sqrt(2 * s), LEAST_SIGMA)
        nodes, weights = rule.values[:, 0], rule.weights
        values = np.array([self(index + 1j * sigma * node, y) for node in nodes])
        a = weights @ values.real
        first = (weights * nodes) @ values.imag / sigma
        # The higher two are mostly rounding error where σ is tiny, but then so is the Ωθ that they multiply.
        second = (weights * (1 - nodes**2)) @ (values.real - values.real[0]) / sigma**2
        third = (weights * (3 * nodes - nodes**3)) @ values.imag / sigma**3
        return Terms(a, first, -second, -first, -second, third)

    @cached_property
    def _penalty_where_read(self) -> float:
        return float(self.penalty(np.eye(1, self.score.n_params)[0])[1])

    def _times(self, carrier: complex, index: Array, y: Array | None) -> Array:
        """r times ``carrier``: the second component of the score where θ = (1, 0, …) and z = (index, carrier, 0, …)."""
        theta = np.eye(1, self.score.n_params)
        z = np.zeros((1, len(index), theta.size), complex, order="F")  # NumPy is slow on many short rows
        z[0, :, 0], z[0, :, 1] = index, carrier
        try:
            return self.score.unreduced(theta, z, take(y, None))[0, :, 1] - self._penalty_where_read
        except Exception:
            return np.full(len(index), np.nan)
