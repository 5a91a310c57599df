"""The mean over m Gaussian draws for g = (h(θ'z) − y) z, from m + rank normals instead of m · rank.

With V_k = Lξ_k and h_k = h(θ'W + iθ'V_k), G = (mean Re h_k − y) W − L mean(ξ_k Im h_k). Each h_k depends on
ξ_k only along e = L'θ / ‖L'θ‖. Across e, the sum of the ξ_k Im h_k is one normal of variance Σ (Im h_k)².

The law is the same, though the values for a seed are not. ``ccsgd`` does not take this shortcut, so that its engines
use the same draws.
"""

import numpy as np

from .._util.arrays import Array, ratio
from .._util.blocks import block_slices
from .adapter import Score
from .noise.base import Noise
from .noise.gaussian import GaussianNoise
from .scores import SingleIndexScore

# The shortcut's bookkeeping outweighs a smaller saving in normals than this.
LEAST_SAVING = 4


def shortcut_pays(score: Score, y: Array, noise: Noise, m: int) -> bool:
    """Whether the shortcut holds for this score and noise, and saves enough normals."""
    # Exact types, because a subclass may do something else with its draws.
    return (
        (type(score.function), type(noise)) == (SingleIndexScore, GaussianNoise)
        and y.ndim == 1
        and m * noise.rank >= LEAST_SAVING * (m + noise.rank)
    )


def corrected_single_index(
    score: SingleIndexScore, theta: Array, w: Array, y: Array, noise: Noise, m: int, rng: np.random.Generator
) -> Array:
    """G (n, d), with the law of the literal algorithm but not its values."""
    gradients = np.empty(w.shape)
    for rows in block_slices(len(w), 2 * (m + noise.dim)):
        gradients[rows] = _block(score, theta, w[rows], y[rows], noise.rows(rows), m, rng)
    return gradients


def _block(
    score: SingleIndexScore, theta: Array, w: Array, y: Array, noise: Noise, m: int, rng: np.random.Generator
) -> Array:
    loadings = noise.loadings(theta)
    sd = np.linalg.norm(loadings, axis=-1, keepdims=True)
    direction = ratio(loadings, sd)
    # The m draws along e, and one that stands for their weighted sum across it.
    along, across = np.hsplit(rng.standard_normal((len(w), m + noise.rank)), [m])

    index = np.empty(along.shape, complex)
    index.real, index.imag = (w @ theta)[:, None], sd * along
    h = score.mean(index)

    across = across - np.vecdot(across, direction)[:, None] * direction
    spread = np.sqrt(np.vecdot(h.imag, h.imag))
    units = np.vecdot(h.imag, along)[:, None] * direction + spread[:, None] * across
    residuals = h.real.mean(axis=1) - y
    return residuals[:, None] * w - noise.mix(units / m)
