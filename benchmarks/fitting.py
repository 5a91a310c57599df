"""``fit`` beside a plain SIMEX, on the RAND Health Insurance Experiment with noise added to one column.

Four columns, one of them noisy.
"""

from functools import partial

import numpy as np
import statsmodels.api as sm

import ccsgd_verify as cv
from ccsgd_verify._util.arrays import Array

from .data import poisson
from .timing import Row, best_seconds

SD = np.array([0, 4.0, 0, 0])
LEVELS, REFITS = (0.5, 1, 1.5, 2), 100


def simex(w: Array, y: Array, rng: np.random.Generator) -> Array:
    """Refit with more noise at each level, and extrapolate a parabola back to none."""

    def refit(level: float) -> Array:
        noisier = w + np.outer(rng.standard_normal(len(w)), level**0.5 * SD)
        return np.asarray(sm.Poisson(y, noisier).fit(disp=False).params)

    means = [refit(0), *(np.mean([refit(level) for _ in range(REFITS)], axis=0) for level in LEVELS)]
    return np.asarray(np.array([1, -1, 1]) @ np.polyfit([0, *LEVELS], means, 2))


def ratios() -> list[Row]:
    rng, table = np.random.default_rng(0), sm.datasets.randhie.load_pandas().data
    w, y = sm.add_constant(table[["disea", "lncoins", "physlm"]].to_numpy()), table.mdvis.to_numpy(float)
    w = w + np.outer(rng.standard_normal(len(w)), SD)
    fit = partial(cv.fit, w=w, y=y, noise=cv.GaussianNoise(sd=SD))
    built_in, plain = best_seconds(lambda: fit(cv.scores.poisson), lambda: fit(poisson), rounds=3)
    (baseline,) = best_seconds(lambda: simex(w, y, rng), rounds=1)
    against, target = f"SIMEX, {REFITS} statsmodels refits at {len(LEVELS)} levels", "at least 10× faster"
    return [
        ("fit, scores.poisson, RAND data", against, target, baseline / built_in),
        ("fit, the same score as a plain function", against, target, baseline / plain),
    ]
