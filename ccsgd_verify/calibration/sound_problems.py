"""Correct scores, on the data and noises that are hardest on a statistical test."""

from collections.abc import Callable

import numpy as np

from .._util.arrays import Array
from ..method import scores
from ..method.noise.gaussian import GaussianNoise
from ..method.noise.psd import random_psd
from ..method.noise.two_point import TwoPointNoise
from ..method.noise.uniform import UniformNoise
from ..subjects.builtin import BUILT_IN
from ..subjects.builtin.least_squares import least_squares
from ..subjects.builtin.poisson import poisson
from ..subjects.builtin.sine import sine
from ..subjects.problem import Problem


def _student(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
    z = rng.standard_t(5, (n, 2))
    return z, z @ [1, -0.5] + rng.standard_t(5, n)


def _raw_columns(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
    z = np.column_stack([np.ones(n), rng.normal(300, 40, n), rng.random(n) < 0.05])
    return z, rng.poisson(np.exp(z @ [-1, 0.005, 0.5]))


def _single_precision(theta: Array, z: Array, y: Array) -> Array:
    return scores.least_squares(theta.astype(np.float32), z.astype(np.complex64), y.astype(np.float32))


SOUND_PROBLEMS: dict[str, Callable[[], Problem]] = {
    **BUILT_IN,
    "heavy_tailed_data": lambda: Problem(
        scores.least_squares, dim=2, sample=_student, noise=GaussianNoise(sd=[0.5, 0.3])
    ),
    "heavy_tailed_poisson": lambda: poisson(GaussianNoise(sd=[1.0, 0.8, 0.0])),
    "one_sided_sine": lambda: sine(GaussianNoise(sd=[0.4, 0.3])),
    "singular_noise": lambda: least_squares(4, GaussianNoise(cov=0.1 * np.ones((4, 4)))),
    "raw_columns": lambda: Problem(scores.poisson, dim=3, sample=_raw_columns, noise=GaussianNoise(sd=[0, 20, 0])),
    "no_sample": lambda: Problem(scores.poisson, dim=3),
    "single_precision_score": lambda: Problem(_single_precision, dim=2, noise=GaussianNoise(sd=[0.5, 0])),
    "uniform_noise": lambda: poisson(UniformNoise(half_width=[0.8, 0.5, 0])),
    "two_point_noise": lambda: least_squares(2, TwoPointNoise(size=[0.4, 0.3])),
    "fifty_dimensions": lambda: least_squares(50, GaussianNoise(cov=0.2 * random_psd(0, 50, 25, family="dense"))),
}
