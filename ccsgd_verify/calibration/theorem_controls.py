"""Faulty subjects that the theorem checks must fail, each with the check that is to find it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._util.arrays import Array
from ..method import scores
from ..method.noise.base import Noise
from ..method.noise.gaussian import GaussianNoise
from ..method.noise.two_point import TwoPointNoise
from ..method.noise.uniform import UniformNoise
from ..problems.problem import Problem, Sampler
from ..problems.subject import Subject

OPTIMUM = np.array([1.0, -0.5])
MILD, STRONG = [0.2, 0.2], [0.8, 0.8]


class _SharedConjugates(GaussianNoise):
    """One V for all m draws of a row."""

    def draw_v(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        if len(shape) < 3:
            return super().draw_v(rng, shape)
        return np.repeat(super().draw_v(rng, (*shape[:-1], 1)), shape[-1], axis=-2)


class _WeakConjugates(GaussianNoise):
    """V has half the standard deviation that it should."""

    def draw_unit_v(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.standard_normal(shape) / 2


class _UniformWithGaussianV(UniformNoise):
    def draw_unit_v(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.standard_normal(shape)


class _TwoPointWithGaussianV(TwoPointNoise):
    def draw_unit_v(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.standard_normal(shape)


def _independent(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
    z = rng.standard_normal((n, 2))
    return z, z @ OPTIMUM + rng.standard_normal(n)


def _repeated(times: int, rng: np.random.Generator, n: int) -> tuple[Array, Array]:
    """Each row has the right law, but comes several times running, as after a careless join."""
    z, y = _independent(rng, -(-n // times))
    return np.repeat(z, times, axis=0)[:n], np.repeat(y, times)[:n]


def _regression(name: str, sample: Sampler, noise: Noise) -> Problem:
    return Problem(scores.least_squares, dim=2, sample=sample, noise=noise, optimum=OPTIMUM, name=name)


def _location(name: str, sample: Sampler) -> Problem:
    noise = GaussianNoise(sd=MILD)
    return Problem(lambda theta, z: theta - z, dim=2, sample=sample, noise=noise, optimum=[0, 0], name=name)


def _twisted_pairs(name: str) -> Problem:
    """Neighbouring rows covary by +0.5 in one column and −0.5 in the other.

    A mean of them has the wrong shape and the right total variance, so no mean squared error shows it.
    """

    def sample(rng: np.random.Generator, n: int) -> Array:
        first, fresh = rng.standard_normal((2, -(-n // 2), 2))
        return np.stack([first, first * [0.5, -0.5] + 0.75**0.5 * fresh], axis=1).reshape(-1, 2)[:n]

    return _location(name, sample)


def _mean_of(function: Callable[[Array], Array], name: str, noise: Noise) -> Problem:
    def sample(rng: np.random.Generator, n: int) -> Array:
        return rng.uniform(-0.5, 0.5, (n, 1))

    return Problem(lambda theta, z: theta - function(z), dim=1, sample=sample, noise=noise, name=name)


def _repeating(times: int) -> Callable[[str], Problem]:
    return partial(_regression, sample=partial(_repeated, times), noise=GaussianNoise(sd=MILD))


_WEAK = partial(_regression, sample=_independent, noise=_WeakConjugates(sd=STRONG))
# A Gaussian V corrects any polynomial up to the third degree, so the score must have more than that.
_COSINE = partial(_mean_of, np.cos)

_CONTROLS: dict[str, tuple[Callable[[str], Problem], str]] = {
    "one_v_for_all_draws": (
        partial(_regression, sample=_independent, noise=_SharedConjugates(sd=STRONG)),
        "variance_split",
    ),
    "rows_twice_in_a_batch": (_repeating(2), "variance_split"),
    "infinite_variance": (
        partial(_mean_of, lambda z: np.exp(-z * z), noise=GaussianNoise(sd=[0.6])),
        "relative_variance",
    ),
    "rows_four_times": (_repeating(4), "relative_variance"),
    "rows_twice_in_a_run": (_repeating(2), "rates"),
    "weak_v_stalls": (_WEAK, "rates"),
    "rows_sixteen_times": (partial(_location, sample=lambda rng, n: _repeated(16, rng, n)[0]), "error_bounds"),
    "twisted_pairs": (_twisted_pairs, "limit_laws"),
    "weak_v_off_centre": (_WEAK, "limit_laws"),
    "gaussian_v_on_uniform_error": (partial(_COSINE, noise=_UniformWithGaussianV(half_width=[1.5])), "identity"),
    "gaussian_v_on_two_point_error": (partial(_COSINE, noise=_TwoPointWithGaussianV(size=[0.7])), "identity"),
}

THEOREM_CONTROLS: dict[str, tuple[Callable[[], Subject], str]] = {
    name: (partial(build, name), check) for name, (build, check) in _CONTROLS.items()
}
