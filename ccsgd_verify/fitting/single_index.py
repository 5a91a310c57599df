"""A user's own score that turns out to be r(θ'z, y) z for some function r, perhaps plus a penalty in θ alone.

Under Gaussian noise such a score is linear in every part of V but θ'V = σT, where σ² = θ'Ωθ and T is a standard
normal. So its mean over V takes a quadrature in one dimension, however many columns are noisy. That mean has the
form a w + c Ωθ of ``closed_forms``, with a = E Re r(η + iσT) and c = −∂a/∂η. The Jacobian needs three derivatives of a
in η, and the same nodes give them all: by Stein's lemma E He_k(T) r = (iσ)^k E r⁽ᵏ⁾, for the Hermite polynomials He_k.
A derivative in s = σ²/2 is minus the second derivative in η, since a solves the backward heat equation.

r is read off the score itself, on rows that are made up for the purpose. That proves nothing about the real rows, so
``Residual.explains`` compares the two on each of those, as far out as the noise reaches.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from .._util.arrays import Array, ratio, take
from .._util.blocks import block_slices
from .._util.streams import named_stream
from ..method.adapter import Score
from ..method.noise.base import Noise
from ..solving.linearisation import Linearisation
from ..solving.preconditioner import Preconditioner
from .closed_forms import ClosedForm, Model, Terms
from .rules import AlongIndex

# The least σ that is used. The first derivative is then a complex step, which subtracts nothing and so loses no digits.
LEAST_SIGMA = 1e-40
COMPARED_AT = 5.0  # standard deviations of the noise, in every coordinate at once; the screen goes as far
SAME = 1e-9  # a difference under this share of the score moves no estimate, and allows for rounding in θ'z


@dataclass(frozen=True)
class Residual:
    """``sign`` times r, on the rows whose responses are ``y``. It is NaN where the score raises."""

    score: Score
    y: Array | None
    sign: float = 1.0

    def __call__(self, index: Array, positions: Array) -> Array:
        """r (n,) at a complex ``index`` for each of the rows at those ``positions``."""
        values = np.empty(len(index), complex)
        for block in block_slices(len(index), 2 * self.score.n_params):
            y = take(self.y, positions[block])
            values[block] = read = self._times(1, index[block], y)
            if not np.iscomplexobj(read):  # the score returns only its real part
                values[block] -= 1j * self._times(1j, index[block], y)
        return self.sign * values

    def penalty(self, theta: Array) -> Array:
        """The part (p,) of the score that depends on θ alone, which is all that is left where z = 0."""
        z = np.zeros((2, len(theta)))  # two rows, since a batch of one may be squeezed to another shape
        values = self.score.tolerant(theta, z, take(self.y, [0, 0]))[0]
        return np.where(np.isfinite(values), values, 0)  # r may have a pole at 0

    def explains(self, theta: Array, w: Array, noise: Noise) -> bool:
        """Whether the score has this form on every row of ``w``, and at four points on a wide circle about it.

        A noise of rank 1 needs no circle. The quadrature and the screen try the score itself along the whole of it.
        """
        if len(theta) != w.shape[1] or len(theta) < 2:
            return False
        rng, positions, penalty = named_stream("single index"), np.arange(len(w)), self.penalty(theta)
        for block in block_slices(len(w), 2 * w.shape[1]):
            points = [w[block]]
            if noise.rank > 1:
                phases = np.exp(2j * np.pi * rng.random((len(w[block]), noise.rank)))
                offsets = noise.rows(block).mix(COMPARED_AT * phases)
                points += [w[block] + turn * offsets for turn in (1, 1j, -1, -1j)]
            residuals = [self(z @ theta, positions[block]) for z in points]
            # A residual near zero is a difference of larger terms, and has their rounding error.
            typical = np.abs(residuals[0]).mean()
            for z, r in zip(points, residuals, strict=True):
                values = self.score.tolerant(theta, z, take(self.y, block))
                size = (np.abs(r) + typical)[:, None] * (np.abs(z.real) + np.abs(z.imag)) + np.abs(penalty)
                if not (np.abs(values - penalty - (r[:, None] * z).real) <= SAME * size).all():
                    return False
        return True

    def model(self, rule: AlongIndex) -> Model:
        """r z in the terms of a built-in score. Its response is the row's position: see ``positions_as_y``."""
        return Model(partial(self._terms, rule), None)

    def _terms(self, rule: AlongIndex, index: Array, s: Array | float, positions: Array) -> Terms:
        sigma, nodes = np.maximum(np.sqrt(2 * s), LEAST_SIGMA), rule.values
        values = np.array([self(index + 1j * sigma * node, positions.astype(int)) for node in nodes[:, 0]])
        weights = rule.weights[:, None]
        a = rule.weights @ values.real
        first = (weights * nodes * values.imag).sum(axis=0) / sigma
        # The higher two are mostly rounding error where σ is tiny, but then so is the Ωθ that they multiply.
        second = (weights * (1 - nodes**2) * (values.real - values.real[0])).sum(axis=0) / sigma**2
        third = (weights * (3 * nodes - nodes**3) * values.imag).sum(axis=0) / sigma**3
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


def positions_as_y(n: int) -> Array:
    """What ``Residual.model`` takes in the place of the response and the offset (n, 2)."""
    return np.stack([np.arange(n), np.zeros(n)]).T


def noise_along_index(noise: Noise, theta: Array) -> Noise:
    """The part of a Gaussian noise that θ'U predicts. It has rank 1, and gives a single-index score the same mean."""
    loadings = noise.loadings(theta)
    direction = ratio(loadings, np.linalg.norm(loadings, axis=-1, keepdims=True))
    return noise.with_factor(noise.mix(direction)[..., None])


@dataclass(frozen=True)
class IndexForm:
    """A ``ClosedForm`` plus a penalty, under a preconditioner whose two sides may differ."""

    form: ClosedForm
    penalty: Callable[[Array], Array]

    def mean(self, theta: Array) -> Array:
        return np.asarray(self.form.mean(theta) + self._weights.mean() * self.penalty(theta))

    def linearise(self, preconditioner: Preconditioner, theta: Array) -> Linearisation:
        in_basis = self.form.linearise(preconditioner, theta)
        to_left = np.linalg.solve(preconditioner.basis, preconditioner.left)
        rows = in_basis.rows @ to_left + self._weights[:, None] * (self.penalty(theta) @ preconditioner.left)
        of_penalty = self._weights.mean() * preconditioner.jacobians(self.penalty, theta)
        return Linearisation(theta, in_basis.basis, rows, to_left.T @ in_basis.jacobian + of_penalty)

    @property
    def _weights(self) -> Array:
        return np.ones(1) if self.form.weights is None else self.form.weights
