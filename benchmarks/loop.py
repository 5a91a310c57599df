"""``ccsgd`` as it comes, with a user's score, against the NumPy loop that the user would write.

Least squares, independent errors, the default engine and the bias check. The loop draws V up front, keeps the average
and checks nothing. At 1e6 rows ``"auto"`` compiles the score, which takes about two seconds once and is not counted.
"""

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
    (20_000, 3, 1_000),
)
REPLICATED = (  # replicates, rows of each, columns
    (2_000, 20, 3),
    (200, 1_000, 10),
)


def ratios() -> list[Row]:
    rows = [_against_a_loop(*size) for size in SIZES]
    rows.append(_against_a_loop(10_000, 10, 1, either_form=True))
    rows += [_replicates(for_a_theta_per_row, *size) for size in REPLICATED]
    return [*rows, _replicates(for_a_row, 500, 20, 3)]


def for_a_row(theta: Array, z: Array, y: Array) -> Array:
    return (z @ theta - y) * z


def for_a_batch(theta: Array, z: Array, y: Array) -> Array:
    return (z @ theta - y)[:, None] * z


def for_a_theta_per_row(theta: Array, z: Array, y: Array) -> Array:
    return ((z * theta).sum(-1) - y)[..., None] * z


def by_hand(score: Callable[..., Array], w: Array, y: Array, eta: float, batch_size: int) -> tuple[Array, Array]:
    """The last iterate and the average, with V drawn up front and nothing checked. A row of w may hold replicates."""
    q = w + 1j * (SD * np.random.default_rng(0).standard_normal(w.shape))
    theta, total = np.zeros(w.shape[1:]), np.zeros(w.shape[1:])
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


def _regression(rows: int, dim: int) -> tuple[Array, Array, cv.GaussianNoise, float]:
    """w, y, the noise and a step size."""
    rng, noise = np.random.default_rng(0), cv.GaussianNoise(sd=[SD] * dim)
    z = rng.standard_normal((rows, dim))
    return z + noise.sample(rng, rows), z.mean(axis=1) + rng.standard_normal(rows), noise, 0.05 / dim


def _replicates(score: Callable[..., Array], replicates: int, rows: int, dim: int) -> Row:
    w, y, noise, eta = _regression(replicates * rows, dim)
    w, y, together = w.reshape(replicates, rows, dim), y.reshape(replicates, rows), score is for_a_theta_per_row
    runs = [(w.swapaxes(0, 1), y.T)] if together else list(zip(w, y, strict=True))
    ours, looped = best_seconds(
        lambda: cv.ccsgd(score, np.zeros(dim), w, y, noise=noise, step_size=eta, rng=0),
        lambda: [by_hand(score, *run, eta, 1) for run in runs],
    )
    form, order = ("a θ per row", "all replicates at once") if together else ("one row", "one replicate at a time")
    work = f"ccsgd, own score for {form}, {replicates:,} replicates of {rows:,} rows, d = {dim}"
    return work, f"that loop, on {order}", "at most 1.2×", ours / looped


def _against_a_loop(rows: int, dim: int, batch_size: int, *, either_form: bool = False) -> Row:
    """With ``either_form`` the loop gives the score bare rows, and ``ccsgd`` batches of one."""
    w, y, noise, eta = _regression(rows, dim)
    score = for_a_theta_per_row if either_form else for_a_row if batch_size == 1 else for_a_batch
    ours, looped = best_seconds(
        lambda: cv.ccsgd(score, np.zeros(dim), w, y, noise=noise, step_size=eta, batch_size=batch_size, rng=0),
        lambda: by_hand(score, w, y, eta, batch_size),
        rounds=2 if rows / batch_size > 500_000 else 5,
    )
    form = " for a row or a batch" if either_form else ""
    work = f"ccsgd, own score{form}, {rows:,} rows, d = {dim:,}, batch {batch_size}"
    return work, "the NumPy loop that one would write", "at most 1.2×", ours / looped
