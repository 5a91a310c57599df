"""The memory of a whole ``verify`` in 200 dimensions, in a process of its own."""

import ccsgd_verify as cv

from .data import regression, require_no_failure
from .timing import Row, peak_resident_bytes

DIM = 200


def ratios() -> list[Row]:
    peak = peak_resident_bytes(_verify)
    return [("verify at d = 200: peak resident memory", "1 GB", "at most 1×", peak / 1e9)]


def _verify() -> None:
    theta, _, _, noise = regression(1, DIM)

    def sample(rng, n):
        z = rng.standard_normal((n, DIM))
        return z, z @ theta + rng.standard_normal(n)

    report = cv.verify(cv.Problem(cv.scores.least_squares, dim=DIM, sample=sample, noise=noise))
    require_no_failure(report)
