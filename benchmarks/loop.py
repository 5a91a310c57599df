"""``ccsgd`` as it comes, with a user's score, against the NumPy loop that the user would write."""

from collections.abc import Callable

import numpy as np

import ccsgd_verify as cv
from ccsgd_verify._util.arrays import Array

from .timing import Row, best_seconds

SD = 0.3
SIZES = (  # rows, columns, rows in a step
    (1_000, 10, 1),
    (100_000, 10, 1),
    (1_000_000, 10, 1),
    (10_000, 1_000, 1),
    (2_000, 10, 32),
    (500_000, 10, 32),
    (100_000, 100, 256),
    (10_000, 1_000, 64),
)


def ratios() -> list[Row]:
    return [_against_a_loop(*size) for size in SIZES]


def for_a_row(theta: Array, z: Array, y: Array) -> Array:
    return (z @ theta - y) * z


def for_a_batch(theta: Array, z: Array, y: Array) -> Array:
    return (z @ theta - y)[:, None] * z


def by_hand(score: Callable[..., Array], w: Array, y: Array, eta: float, batch_size: int) -> tuple[Array, Array]:
    """The last iterate and the average, with V drawn up front and nothing checked."""
    q = w + 1j * (SD * np.random.default_rng(0).standard_normal(w.shape))
    theta, total = np.zeros(w.shape[1]), np.zeros(w.shape[1])
    if batch_size == 1:
        for row, response in zip(q, y, strict=True):
            theta -= eta * score(theta, row, response).real
            total += theta
    else:
        for start in range(0, len(q), batch_size):
            rows = slice(start, start + batch_size)
            theta -= eta * score(theta, q[rows], y[rows]).real.mean(axis=0)
            total += theta
    return theta, total / np.ceil(len(q) / batch_size)


def _against_a_loop(rows: int, dim: int, batch_size: int) -> Row:
    rng, noise, eta = np.random.default_rng(0), cv.GaussianNoise(sd=[SD] * dim), 0.05 / dim
    z = rng.standard_normal((rows, dim))
    w, y = z + noise.sample(rng, rows), z.mean(axis=1) + rng.standard_normal(rows)
    score = for_a_row if batch_size == 1 else for_a_batch
    ours, looped = best_seconds(
        lambda: cv.ccsgd(score, np.zeros(dim), w, y, noise=noise, step_size=eta, batch_size=batch_size, rng=0),
        lambda: by_hand(score, w, y, eta, batch_size),
        rounds=2 if rows / batch_size > 500_000 else 5,
    )
    work = f"ccsgd, own score, {rows:,} rows, d = {dim:,}, batch {batch_size}"
    return work, "the NumPy loop that one would write", "at most 1×", ours / looped
