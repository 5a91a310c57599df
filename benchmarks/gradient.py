"""``corrected_score`` against its floor, and against the obvious loop.

d = 10 and a dense Ω. The loop runs on 5,000 rows and is scaled up. The floor does not mix the normals by Ω, build
complex rows, check its input or keep a result.
"""

import numpy as np

import ccsgd_verify as cv
from ccsgd_verify._util.blocks import block_length
from ccsgd_verify._util.streams import named_stream

from .data import poisson, regression
from .timing import Row, best_seconds

ROWS, DIM = 1_000_000, 10
LOOP_ROWS = 5_000  # the loop costs the same for every row, and would take a minute on all of them
SIZES = ((32, 10, "at most 10×"), (300_000, 10, "none"), (3_000, 1_000, "none"))  # rows, columns and the target


def ratios() -> list[Row]:
    theta, w, y, noise = regression(ROWS, DIM)
    rng, cov, block = np.random.default_rng(0), noise.cov, block_length(2 * DIM)
    q = w[:block] + 1j * noise.conjugate(rng, block)

    def floor(rng: np.random.Generator) -> None:
        for start in range(0, ROWS, block):
            rows = min(block, ROWS - start)
            rng.standard_normal((rows, DIM))
            poisson(theta, q[:rows], y[start : start + rows])

    def loop() -> None:
        for i in range(LOOP_ROWS):
            v = rng.multivariate_normal(np.zeros(DIM), cov)
            poisson(theta, w[i : i + 1] + 1j * v, y[i : i + 1])

    ours, least, least_sfc64, looped = best_seconds(
        lambda: cv.corrected_score(poisson, theta, w, y, noise=noise, rng=0),
        lambda: floor(rng),
        lambda: floor(named_stream("floor")),
        loop,
    )
    work = "corrected_score, 1e6 rows, a batched Poisson score"
    return [
        (work, "the floor: default_rng's normals and the score calls, in blocks", "at most 1.4×", ours / least),
        (work, "that floor with the faster SFC64, which it uses itself", "none", ours / least_sfc64),
        (work, "a multivariate_normal per draw", "at least 200× faster", looped * ROWS / LOOP_ROWS / ours),
        *(_against_one_expression(*size) for size in SIZES),
    ]


def _against_one_expression(rows: int, dim: int, target: str) -> Row:
    """With errors that are independent, and whose sizes differ by row."""
    rng, calls = np.random.default_rng(0), max(100_000 // (rows * dim), 1)
    w, y, sd = rng.standard_normal((rows, dim)), rng.poisson(1, rows), rng.uniform(0.1, 0.3, (rows, dim))
    theta, noise = np.full(dim, 0.3 / dim), cv.GaussianNoise(sd=sd)
    ours, bare = best_seconds(
        lambda: [cv.corrected_score(poisson, theta, w, y, noise=noise, rng=rng) for _ in range(calls)],
        lambda: [poisson(theta, w + 1j * (sd * rng.standard_normal(w.shape)), y).real for _ in range(calls)],
    )
    work = f"corrected_score, {rows:,} rows, d = {dim:,}, an sd for each value"
    return work, "score(θ, w + 1j * v, y).real, with nothing checked", target, ours / bare
