"""Simulated data sets with a known truth, for ``benchmarks.coverage``.

Unless a design says otherwise it has 500 rows, a true covariate of sd 1, and an error of sd 0.5 (reliability 0.8).
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import ccsgd_verify as cv
from ccsgd_verify._util.arrays import Array
from ccsgd_verify.fitting.result import Fit

ROWS, SD = 500, 0.5
KNOWN = cv.GaussianNoise(sd={"x": SD})
Generator = np.random.Generator


@dataclass(frozen=True)
class Simulation:
    """A data set, the arguments of its fit, and the true value of one term."""

    data: dict[str, Any]
    truth: float
    term: str = "x"
    formula: str = "y ~ x"
    score: Any = cv.scores.least_squares
    noise: Any = KNOWN
    options: dict[str, Any] = field(default_factory=dict)

    def fit(self, seed: int = 0) -> Fit:
        data = pd.DataFrame(self.data)
        return cv.fit(self.score, data, formula=self.formula, noise=self.noise, rng=seed, **self.options)


def plain(score: Any) -> Any:
    """A built-in score as a function of the user's, which leaves the fit no closed form."""
    return lambda theta, z, y: score(theta, z, y)


def rescaled(score: Any) -> Any:
    """The same equations in other units, so that the score is not single-index."""
    return lambda theta, z, y: score(theta, z, y) * np.linspace(1, 2, z.shape[-1])


def true_and_measured(rng: Generator, n: int = ROWS, sd: Any = SD) -> tuple[Array, Array]:
    z = rng.standard_normal(n)
    return z, rng.normal(z, sd)


def linear(rng: Generator, score: Any = cv.scores.least_squares) -> Simulation:
    z, x = true_and_measured(rng)
    return Simulation({"x": x, "y": rng.normal(0.5 + 0.5 * z)}, 0.5, score=score)


def counts(rng: Generator, score: Any = cv.scores.poisson) -> Simulation:
    z, x = true_and_measured(rng)
    return Simulation({"x": x, "y": rng.poisson(np.exp(0.5 + 0.5 * z))}, 0.5, score=score)


def counts_in_four_columns(rng: Generator) -> Simulation:
    """Too many noisy columns for quadrature, so that V is drawn."""
    (z, x), names = true_and_measured(rng), ["x", "a", "b", "c"]
    data = {name: true_and_measured(rng)[1] for name in names} | {"x": x, "y": rng.poisson(np.exp(0.5 + 0.5 * z))}
    noise = cv.GaussianNoise(sd=dict.fromkeys(names, SD))
    return Simulation(data, 0.5, formula="y ~ x + a + b + c", score=rescaled(cv.scores.poisson), noise=noise)


def product(rng: Generator) -> Simulation:
    (z, x), g = true_and_measured(rng), rng.normal(0.5, 1, ROWS)
    return Simulation({"x": x, "g": g, "y": rng.normal(1 + z + 0.5 * g + 0.8 * z * g)}, 0.8, "x:g", "y ~ x * g")


def square(rng: Generator) -> Simulation:
    z, x = true_and_measured(rng)
    return Simulation({"x": x, "y": rng.normal(1 + z + 0.5 * z**2)}, 0.5, "I(x ** 2)", "y ~ x + I(x**2)")


def logistic(rng: Generator, law: type = cv.GaussianNoise) -> Simulation:
    """1,000 rows at reliability 0.6."""
    n, sd = 1000, (1 / 0.6 - 1) ** 0.5
    noise = law(half_width={"x": sd * 3**0.5}) if law is cv.UniformNoise else law(sd={"x": sd})
    z = rng.standard_normal(n)
    data = {"x": z + noise.sample(rng, n)[:, 0], "y": rng.logistic(size=n) < z}
    return Simulation(data, 1, score=cv.scores.logistic, noise=noise)


def grouped(rng: Generator, people: int = 100, rows: int = 5) -> Simulation:
    """Several rows for each person, who has one true value and a random intercept."""
    person = np.repeat(np.arange(people), rows)
    z, intercepts = rng.standard_normal((2, people))[:, person]
    data = {"x": rng.normal(z, SD), "y": rng.normal(z + intercepts, 0.5), "person": person}
    return Simulation(data, 1, options={"groups": "person"})


