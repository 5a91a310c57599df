"""A regression with a dense Ω, which leaves no sampler a short cut."""

import numpy as np

import ccsgd_verify as cv
from ccsgd_verify._util.arrays import Array


def regression(n: int, dim: int) -> tuple[Array, Array, Array, cv.GaussianNoise]:
    """θ, w, y and the noise."""
    rng = np.random.default_rng(0)
    noise = cv.GaussianNoise(cov=0.25 * cv.random_psd(rng, dim, family="dense"))
    theta, z = rng.standard_normal(dim) * 0.5 / dim**0.5, rng.standard_normal((n, dim))
    return theta, z + noise.sample(rng, n), z @ theta + rng.standard_normal(n), noise


def poisson(theta: Array, z: Array, y: Array) -> Array:
    """A score for a batch, as a user writes it."""
    return (np.exp(z @ theta) - y)[:, None] * z


def require_no_failure(report: cv.Report) -> None:
    """A failed check skips others, and the run would look cheaper than it is."""
    if report.verdict == "fail":
        raise RuntimeError("The benchmark's problem failed a check, so its cost means nothing.")
