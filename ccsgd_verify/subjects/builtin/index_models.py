"""Five kinds of problem for which the method's claims hold, in any dimension and with any coefficients.

Each sees z through p affine indices x = zA + b, and z is uniform on [−2, 2] in every column. Scores take one row, a
batch, or a θ for each row, and use only what numba compiles.

kind        response  linear in θ  loss
regression  yes       yes          (θ'ψ − y)² / 2, with ψ_j = x_j exp(r_j x_j / 2)
moments     no        yes          Σ (θ_j − x_j² / 2 − exp(r_j x_j) − c_j)² / 2
phase       no        no           Σ θ_j² / 2 − θ_j (x_j² / 2 + c_j) − cos(θ_j − r_j x_j) / 2
wave        yes       no           (θ'x + sin(θ_1 + r_1 x_1) / 2 − y)² / 2
poisson     yes       no           exp(η) − y η, with η = log 16 + θ'x / 4

The constants c put the optimum where it is asked for.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._util.arrays import Array
from ...method.noise.base import Noise
from ..problem import Problem
from .regression import HALF_WIDTH, NORMAL, POISSON, on_features, regression, uniform

Z_VARIANCE = HALF_WIDTH**2 / 3
POISSON_SCALE = 0.25  # keeps θ'Ωθ, on which the tails depend, small for θ of order 1
LARGEST_RATE = 0.3
# Where V has tails exp(−λ|v|), rates stay under λ over this. A score has two factors of that rate, so its fourth
# moment is then finite.
TAIL_MARGIN = 10


@dataclass(frozen=True)
class IndexModel:
    """The coefficients of a problem.

    Attributes
    ----------
    kind
        A key of ``KINDS``.
    loadings, offsets
        A (d, p) and b (p,). With a response, the indices must be linearly independent.
    rates
        r (p,). The smaller they are, the lighter are the corrected score's tails.
    optimum
        θ* (p,).

    Examples
    --------
    >>> IndexModel("phase", np.ones((3, 1)), np.zeros(1), np.full(1, 0.25), np.ones(1)).problem()
    <Problem phase>
    """

    kind: str
    loadings: Array
    offsets: Array
    rates: Array
    optimum: Array

    def problem(self, noise: Noise | None = None) -> Problem:
        """The problem, with its sample, its loss and its optimum."""
        return KINDS[self.kind].build(self, optimum=self.optimum, dim=len(self.loadings), noise=noise, name=self.kind)

    def draw_z(self, rng: np.random.Generator, n: int) -> Array:
        return uniform(rng, (n, len(self.loadings)))

    def indices(self, z: Array) -> Array:
        return z @ self.loadings + self.offsets

    def mean_square(self) -> Array:
        """E x_j²."""
        return Z_VARIANCE * (self.loadings**2).sum(axis=0) + self.offsets**2

    def mean_exp(self, rates: Array) -> Array:
        """E exp(rates_j x_j), for real or complex rates. A uniform column gives sinh(u) / u, which is sinc(iu / π)."""
        by_column = np.sinc(1j * HALF_WIDTH * self.loadings * rates / np.pi)
        return np.exp(rates * self.offsets) * by_column.prod(axis=0)


def largest_rate(noise: Noise, loadings: Array) -> float:
    """The rate up to which the corrected score's tails are light enough for Monte Carlo."""
    largest_sd = float(np.abs(noise.factor.T @ loadings).max(initial=0))
    has_exponential_tails = largest_sd > 0 and noise.order == 1
    return min(LARGEST_RATE, noise.decay / largest_sd / TAIL_MARGIN) if has_exponential_tails else LARGEST_RATE


def noise_variance(reliability: float) -> float:
    """The variance of an error that gives a column of z this reliability, var Z / var W."""
    return Z_VARIANCE * (1 / reliability - 1)


def _regression(model: IndexModel, **options: Any) -> Problem:
    loadings, offsets, halves = model.loadings, model.offsets, model.rates / 2

    def features(z: Array) -> Array:
        x = z @ loadings + offsets
        return x * np.exp(halves * x)

    return on_features(features, **options)


def _wave(model: IndexModel, **options: Any) -> Problem:
    loadings, offsets, rate = model.loadings, model.offsets, model.rates[0]
    ones = np.ones((len(offsets), 1))

    def score(theta: Array, z: Array, y: Array) -> Array:
        x = z @ loadings + offsets
        angle = theta[..., :1] + rate * x[..., :1]
        residual = (x * theta) @ ones + np.sin(angle) / 2 - np.asarray(y)[..., None]
        gradient = residual * x
        gradient[..., :1] += residual * np.cos(angle) / 2
        return gradient

    def mean(z: Array, theta: Array) -> Array:
        x = model.indices(z)
        return x @ theta + np.sin(theta[0] + rate * x[..., 0]) / 2

    return regression(score, NORMAL, predictor=mean, **options)


def _poisson(model: IndexModel, **options: Any) -> Problem:
    loadings, offsets = model.loadings, model.offsets
    scales = np.full((len(offsets), 1), POISSON_SCALE)
    baseline = POISSON_SCALE**-2  # the mean count at θ = 0, which makes the Hessian of order 1

    def score(theta: Array, z: Array, y: Array) -> Array:
        x = z @ loadings + offsets
        residual = baseline * np.exp((x * theta) @ scales) - np.asarray(y)[..., None]
        return POISSON_SCALE * residual * x

    def log_mean(z: Array, theta: Array) -> Array:
        return np.log(baseline) + POISSON_SCALE * model.indices(z) @ theta

    return regression(score, POISSON, predictor=log_mean, **options)


def _moments(model: IndexModel, **options: Any) -> Problem:
    loadings, offsets, rates = model.loadings, model.offsets, model.rates
    shifts = model.optimum - model.mean_square() / 2 - model.mean_exp(rates).real

    def score(theta: Array, z: Array) -> Array:
        x = z @ loadings + offsets
        return theta - shifts - 0.5 * x * x - np.exp(rates * x)

    return Problem(
        score,
        n_params=len(offsets),
        sample=model.draw_z,
        loss=lambda theta, z: (score(theta, z) ** 2).sum(axis=-1) / 2,
        **options,
    )


def _phase(model: IndexModel, **options: Any) -> Problem:
    loadings, offsets, rates = model.loadings, model.offsets, model.rates
    mean_sine = (np.exp(1j * model.optimum) * model.mean_exp(-1j * rates)).imag
    shifts = model.optimum - model.mean_square() / 2 + mean_sine / 2

    def score(theta: Array, z: Array) -> Array:
        x = z @ loadings + offsets
        return theta - shifts + 0.5 * (np.sin(theta - rates * x) - x * x)

    def loss(theta: Array, z: Array) -> Array:
        x = model.indices(z)
        return (theta**2 / 2 - theta * (x * x / 2 + shifts) - np.cos(theta - rates * x) / 2).sum(axis=-1)

    return Problem(score, n_params=len(offsets), sample=model.draw_z, loss=loss, **options)


@dataclass(frozen=True)
class Kind:
    """How a kind of problem is built, and what sort of score it has."""

    build: Callable[..., Problem]  # from an IndexModel and other arguments of Problem
    has_response: bool
    linear: bool  # in θ


KINDS = {
    "regression": Kind(_regression, has_response=True, linear=True),
    "moments": Kind(_moments, has_response=False, linear=True),
    "phase": Kind(_phase, has_response=False, linear=False),
    "wave": Kind(_wave, has_response=True, linear=False),
    "poisson": Kind(_poisson, has_response=True, linear=False),
}
