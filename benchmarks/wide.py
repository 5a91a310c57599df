"""The memory of a whole ``verify`` in 200 dimensions, in a process of its own."""

import resource
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import ccsgd_verify as cv

from .data import regression, require_no_failure
from .timing import Row

DIM = 200


def ratios() -> list[Row]:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        peak = pool.submit(_peak_resident_bytes).result()
    return [("verify at d = 200: peak resident memory", "1 GB", "at most 1×", peak / 1e9)]


def _peak_resident_bytes() -> int:
    theta, _, _, noise = regression(1, DIM)

    def sample(rng, n):
        z = rng.standard_normal((n, DIM))
        return z, z @ theta + rng.standard_normal(n)

    report = cv.verify(cv.Problem(cv.scores.least_squares, dim=DIM, sample=sample, noise=noise))
    require_no_failure(report)
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
