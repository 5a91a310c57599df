"""A whole ``verify`` against the work that no harness could spare.

A batched Poisson score at d = 4 and standard effort, by the wall clock.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

import ccsgd_verify as cv

from .data import poisson, regression, require_no_failure
from .timing import Row

DIM = 4


class Stopwatch:
    """Adds up the time inside the calls that it wraps, counting nested ones once.

    It reads the wall clock, because reading the processor's costs as much as a small call.
    """

    seconds, running = 0.0, False

    def wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*arguments: Any, **options: Any) -> Any:
            if self.running:
                return function(*arguments, **options)
            self.running, start = True, time.perf_counter()
            try:
                return function(*arguments, **options)
            finally:
                self.seconds, self.running = self.seconds + time.perf_counter() - start, False

        return timed


def ratios() -> list[Row]:
    best = min(_whole_over_inside() for _ in range(3))  # the first also pays for imports
    return [("a whole verify", "the time in the score, the sampler and the generator", "at most 1.5×", best)]


def _whole_over_inside() -> float:
    theta, _, _, noise = regression(1, DIM)
    watch = Stopwatch()
    problem = cv.Problem(watch.wrap(poisson), dim=DIM, sample=watch.wrap(partial(_sample, theta)), noise=noise)
    with patch.multiple(
        cv.GaussianNoise,
        draw_unit_u=watch.wrap(cv.GaussianNoise.draw_unit_u),
        draw_unit_v=watch.wrap(cv.GaussianNoise.draw_unit_v),
    ):
        start = time.perf_counter()
        report = cv.verify(problem)
        whole = time.perf_counter() - start
    require_no_failure(report)
    return whole / watch.seconds


def _sample(theta, rng, n):
    z = rng.standard_normal((n, DIM))
    return z, rng.poisson(np.exp(z @ theta))
