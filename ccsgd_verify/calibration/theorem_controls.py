"""Faulty subjects that the theorem checks must fail, each with the check that is to find it.

The rows that ``sample`` returns are shuffled, so dependence between neighbours is put in the draws of U or V.

No subject can break the update rule, so the tests of the theorem checks replace it with one whose steps are too long.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from .._util.arrays import Array
from ..method import scores
from ..method.adapter import ScoreFunction
from ..method.noise.base import Noise
from ..method.noise.gaussian import GaussianNoise
from ..method.noise.two_point import TwoPointNoise
from ..method.noise.uniform import UniformNoise
from ..subjects.problem import Problem, Sampler
from ..subjects.subject import Subject

OPTIMUM = np.array([1.0, -0.5])
MILD, STRONG = [0.2, 0.2], [0.8, 0.8]
DOMINANT = [5.0, 5.0]  # beside rows of sd 1, so that nearly all of the gradient's variance is U's


class _SharedConjugates(GaussianNoise):
    """One V for all m draws of a row. A single row is spared, so that the identity, a premise, holds."""

    def draw_v(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        if len(shape) < 2 or shape[0] == 1:
            return super().draw_v(rng, shape)
        return np.repeat(super().draw_v(rng, (*shape[:-1], 1)), shape[-1], axis=-2)


class _RepeatedErrors(GaussianNoise):
    """Each U has the right law, but serves several neighbouring rows, as when they share one measurement."""

    def __init__(self, times: int) -> None:
        super().__init__(sd=DOMINANT)
        self.times = times

    def draw_unit_u(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        errors = rng.standard_normal(shape).reshape(-1, self.rank)
        first_of_group = np.arange(len(errors)) // self.times * self.times
        return errors[first_of_group].reshape(shape)


class _TwistedErrors(GaussianNoise):
    """The errors of neighbouring rows have a correlation of +0.5 in one column and −0.5 in the other.

    A mean of them has the wrong shape and the right total variance, so no mean squared error shows it.
    """

    def draw_unit_u(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        errors = rng.standard_normal(shape).reshape(-1, self.rank)
        errors[1::2] = errors[:-1:2] * [0.5, -0.5] + 0.75**0.5 * errors[1::2]
        return errors.reshape(shape)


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


def _normal(rng: np.random.Generator, n: int) -> Array:
    return rng.standard_normal((n, 2))


def _with_shared_effect(rng: np.random.Generator, n: int) -> Array:
    """All the rows of one call share a random effect, which no shuffle removes."""
    return _normal(rng, n) + 0.5 * _normal(rng, 1)


def _regression(
    name: str, noise: Noise, score: ScoreFunction = scores.least_squares, optimum: Array = OPTIMUM
) -> Problem:
    return Problem(score, dim=2, sample=_independent, noise=noise, optimum=optimum, name=name)


def _location(name: str, noise: Noise, sample: Sampler = _normal) -> Problem:
    return Problem(lambda theta, z: theta - z, dim=2, sample=sample, noise=noise, optimum=[0, 0], name=name)


def _uncorrected(theta: Array, z: Array, y: Array) -> Array:
    return np.asarray(scores.least_squares(theta, z.real, y))


def _huber(theta: Array, z: Array, y: Array) -> Array:
    residual = z @ theta - y
    return np.asarray(np.where(np.abs(residual.real) < 2, residual, 2 * np.sign(residual.real))[..., None] * z)


def _reversed(theta: Array, z: Array, y: Array) -> Array:
    return np.asarray(-scores.least_squares(theta, z, y))


def _mean_of(function: Callable[[Array], Array], name: str, noise: Noise) -> Problem:
    def sample(rng: np.random.Generator, n: int) -> Array:
        return rng.uniform(-0.5, 0.5, (n, 1))

    return Problem(lambda theta, z: theta - function(z), dim=1, sample=sample, noise=noise, name=name)


_WEAK = partial(_regression, noise=_WeakConjugates(sd=STRONG))
_MILD = partial(_regression, noise=GaussianNoise(sd=MILD))
# A Gaussian V corrects any polynomial up to the third degree, so the score must have more than that.
_COSINE = partial(_mean_of, np.cos)

_CONTROLS: dict[str, tuple[Callable[[str], Problem], str]] = {
    "one_v_for_all_draws": (
        partial(_regression, noise=_SharedConjugates(sd=STRONG)),
        "variance_split",
    ),
    "errors_twice_in_a_batch": (partial(_location, noise=_RepeatedErrors(2)), "variance_split"),
    "infinite_variance": (
        partial(_mean_of, lambda z: np.exp(-z * z), noise=GaussianNoise(sd=[0.6])),
        "relative_variance",
    ),
    "errors_four_times": (partial(_location, noise=_RepeatedErrors(4)), "relative_variance"),
    "errors_twice_in_a_run": (partial(_location, noise=_RepeatedErrors(2)), "rates"),
    "rows_share_an_effect": (partial(_location, noise=GaussianNoise(sd=MILD), sample=_with_shared_effect), "rates"),
    "weak_v_stalls": (_WEAK, "rates"),
    "errors_sixteen_times": (partial(_location, noise=_RepeatedErrors(16)), "error_bounds"),
    "twisted_pairs": (partial(_location, noise=_TwistedErrors(sd=DOMINANT)), "limit_laws"),
    "weak_v_off_centre": (_WEAK, "limit_laws"),
    # A premise fails, though by too little for the theorem's own experiment to show.
    "corrects_nothing": (partial(_MILD, score=_uncorrected), "rates"),
    "corrects_no_uniform_error": (
        partial(_regression, noise=UniformNoise(half_width=STRONG), score=_uncorrected),
        "variance_split",
    ),
    "biased_by_a_kink": (partial(_MILD, score=_huber), "limit_laws"),
    "biased_by_a_pole": (partial(_mean_of, np.tanh, noise=GaussianNoise(sd=[0.45])), "error_bounds"),
    "optimum_is_no_root": (partial(_MILD, optimum=OPTIMUM + 0.1), "relative_variance"),
    "unstable_root": (partial(_MILD, score=_reversed), "rates"),
    "gaussian_v_on_uniform_error": (partial(_COSINE, noise=_UniformWithGaussianV(half_width=[1.5])), "identity"),
    "gaussian_v_on_two_point_error": (partial(_COSINE, noise=_TwoPointWithGaussianV(size=[0.7])), "identity"),
}

THEOREM_CONTROLS: dict[str, tuple[Callable[[], Subject], str]] = {
    name: (partial(build, name), check) for name, (build, check) in _CONTROLS.items()
}
