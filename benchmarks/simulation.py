"""A simulation study against the time in its estimators. ``python -m benchmarks.simulation`` times a whole one.

Censored Weibull, ``naive`` and ``fit``, 100 runs at three sizes and two noises. With 500 runs and every method but
SIMEX (``python -m benchmarks.simulation``) it takes 195 s of one core.
"""

import time
from unittest.mock import patch

import click

import ccsgd_verify as cv
from ccsgd_verify.studies.estimators import BY_NAME
from examples.weibull_study import noise, problem

from .overhead import Stopwatch
from .timing import Row

SIZES, NOISES = [200, 500, 2000], [noise, noise.scaled(2)]


def ratios() -> list[Row]:
    best = min(_whole_over_inside() for _ in range(2))  # the first also pays for imports
    return [("a simulation study", "the time in its estimators", "at most 1.1×", best)]


def _whole_over_inside() -> float:
    watch = Stopwatch()
    with patch.dict(BY_NAME, {name: watch.wrap(method) for name, method in BY_NAME.items()}):
        start = time.perf_counter()
        study = cv.simulate(problem, SIZES, noise=NOISES, methods=["naive", "fit"], runs=100, progress=False)
        assert (study.table["refused"] < 50).all()
        return (time.perf_counter() - start) / watch.seconds


if __name__ == "__main__":
    start = time.process_time()
    study = cv.simulate(problem, SIZES, noise=NOISES, methods=[name for name in BY_NAME if name != "SIMEX"], runs=500)
    click.echo(f"{study}\n\n{time.process_time() - start:.0f} s of one core")
