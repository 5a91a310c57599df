"""The numba engine against a loop in NumPy, and against compiled SGD that corrects nothing.

d = 10, a dense Ω, one draw a step, with the kernel already loaded. The loop runs on 50,000 rows and is scaled up.
``SGDRegressor`` has no penalty, intercept or shuffling, each of which would slow it.
"""

from functools import partial

import numpy as np
from sklearn.linear_model import SGDRegressor

import ccsgd_verify as cv

from .data import regression
from .timing import Row, best_seconds

ROWS, DIM, STEP_SIZE = 1_000_000, 10, 1e-3
LOOP_ROWS = 50_000  # the loop costs the same for every row


def ratios() -> list[Row]:
    _, w, y, noise = regression(ROWS, DIM)
    # Shuffling would slow it down, and ccsgd takes the rows in order too.
    uncorrected = SGDRegressor(
        penalty=None,
        fit_intercept=False,
        learning_rate="constant",
        eta0=STEP_SIZE,
        max_iter=1,
        tol=None,
        shuffle=False,
    )

    def compiled(noise: cv.GaussianNoise) -> None:
        score = cv.scores.least_squares
        cv.ccsgd(score, np.zeros(DIM), w, y, noise=noise, step_size=STEP_SIZE, engine="numba", rng=0)

    def loop() -> None:
        theta, points = np.zeros(DIM), w[:LOOP_ROWS] + 1j * noise.conjugate(0, LOOP_ROWS)
        for q, response in zip(points, y, strict=False):
            theta -= STEP_SIZE * ((q @ theta - response) * q).real

    dense, diagonal = partial(compiled, noise), partial(compiled, cv.GaussianNoise(sd=noise.sd))
    ours, ours_diagonal, looped, theirs = best_seconds(dense, diagonal, loop, lambda: uncorrected.fit(w, y), rounds=20)
    work = 'ccsgd(engine="numba"), least squares, 1e6 rows'
    return [
        (work, "a NumPy loop with V drawn up front", "at least 30× faster", looped * ROWS / LOOP_ROWS / ours),
        (work, "one pass of scikit-learn's uncorrected SGDRegressor", "at most 1.2×", ours / theirs),
        ("the same, with a diagonal Ω", "the same", "at most 1.2×", ours_diagonal / theirs),
    ]
