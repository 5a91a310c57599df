"""A whole ``verify`` on many columns: its memory, in a process of its own, and its time.

Least squares at standard effort. At d = 200 it has a sample and a dense Ω, and runs in a process of its own. At d = 500
it is a plain function on 5,000 rows, with an independent error in every column.
"""

import ccsgd_verify as cv

from .data import plain_score, regression, require_no_failure
from .timing import Row, best_seconds, peak_resident_bytes

SAMPLE_DIM = 200
DATA_DIM, DATA_ROWS = 500, 5000


def ratios() -> list[Row]:
    peak = peak_resident_bytes(_verify_a_sample)
    (seconds,) = best_seconds(_verify_a_data_set, rounds=1)
    return [
        (f"verify at d = {SAMPLE_DIM}: peak resident memory", "1 GB", "at most 1×", peak / 1e9),
        (f"verify on from_data, d = {DATA_DIM}", "two minutes", "at most 1×", seconds / 120),
    ]


def _verify_a_sample() -> None:
    theta, _, _, noise = regression(1, SAMPLE_DIM)

    def sample(rng, n):
        z = rng.standard_normal((n, SAMPLE_DIM))
        return z, z @ theta + rng.standard_normal(n)

    problem = cv.Problem(cv.scores.least_squares, dim=SAMPLE_DIM, sample=sample, noise=noise)
    require_no_failure(cv.verify(problem, progress=False))


def _verify_a_data_set() -> None:
    _, z, y, _ = regression(DATA_ROWS, DATA_DIM)
    problem = cv.Problem.from_data(plain_score("least_squares"), z, y, noise=cv.GaussianNoise(sd=[0.3] * DATA_DIM))
    require_no_failure(cv.verify(problem, progress=False))
