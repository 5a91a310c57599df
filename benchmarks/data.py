"""The regressions that are timed."""

from collections.abc import Callable

import numpy as np

import ccsgd_verify as cv
from ccsgd_verify._util.arrays import Array

FAMILIES = ("least_squares", "poisson", "logistic")
NOISE_SD = 0.5  # beside true values of sd 1, so that the reliability is 0.8


def regression(n: int, dim: int) -> tuple[Array, Array, Array, cv.GaussianNoise]:
    """θ, w, y and the noise. Ω is dense, which leaves no sampler a short cut."""
    rng = np.random.default_rng(0)
    noise = cv.GaussianNoise(cov=0.25 * cv.random_psd(rng, dim, family="dense"))
    theta, z = rng.standard_normal(dim) * 0.5 / dim**0.5, rng.standard_normal((n, dim))
    return theta, z + noise.sample(rng, n), z @ theta + rng.standard_normal(n), noise


def noisy_regression(family: str, n: int, p: int, noisy: int, sd: float = NOISE_SD) -> tuple[Array, Array]:
    """w and y. The first column is constant, and the next ``noisy`` have errors. θ'z has an sd near 0.6."""
    rng = np.random.default_rng(0)
    w = rng.standard_normal((n, p))
    w[:, 0] = 1
    mean = getattr(cv.scores, family).mean(w @ rng.choice([-0.6, 0.6], p) / p**0.5)
    draw = {"least_squares": rng.normal, "poisson": rng.poisson, "logistic": lambda chance: rng.binomial(1, chance)}
    w[:, 1 : 1 + noisy] += rng.normal(0, sd, (n, noisy))
    return w, draw[family](mean).astype(float)


def plain_score(family: str) -> Callable[[Array, Array, Array], Array]:
    """A built-in score as a function of which nothing is known."""
    mean = getattr(cv.scores, family).mean
    return lambda theta, z, y: (mean(z @ theta) - y)[:, None] * z


def poisson(theta: Array, z: Array, y: Array) -> Array:
    """A score for a batch, as a user writes it."""
    return (np.exp(z @ theta) - y)[:, None] * z


def require_no_failure(report: cv.Report) -> None:
    """A failed check skips others, and the run would look cheaper than it is."""
    if report.verdict == "fail":
        raise RuntimeError("The benchmark's problem failed a check, so its cost means nothing.")
