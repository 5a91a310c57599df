"""The corrected gradient, G = Re g(θ; W + iV, Y), averaged over m draws of V."""

from collections.abc import Iterator

import numpy as np

from .._util.arrays import Array, repeat, take
from .._util.blocks import block_length
from .adapter import Score
from .noise.base import Noise


def corrected(
    score: Score, theta: Array, w: Array, y: Array | None, noise: Noise, m: int, rng: np.random.Generator
) -> Array:
    """G (n, p) on the rows w, with V straight from ``rng``."""
    gradients = np.zeros((len(w), score.n_params))
    values_per_draw = 2 * max(noise.dim, score.n_params)  # complex numbers count twice
    for rows, draws in draw_blocks(len(w), m, block_length(values_per_draw)):
        v = noise.rows(rows).draw_v(rng, (len(w[rows]), draws))
        mean = corrected_at(score, theta[None], w[None, rows], take(y, (None, rows)), v[None])[0]
        gradients[rows] += mean * (draws / m)
    return gradients


def draw_blocks(n: int, m: int, draws_per_block: int) -> Iterator[tuple[slice, int]]:
    """Cuts m draws for each of n rows into blocks, in order: whole rows, or some of one row's draws."""
    rows_per_block = max(draws_per_block // m, 1)
    for start in range(0, n, rows_per_block):
        for done in range(0, m, draws_per_block):
            yield slice(start, start + rows_per_block), min(draws_per_block, m - done)


def corrected_at(score: Score, thetas: Array, w: Array, y: Array | None, v: Array) -> Array:
    """G (R, n, p) from given draws v (R, n, m, d), for R values of θ that each have n rows w (R, n, d)."""
    count, n, m, _ = v.shape
    values = score.each(thetas, complex_points(w, v), y if m == 1 else repeat(y, m, axis=1))
    return values if m == 1 else np.einsum("rnmp->rnp", values.reshape(count, n, m, -1)) / m


def complex_points(w: Array, v: Array) -> Array:
    """W + iV (…, n · m, d), from rows w (…, n, d) and m draws for each, v (…, n, m, d)."""
    w = w[..., None, :]
    q = np.empty(np.broadcast(w, v).shape, complex)
    q.real, q.imag = w, v.real
    if np.iscomplexobj(v):
        q.real -= v.imag
    return q.reshape(*q.shape[:-3], -1, w.shape[-1])
