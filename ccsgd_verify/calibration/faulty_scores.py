"""Scores with one mistake each, of the kinds that people make."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._util.arrays import Array
from ..method.adapter import ScoreFunction
from ..method.noise.gaussian import GaussianNoise
from ..method.scores import least_squares, logistic
from ..subjects.builtin import BUILT_IN
from ..subjects.problem import Problem


def _through(link: Callable[[Array], Array]) -> ScoreFunction:
    return lambda theta, z, y: (link(z @ theta) - y)[:, None] * z


def _residual(change: Callable[[Array], Array]) -> ScoreFunction:
    return lambda theta, z, y: change(z @ theta - y)[:, None] * z


def _shrinks_theta(theta: Array, z: Array, y: Array) -> Array:
    theta *= 0.999
    return least_squares(theta, z, y)


_MISTAKES: dict[str, ScoreFunction] = {
    "imaginary_part_dropped": lambda theta, z, y: least_squares(theta, z.real, y),
    "conjugated_input": lambda theta, z, y: (z.conj() @ theta - y)[:, None] * z,
    "tiny_modulus_term": lambda theta, z, y: least_squares(theta, z, y) + 1e-9 * np.abs(z) ** 2,
    "modulus_squared": _residual(lambda r: np.abs(r) ** 2 * r),
    "huber_kinks": _residual(lambda r: np.clip(r, -3, 3)),
    "relu_kink": _through(lambda index: np.maximum(index, 0)),
    "softplus_cuts": _through(lambda index: np.log1p(np.exp(index))),
    "logistic_poles": logistic,
    "gaussian_bump": _through(lambda index: np.exp(-(index**2))),
    "no_complex_loop": _through(lambda index: np.logaddexp(0, index)),
    "centres_its_batch": lambda theta, z, y: (z @ theta - y)[:, None] * (z - z.mean(axis=0)),
    "modifies_theta": _shrinks_theta,
    "sign_reversed": _residual(np.negative),
    "stray_penalty": lambda theta, z, y: least_squares(theta, z, y) + 0.1 * theta,
}


def _problem(name: str) -> Problem:
    """With no loss, so that a wrong gradient has to be found by where it leads."""
    truth = BUILT_IN["least_squares"]()
    noise = GaussianNoise(sd=[0.7, 0.3, 0])
    return Problem(_MISTAKES[name], dim=3, sample=truth.sample, optimum=truth.optimum, noise=noise, name=name)


FAULTY_SCORES: dict[str, Callable[[], Problem]] = {name: partial(_problem, name) for name in _MISTAKES}
