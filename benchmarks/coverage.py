"""How often the 95% intervals of ``fit`` hold the true slope: ``python -m benchmarks.coverage``.

Prints the table of docs/fitting.md, and exits with 1 if a coverage is outside 93 to 97%.
"""

import sys
from collections.abc import Iterator

import numpy as np

import ccsgd_verify as cv
from ccsgd_verify._util.arrays import Array
from ccsgd_verify.fitting.result import Fit

from .data import poisson

DATA_SETS, ROWS = 1_000, 500
INTERCEPT, SLOPE, SD = 0.5, 0.5, 0.5  # the clean column has sd 1, so the reliability is 0.8
REMEASURED = 100  # rows, where the noise is estimated
LOWEST, HIGHEST = 0.93, 0.97  # 95%, give or take three binomial standard errors
Z_95 = 1.959964


def least_squares(theta: Array, z: Array, y: Array) -> Array:
    return np.asarray((z @ theta - y)[:, None] * z)


def fits(model: str, seed: int) -> Iterator[tuple[str, Fit]]:
    """One simulated data set, fitted in three ways."""
    rng = np.random.default_rng(seed)
    z = rng.standard_normal(ROWS)
    index = INTERCEPT + SLOPE * z
    y = rng.poisson(np.exp(index)) if model == "poisson" else rng.normal(index)
    measured = z[:, None] + rng.normal(0, SD, (ROWS, 2))
    measured[REMEASURED:, 1] = np.nan
    w, known = np.column_stack([np.ones(ROWS), measured[:, 0]]), cv.GaussianNoise(sd=[0, SD])
    built_in, plain = getattr(cv.scores, model), poisson if model == "poisson" else least_squares
    yield "built-in", cv.fit(built_in, w, y, noise=known)
    yield "plain function", cv.fit(plain, w, y, noise=known, rng=seed)
    yield "built-in, Ω from replicates", cv.fit(built_in, w, y, noise=cv.Replicates({1: measured}))


def main() -> int:
    print("| model | score | corrected | naive |\n|---|---|---|---|")
    missed = False
    for model in ("least_squares", "poisson"):
        covered: dict[str, list[tuple[bool, bool]]] = {}
        for seed in range(DATA_SETS):
            for way, fit in fits(model, seed):
                low, high = fit.conf_int()[1]
                naive = abs(fit.naive_params[1] - SLOPE) <= Z_95 * fit.naive_bse[1]
                covered.setdefault(way, []).append((low <= SLOPE <= high, naive))
        for way, outcomes in covered.items():
            corrected, uncorrected = np.mean(outcomes, axis=0)
            missed |= not LOWEST <= corrected <= HIGHEST
            print(f"| `{model}` | {way} | {corrected:.1%} | {uncorrected:.1%} |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
