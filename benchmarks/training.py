"""An audit of a NumPy training loop, against the time that the loop itself runs for.

Two epochs of least squares in NumPy, in batches of 64, with rescaled inputs. The largest trains on four fifths of its
rows. Each is timed once.
"""

import time
from collections.abc import Callable

import numpy as np

import ccsgd_verify as cv
from ccsgd_verify._util.arrays import Array

from .data import NOISE_SD, noisy_regression, plain_score, require_no_failure
from .timing import Row, best_seconds

EPOCHS, BATCH = 2, 64
SIZES = ((2_000, 3, 1.0), (10_000, 300, 1.0), (200_000, 10, 0.8))  # rows, columns, and the share that is trained on


def ratios() -> list[Row]:
    return [_against_the_loop(*size) for size in SIZES]


def _against_the_loop(n: int, dim: int, share: float) -> Row:
    in_the_loop = 0.0

    def train(score: Callable[..., Array], w: Array, y: Array, seed: int) -> Array:
        nonlocal in_the_loop
        start, rng, kept = time.process_time(), np.random.default_rng(seed), int(share * n)
        scale, theta = w[:kept].std(axis=0), np.zeros(dim)
        order = np.concatenate([rng.permutation(kept) for _ in range(EPOCHS)])
        for t, rows in enumerate(np.array_split(order, len(order) // BATCH)):
            q = (w[rows] + 1j * rng.normal(0, NOISE_SD, (len(rows), dim))) / scale
            theta = theta - 2 / (t + 20 + dim / 4) * score(theta, q, y[rows]).real.mean(axis=0)
        in_the_loop += time.process_time() - start
        return theta

    z, y = noisy_regression("least_squares", n, dim + 1, noisy=0)
    noise = cv.GaussianNoise(sd=np.full(dim, NOISE_SD))
    subject = cv.Training(train, cv.Problem.from_data(plain_score("least_squares"), z[:, 1:], y, noise=noise))
    (whole,) = best_seconds(lambda: require_no_failure(cv.verify(subject, progress=False)), rounds=1)
    return f"verify(Training), {n:,} rows, d = {dim}", "the time in the loop", "none", whole / in_the_loop
