"""``fit`` beside statsmodels' uncorrected GLM, through each interface. Of several settings, the worst counts.

The worst of least squares, Poisson and logistic regression, at reliability 0.8; plain functions leave out the logistic.
The interfaces have 50,000 rows and 8 columns, one noisy. Plain functions have 10,000 to 100,000 rows and 4 to 60
columns with one noisy, and 3,000 to 50,000 rows with 30 noisy. The one that is not single-index has its components
rescaled.
"""

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import statsmodels.api as sm

import ccsgd_verify as cv
from ccsgd_verify._util.arrays import Array

from .data import FAMILIES, NOISE_SD, noisy_regression, plain_score
from .timing import Row, best_seconds

GLM = "statsmodels' uncorrected GLM"
LINKS = {"least_squares": sm.families.Gaussian, "poisson": sm.families.Poisson, "logistic": sm.families.Binomial}
SIZES = ((10**4, 4), (10**4, 40), (10**4, 200), (10**5, 20), (10**6, 4))
ROWS, COLUMNS = 50_000, 8  # for the interfaces
RIDGE = 0.01
# The sizes (n, p), the number of noisy columns, and the target.
OF_PLAIN_FUNCTIONS = {
    "one noisy column": ([(20_000, 4), (10**5, 10), (10_000, 60)], 1, "at most 10×"),
    "one noisy column, 100 to 3,000 rows": ([(100, 3), (700, 5), (3000, 8)], 1, "at most 10×"),
    "30 noisy columns": ([(3000, 35), (10_000, 31), (ROWS, 31)], 30, "at most 40×"),
}


class Regression(NamedTuple):
    family: str
    w: Array
    y: Array
    noisy: int

    @classmethod
    def of(cls, family: str, n: int, p: int, noisy: int = 1) -> "Regression":
        return cls(family, *noisy_regression(family, n, p, noisy), noisy)

    def ratio(self, score: Any = None, **options: Any) -> float:
        noise = cv.GaussianNoise(sd=dict.fromkeys(range(1, 1 + self.noisy), NOISE_SD))
        arguments = {"w": self.w, "y": self.y, "noise": noise} | options
        fit = partial(cv.fit, score or getattr(cv.scores, self.family), **arguments)
        family = LINKS[self.family]()
        if formula := options.get("formula"):
            glm = partial(sm.GLM.from_formula, formula, options["w"], family=family)
        else:
            glm = partial(sm.GLM, arguments["y"], arguments["w"], family)
        corrected, uncorrected = best_seconds(fit, lambda: glm().fit().bse, rounds=3 if self.w.size < 10**6 else 1)
        return corrected / uncorrected

    def by_formula(self, further_terms: str = "") -> float:
        table = pd.DataFrame(self.w[:, 1:]).add_prefix("x")
        formula, noise = f"y ~ {' + '.join(table)} {further_terms}", cv.GaussianNoise(sd={"x0": NOISE_SD})
        return self.ratio(w=table.assign(y=self.y), y=None, formula=formula, noise=noise)


def ratios() -> list[Row]:
    rng = np.random.default_rng(1)
    typical = [Regression.of(family, ROWS, COLUMNS) for family in FAMILIES]
    errors, spreads = rng.normal(0, NOISE_SD, (2, ROWS)), NOISE_SD * rng.uniform(0.5, 1.3, ROWS)

    def worst(ratio: Callable[[Regression], float], regressions: Iterable[Regression] = typical) -> float:
        return max(map(ratio, regressions))

    def with_each(*options: dict[str, Any]) -> float:
        return max(regression.ratio(**some) for regression, some in product(typical, options))

    def replicated(regression: Regression) -> float:
        return regression.ratio(noise=cv.Replicates({1: regression.w[:, 1:2] + np.outer(errors[0], [1, -1])}))

    def plain(regression: Regression) -> float:
        return regression.ratio(plain_score(regression.family))

    def penalised(regression: Regression) -> float:
        score = plain_score(regression.family)
        return regression.ratio(lambda theta, z, y: score(theta, z, y) + RIDGE * theta)

    def rescaled(regression: Regression) -> float:
        """The same equations in other units, as a stand-in for any score that is not single-index."""
        score, units = plain_score(regression.family), np.linspace(1, 2, regression.w.shape[1])
        return regression.ratio(lambda theta, z, y: score(theta, z, y) * units)

    def of_sizes(families: Iterable[str], sizes: Iterable[tuple[int, int]], noisy: int = 1) -> Iterable[Regression]:
        return (Regression.of(family, n, p, noisy) for family, (n, p) in product(families, sizes))

    bounded = cv.UniformNoise(half_width={1: 3**0.5 * NOISE_SD}), cv.TwoPointNoise(size={1: NOISE_SD})
    built_in = {
        "n from 1e4 to 1e6, p from 4 to 200": worst(Regression.ratio, of_sizes(FAMILIES, SIZES)),
        "30 noisy columns": worst(Regression.ratio, of_sizes(FAMILIES, [(ROWS, 31)], 30)),
        "pandas, or formula=": worst(lambda data: max(data.ratio(w=pd.DataFrame(data.w)), data.by_formula())),
        "groups=, or weights=": with_each({"groups": np.arange(ROWS) // 5}, {"weights": spreads}),
        "Replicates, or Validation": max(worst(replicated), with_each({"noise": cv.Validation({1: errors[1, :500]})})),
        "uniform or two-point noise": with_each(*({"noise": noise} for noise in bounded)),
        "noise that differs by row": with_each({"noise": cv.GaussianNoise(sd={1: spreads})}),
        "a formula with x:g": worst(lambda data: data.by_formula("+ x0:x1")),
        "a formula with I(x**2)": worst(lambda data: data.by_formula("+ I(x0**2)")),
    }
    rows = [(f"fit, built-in scores, {work}", GLM, "at most 2×", ratio) for work, ratio in built_in.items()]
    entire = ("least_squares", "poisson")
    functions = {"a plain function": plain, "one with a ridge penalty": penalised, "one not single-index": rescaled}
    for score, ratio in functions.items():
        for work, (sizes, noisy, target) in OF_PLAIN_FUNCTIONS.items():
            rows.append((f"fit, {score}, {work}", GLM, target, worst(ratio, of_sizes(entire, sizes, noisy))))
    return rows