def weighted(rng: Generator) -> Simulation:
    """Rows with a high response are five times as likely to be sampled."""
    z, x = true_and_measured(rng, 2 * ROWS)
    y = rng.normal(z)
    chance = np.where(y > 0, 0.85, 0.17)
    kept = rng.random(len(y)) < chance
    return Simulation({"x": x[kept], "y": y[kept], "weight": 1 / chance[kept]}, 1, options={"weights": "weight"})


def validated(rng: Generator, people: int = 50) -> Simulation:
    """2,000 rows, so that most of the uncertainty is in Ω."""
    z, x = true_and_measured(rng, 2000)
    return Simulation({"x": x, "y": rng.normal(2 * z)}, 2, noise=cv.Validation({"x": rng.normal(0, SD, people)}))


def replicated(rng: Generator, twice: int = ROWS, shift: float = 0) -> Simulation:
    """The first so many rows are measured a second time, and x is each row's mean."""
    z, first = true_and_measured(rng)
    table = np.column_stack([first, rng.normal(z + shift, SD)])
    table[twice:, 1] = np.nan
    return Simulation({"x": np.nanmean(table, axis=1), "y": rng.normal(2 * z)}, 2, noise=cv.Replicates({"x": table}))


def panel(rng: Generator, firms: int = 100, years: int = 2, **options: Any) -> Simulation:
    firm = np.repeat(np.arange(firms), years)
    effect = rng.standard_normal(firms)[firm]
    z = rng.normal(effect)
    data = {"x": rng.normal(z, SD), "y": rng.normal(z + effect, 0.5), "firm": firm}
    return Simulation(data, 1, formula="y ~ x + C(firm)", options=options)


def panel_of_counts(rng: Generator) -> Simulation:
    """50 firms of 20 rows."""
    firm = np.repeat(np.arange(50), 20)
    effect = rng.normal(0, 0.5, 50)[firm]
    z = rng.normal(effect)
    data = {"x": rng.normal(z, SD), "y": rng.poisson(np.exp(2 + 0.5 * z + effect)), "firm": firm}
    return Simulation(data, 0.5, formula="y ~ x + C(firm)", score=cv.scores.poisson, options={"groups": "firm"})


def berkson(rng: Generator, people: int = 500) -> Simulation:
    """The true value scatters about the recorded one, which follows g. Some of 2,000 rows have their error known."""
    g, x = true_and_measured(rng, 2000, sd=1)
    z = rng.normal(x, 2 * SD)
    noise = cv.Validation({"x": np.where(np.arange(2000) < people, x - z, np.nan)})
    return Simulation({"x": x, "g": g, "y": rng.normal(0.5 * z + g)}, 0.5, formula="y ~ x + g", noise=noise)


def with_a_slope(rng: Generator, people: int = 500, internal: bool = True, counts: bool = False) -> Simulation:
    """An instrument that reads 1 + 0.6 z, on 2,000 rows."""
    z = rng.standard_normal(2000 + people)
    x, study = rng.normal(1 + 0.6 * z, 0.3), slice(2000) if internal else slice(2000, None)
    true = np.where(np.arange(len(z[study])) < people, z[study], np.nan)
    data = {"x": x[:2000], "y": rng.poisson(np.exp(0.5 * z[:2000])) if counts else rng.normal(0.5 * z[:2000])}
    score = cv.scores.poisson if counts else cv.scores.least_squares
    return Simulation(data, 0.5, score=score, noise=cv.Validation({"x": x[study]}, true={"x": true}))


def growing_spread(rng: Generator, n: int = 2000, occasions: int = 2) -> Simulation:
    """Counts on a lognormal z, whose replicates have Gaussian errors of sd 0.3 z."""
    z = rng.lognormal(0, 0.4, n)
    table = z[:, None] * rng.normal(1, 0.3, (n, occasions))
    data = {"x": table.mean(axis=1), "y": rng.poisson(np.exp(0.7 * z - 0.3))}
    return Simulation(data, 0.7, score=cv.scores.poisson, noise=cv.Replicates({"x": table}))


