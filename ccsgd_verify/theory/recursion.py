"""The exact mean and second moment of SGD's iterates, for a gradient that is linear in θ.

If G = Aθ − b, with (A, b) independent from step to step, then each step maps E xx', x = (θ, 1), linearly.
The map is a quadratic in η, so long runs are products of small matrices.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._util.arrays import Array
from .._util.blocks import block_length
from ..method.schedules import StepSize, step_sizes


@dataclass(frozen=True)
class LinearGradient:
    """The moments of G = M (θ, 1), where M = (A, −b): ``mean`` (p, p + 1) and ``cov`` (p, p + 1, p, p + 1)."""

    mean: Array
    cov: Array

    @classmethod
    def from_draws(cls, a: Array, b: Array, weights: Array | None = None) -> Self:
        """From draws a (n, p, p) and b (n, p), or from the nodes of a quadrature and their weights (n,)."""
        draws = np.concatenate([a, -b[..., None]], axis=2)
        cov = np.cov(draws.reshape(len(draws), -1), rowvar=False, aweights=weights, ddof=0)
        return cls(np.average(draws, axis=0, weights=weights), cov.reshape(2 * draws.shape[1:]))

    @classmethod
    def additive(cls, hessian: Array, covariance: Array) -> Self:
        """G = Hθ + ξ, where ξ has mean zero and a covariance that does not depend on θ."""
        p = len(hessian)
        cov = np.zeros((p, p + 1, p, p + 1))
        cov[:, p, :, p] = covariance
        return cls(np.column_stack([hessian, np.zeros(p)]), cov)

    @property
    def hessian(self) -> Array:
        """E A."""
        return self.mean[:, :-1]

    def covariance_at(self, theta: Array) -> Array:
        """The covariance of G at θ."""
        x = np.append(theta, 1.0)
        return np.einsum("iajb,a,b->ij", self.cov, x, x)


@dataclass(frozen=True)
class Trajectory:
    """E θ (k, p) and E θθ' (k, p, p) at each of k checkpoints."""

    mean: Array
    second: Array

    @property
    def covariance(self) -> Array:
        return self.second - self.mean[:, :, None] * self.mean[:, None]

    def squared_error(self, optimum: Array) -> Array:
        """E‖θ − optimum‖² (k,)."""
        return np.einsum("kii->k", self.covariance) + ((self.mean - optimum) ** 2).sum(axis=1)


def exact_moments(
    gradient: LinearGradient,
    start: Array,
    step_size: StepSize,
    checkpoints: Sequence[int] | Array,
    *,
    start_cov: Array | float = 0.0,
    average: bool = False,
) -> Trajectory:
    """The moments of θ after each of an increasing number of steps, or of the uniform average of θ_2 … θ_{t+1}.

    Parameters
    ----------
    gradient
        The law of one step's gradient.
    start, start_cov
        The mean of θ_1 (p,), and its covariance.
    step_size
        The schedule of η_t.
    checkpoints
        The numbers of steps after which the moments are wanted.
    average
        Whether to give the moments of the average of the iterates.

    Examples
    --------
    Steps of 1/t on G = θ + ξ average the ξ:

    >>> gradient = LinearGradient.additive(np.eye(1), np.eye(1))
    >>> exact_moments(gradient, np.ones(1), lambda t: 1 / t, [4, 100]).squared_error(np.zeros(1)).round(12)
    array([0.25, 0.01])
    """
    if np.any(np.diff(checkpoints, prepend=0) <= 0):
        raise ValueError(f"checkpoints must be increasing numbers of steps, from 1 on, got {checkpoints!r:.60}.")
    p = len(start)
    x = np.concatenate([start, np.zeros(p * average), [1.0]])  # θ, then the sum of the iterates if it is wanted
    moments = np.outer(x, x)
    moments[:p, :p] += start_cov
    coefficients = _step_map(gradient, len(x))

    state, states, block = moments.ravel(), [], block_length(moments.size**2)
    for first, last in zip([0, *checkpoints], checkpoints, strict=False):
        for done in range(first, last, block):
            state = _advance(state, coefficients, step_sizes(step_size, done, min(block, last - done)))
        states.append(state)

    found = np.reshape(states, (-1, *moments.shape))
    wanted = slice(-1 - p, -1)
    terms = np.asarray(checkpoints, float)[:, None] if average else np.ones((1, 1))
    return Trajectory(found[:, wanted, -1] / terms, found[:, wanted, wanted] / terms[..., None] ** 2)


def _step_map(gradient: LinearGradient, size: int) -> Array:
    """The matrices C₀, C₁ and C₂, such that one step multiplies the flattened E xx' by C₀ + η C₁ + η² C₂.

    The step is x ← Kx − η B G. Here B adds the new θ to the sum of the iterates too, if x holds that sum, and K
    is the step with G = 0. G = M (θ, 1) reads only those entries of x.
    """
    p = len(gradient.mean)
    into_state = np.vstack([np.tile(np.eye(p), ((size - 1) // p, 1)), np.zeros(p)])  # B
    carry = np.eye(size)  # K
    carry[:, :p] = into_state
    read = np.eye(size)[[*range(p), -1]]
    drift = into_state @ gradient.mean @ read
    spread = np.kron(into_state, into_state) @ gradient.cov.swapaxes(1, 2).reshape(p**2, -1) @ np.kron(read, read)
    return np.array(
        [np.kron(carry, carry), -np.kron(drift, carry) - np.kron(carry, drift), np.kron(drift, drift) + spread]
    )


def _advance(state: Array, coefficients: Array, etas: Array) -> Array:
    """The state after steps of sizes ``etas``. Their maps are multiplied in pairs, in vectorised rounds."""
    maps = np.tensordot(np.vander(etas, 3, increasing=True), coefficients, 1)
    while len(maps):
        if len(maps) % 2:
            state, maps = maps[0] @ state, maps[1:]
        maps = maps[1::2] @ maps[::2]
    return state
