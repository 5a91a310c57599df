"""Ten times the draws, in time and in memory.

Ten times m for ``corrected_score``, and ten times the chunks for ``ccsgd``. Memory is what ``tracemalloc`` sees.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

import ccsgd_verify as cv

from .data import poisson, regression
from .timing import Row, best_seconds, peak_bytes

DIM = 10


def ratios() -> list[Row]:
    theta, w, y, noise = regression(10_000, DIM)

    def correct(times: int) -> None:
        cv.corrected_score(poisson, theta, w, y, noise=noise, m=20 * times, rng=0)

    def sgd_step(times: int) -> None:
        chunks = ((w, y) for _ in range(20 * times))
        score = cv.scores.least_squares
        cv.ccsgd(score, np.zeros(DIM), chunks, noise=noise, step_size=1e-3, engine="numba", rng=0)

    return [*_tenfold("corrected_score, 2e6 draws", correct), *_tenfold("ccsgd, 2e6 rows in chunks", sgd_step)]


def _tenfold(name: str, work: Callable[[int], None]) -> list[Row]:
    small, large = partial(work, 1), partial(work, 10)
    # Both are timed for equally long, since a short run more often escapes a busy spell.
    ten_small, one_large = best_seconds(lambda: [small() for _ in range(10)], large)
    return [
        (f"{name}: time", "a tenth of them", "at most 11×", 10 * one_large / ten_small),
        (f"{name}: peak memory", "a tenth of them", "1×", peak_bytes(large) / peak_bytes(small)),
    ]