def survival(rng: Generator) -> Simulation:
    """Piecewise exponential: a row for each person and year, of five, in which they are at risk."""
    z, x = true_and_measured(rng)
    times = rng.exponential(5 * np.exp(-0.5 * z))
    person, year = np.nonzero(times[:, None] > np.arange(5))
    left = times[person] - year
    options = {"groups": person, "offset": np.log(np.minimum(left, 1))}
    data = {"x": x[person], "year": year, "y": left < 1}
    return Simulation(data, 0.5, formula="y ~ x + C(year)", score=cv.scores.poisson, options=options)


def rare_level(rng: Generator) -> Simulation:
    (z, x), rare = true_and_measured(rng), np.arange(ROWS) < 3
    data = {"x": x, "site": np.where(rare, "rare", "common"), "y": rng.normal(z + rare)}
    return Simulation(data, 1, "site[T.rare]", "y ~ x + site")


def combined(rng: Generator) -> Simulation:
    """Logistic, with 300 people of four rows; each person's x is measured twice, and stands on all their rows."""
    person = np.repeat(np.arange(300), 4)
    z = rng.standard_normal(300)
    table = rng.normal(z[:, None] + [0, -0.5], 1.5 * SD)[person]
    g, weight = rng.integers(2, size=len(person)), rng.uniform(1, 3, 300)[person]
    shared = np.where(rng.random(len(person)) < 0.5, rng.logistic(size=300)[person], rng.logistic(size=len(person)))
    data = {"x": table.mean(axis=1), "g": g, "y": shared < z[person] * (0.5 + 0.5 * g)}
    options = {"groups": person, "weights": weight}
    return Simulation(data, 0.5, "x:g", "y ~ x * g", cv.scores.logistic, cv.Replicates({"x": table}), options)


DESIGNS: dict[str, tuple[str, Callable[[Generator], Simulation]]] = {
    "linear": ("least squares", linear),
    "linear-plain": ("the same, as a plain function", partial(linear, score=plain(cv.scores.least_squares))),
    "poisson": ("Poisson", counts),
    "poisson-plain": ("the same, as a plain function", partial(counts, score=plain(cv.scores.poisson))),
    "poisson-general": ("the same, with one component doubled", partial(counts, score=rescaled(cv.scores.poisson))),
    "poisson-simulated": ("the same, with four noisy columns", counts_in_four_columns),
    "product": ("x:g in `y ~ x * g`", product),
    "square": ("the square in `y ~ x + I(x**2)`", square),
    "logistic": ("logistic, slope 1, reliability 0.6, 1,000 rows", logistic),
    "logistic-uniform": ("the same, with uniform noise", partial(logistic, law=cv.UniformNoise)),
    "groups": ("100 people with 5 rows each", grouped),
    "few-groups": ("15 people with 5 rows each", partial(grouped, people=15)),
    "weights": ("sampling that depends on the response", weighted),
    "validation": ("Ω from 50 people, for 2,000 rows", validated),
    "small-validation": ("Ω from 10 people", partial(validated, people=10)),
    "shift": ("a second visit that reads 0.7 lower", partial(replicated, shift=-0.7)),
    "partial-shift": ("the same, with only 100 second visits", partial(replicated, twice=100, shift=-0.7)),
    "few-replicates": ("10 replicated rows", partial(replicated, twice=10)),
    "panel": ("a dummy for each of 100 firms, two rows each", panel),
    "panel-groups": ("the same, with firms as groups", partial(panel, groups="firm")),
    "panel-poisson": ("Poisson, 50 firms of 20 rows", panel_of_counts),
    "berkson": ("Berkson error, known in 500 of 2,000 rows", berkson),
    "slope": ("an instrument with slope 0.6, validated likewise", with_a_slope),
    "slope-poisson": (
        "the same, Poisson, from 50 other people",
        partial(with_a_slope, people=50, internal=False, counts=True),
    ),
    "spread": ("Poisson, 2,000 pairs of replicates with sd 0.3 z", growing_spread),
    "survival": ("piecewise exponential, five periods", survival),
    "rare-level": ("a level with 3 rows", rare_level),
    "combined": ("logistic x:g, with groups, weights and shifted replicates", combined),
}
