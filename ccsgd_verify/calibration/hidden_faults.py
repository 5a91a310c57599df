"""Faults that typical points do not show, each with a sound twin that differs from it in that one respect."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._util.arrays import Array
from .._util.streams import named_stream
from ..method.adapter import ScoreFunction
from ..method.noise.gaussian import GaussianNoise
from ..method.noise.uniform import UniformNoise
from ..method.scores import least_squares, logistic, poisson
from ..results import Verdict
from ..subjects.problem import Problem, Sampler
from ..subjects.subject import Subject

SLOPES = np.array([0.7, -0.3])
NOISE = GaussianNoise(sd=[0.25, 0.25])
DATA_ROWS = 10_000
MANY_COLUMNS = 32  # enough for the checks to take their shortcuts

MakeTwin = Callable[[bool], Subject]  # the faulty one, or else the sound one


@dataclass(frozen=True)
class HiddenFault:
    """``check`` is to give the faulty twin ``verdict``, and to say ``words``.

    The verdict is inconclusive where the problem does not say whether the fault is ever reached.
    """

    make: MakeTwin
    check: str
    words: str
    verdict: Verdict = Verdict.FAIL


HIDDEN_FAULTS: dict[str, HiddenFault] = {}


def _hidden(check: str, words: str, verdict: Verdict = Verdict.FAIL) -> Callable[[MakeTwin], MakeTwin]:
    def register(make: MakeTwin) -> MakeTwin:
        HIDDEN_FAULTS[make.__name__] = HiddenFault(make, check, words, verdict)
        return make

    return register


def _regression(draw_z: Callable[[np.random.Generator, int], Array], slopes: Array = SLOPES) -> Sampler:
    def sample(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
        z = draw_z(rng, n)
        return z, z @ slopes + rng.standard_normal(n)

    return sample


_normal_regression = _regression(lambda rng, n: rng.standard_normal((n, 2)))


def _rows_with_code(rare_rows: int) -> tuple[Array, Array]:
    """y holds the response and a code, which is 0 or 2 but for a few rows with 1: a level that is no extreme."""
    rng = named_stream("coded rows")
    z, y = _normal_regression(rng, DATA_ROWS)
    code = 2.0 * rng.integers(2, size=DATA_ROWS)
    code[rng.choice(DATA_ROWS, rare_rows, replace=False)] = 1
    return z, np.column_stack([y, code])


def _on_response(theta: Array, z: Array, y: Array) -> Array:
    return least_squares(theta, z, y[:, 0])


# The values of θ that training reaches.


@_hidden("holomorphy", "pole")
def pole_at_trained_weights(faulty: bool) -> Problem:
    def score(theta: Array, z: Array, y: Array) -> Array:
        slopes, heights = theta.reshape(2, -1)
        if faulty:
            units = np.tanh(z * slopes)
            derivatives = 1 - units**2
        else:
            units, derivatives = np.sin(z * slopes), np.cos(z * slopes)
        return np.asarray((units @ heights - y)[:, None] * np.hstack([heights * derivatives * z, units]))

    def sample(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
        z = rng.uniform(-2, 2, (n, 1))
        return z, np.tanh(4 * z[:, 0]) + 0.1 * rng.standard_normal(n)

    start = 0.05 * named_stream("weights").standard_normal(16)
    return Problem(score, dim=1, n_params=16, sample=sample, noise=GaussianNoise(sd=[0.1]), theta0=start)


@_hidden("holomorphy", "safe up to", Verdict.INCONCLUSIVE)
def pole_at_larger_theta(faulty: bool) -> Problem:
    return Problem(logistic, dim=2, noise=GaussianNoise(sd=[0.1, 0.1]), optimum=None if faulty else SLOPES)


@_hidden("growth", "safe down to", Verdict.INCONCLUSIVE)
def growth_at_smaller_bandwidth(faulty: bool) -> Problem:
    def score(theta: Array, z: Array) -> Array:
        return np.asarray(np.exp(-((z / theta) ** 2)) - 0.5)

    return Problem(score, dim=1, noise=GaussianNoise(sd=[0.1]), theta0=[2], optimum=None if faulty else [2])


@_hidden("holomorphy", "kink")
def kink_with_a_tiny_parameter(faulty: bool) -> Problem:
    unit = 1e-18

    def score(theta: Array, z: Array, y: Array) -> Array:
        residual = z @ theta / unit - y
        return np.asarray((np.clip(residual, -3, 3) if faulty else residual)[:, None] * z / unit)

    return Problem(score, dim=2, sample=_normal_regression, noise=NOISE)


# Rare rows of a data set.


@_hidden("holomorphy", "imaginary part is dropped")
def one_row_uncorrected(faulty: bool) -> Problem:
    def score(theta: Array, z: Array, y: Array) -> Array:
        return _on_response(theta, np.where(faulty & (y[:, 1:] == 1), z.real, z), y)

    return Problem.from_data(score, *_rows_with_code(1), noise=NOISE)


@_hidden("contract", "not the gradient")
def wrong_weight_on_rare_rows(faulty: bool) -> Problem:
    def weights(y: Array) -> Array:
        return np.where(y[:, 1] == 1, 1.1, 1)

    def score(theta: Array, z: Array, y: Array) -> Array:
        return np.asarray(_on_response(theta, z, y) * (1 if faulty else weights(y)[:, None]))

    def loss(theta: Array, z: Array, y: Array) -> Array:
        return np.asarray(weights(y) * (z @ theta - y[:, 0]) ** 2 / 2)

    return Problem.from_data(score, *_rows_with_code(2), noise=NOISE, loss=loss)


@_hidden("contract", "not finite on 1 of")
def one_infinite_row(faulty: bool) -> Problem:
    def score(theta: Array, z: Array, y: Array) -> Array:
        return np.asarray(_on_response(theta, z, y) / (np.abs(y[:, 1:] - 1) + (0 if faulty else 1)))

    return Problem.from_data(score, *_rows_with_code(1), noise=NOISE)


@_hidden("contract", "typed as complex")
def nan_when_typed_as_complex(faulty: bool) -> Problem:
    def score(theta: Array, z: Array, y: Array) -> Array:
        dose = z[:, 1] if faulty else z[:, 1].real
        weight = 1 / (1 + 1 / dose)  # at a dose of 0 this is 0 for a float, and NaN for a complex number
        return np.asarray(weight[:, None] * least_squares(theta, z, y))

    rng = named_stream("doses")
    z = np.column_stack([rng.standard_normal(500), rng.integers(4, size=500)])
    return Problem.from_data(score, z, z @ SLOPES + rng.standard_normal(500), noise=GaussianNoise(sd=[0.25, 0]))


@_hidden("convergence", "sign of component 2")
def sign_of_a_rare_level(faulty: bool) -> Problem:
    z, y = _rows_with_code(10)
    signs = np.array([1, 1, -1 if faulty else 1])
    columns, noise = np.column_stack([z, y[:, 1] == 1]), GaussianNoise(sd=[0.25, 0.25, 0])
    return Problem.from_data(lambda theta, z, y: signs * least_squares(theta, z, y), columns, y[:, 0], noise=noise)


@_hidden("identity", "bias")
def uncorrected_far_from_the_origin(faulty: bool) -> Problem:
    def score(theta: Array, z: Array, y: Array) -> Array:
        return least_squares(theta, z.real if faulty else z, y)

    hour, (z, y) = 3600, _normal_regression(named_stream("times"), 1000)
    unix_time = np.column_stack([np.ones(len(z)), 1.8e9 + hour * z[:, 0]])
    return Problem.from_data(score, unix_time, y, noise=GaussianNoise(sd=[0, 0.25 * hour]))


@_hidden("holomorphy", "pole")
def pole_on_the_noisiest_row(faulty: bool) -> Problem:
    rng = named_stream("noise by row")
    z, sd = rng.uniform(-1, 1, (2000, 2)), rng.uniform(0.05, 0.15, (2000, 2))
    sd[1234] = 2 if faulty else 0.15
    return Problem.from_data(logistic, z, rng.logistic(size=2000) < z @ SLOPES, noise=GaussianNoise(sd=sd))


# Inputs that are invented.


@_hidden("holomorphy", "where y is", Verdict.INCONCLUSIVE)
def branch_for_negative_responses(faulty: bool) -> Problem:
    def score(theta: Array, z: Array, y: Array) -> Array:
        return least_squares(theta, np.where(faulty & (y[:, None] < 0), np.abs(z), z), y)

    return Problem(score, dim=2, noise=NOISE)


@_hidden("holomorphy", "not entire")
def positive_responses_only(faulty: bool) -> Problem:
    return Problem(lambda theta, z, y: least_squares(theta, z.real if faulty else z, np.log(y)), dim=2, noise=NOISE)


@_hidden("holomorphy", "domain has an edge", Verdict.INCONCLUSIVE)
def positive_inputs_only(faulty: bool) -> Problem:
    sample = None if faulty else lambda rng, n: rng.uniform(5, 9, (n, 1))
    return Problem(lambda theta, z: theta - np.log(z), dim=1, sample=sample, noise=GaussianNoise(sd=[0.2]))


@_hidden("holomorphy", "where z has a large value", Verdict.INCONCLUSIVE)
def knot_far_from_zero(faulty: bool) -> Problem:
    def score(theta: Array, z: Array, y: Array) -> Array:
        above = np.maximum(z - 140, 0) if faulty else (z / 140) ** 3
        return least_squares(theta, np.hstack([z, above]), y)

    return Problem(score, dim=1, n_params=2, noise=GaussianNoise(sd=[1.0]))


@_hidden("holomorphy", "where z holds codes", Verdict.INCONCLUSIVE)
def branch_for_a_coded_level(faulty: bool) -> Problem:
    def score(theta: Array, z: Array, y: Array) -> Array:
        time, weight = y.T
        return np.asarray(weight[:, None] * least_squares(theta, np.where(faulty & (z[:, :1] == 2), z.real, z), time))

    return Problem(score, dim=2, noise=GaussianNoise(sd=[0, 0.25]))


@_hidden("holomorphy", "times the noise's bound", Verdict.INCONCLUSIVE)
def pole_at_zero_under_bounded_noise(faulty: bool) -> Problem:
    sample = None if faulty else lambda rng, n: rng.uniform(60, 90, (n, 1))
    return Problem(lambda theta, z: theta - 1 / z, dim=1, sample=sample, noise=UniformNoise(half_width=[10]))


# Growth and tails.


def _bounded_rows(dim: int) -> Sampler:
    return lambda rng, n: rng.uniform(-1, 1, (n, dim))


@_hidden("growth", "variance is infinite")
def overflow_replaced_by_zero(faulty: bool) -> Problem:
    def score(theta: Array, z: Array) -> Array:
        return np.asarray(theta - np.nan_to_num(np.exp(-z * z), posinf=0, neginf=0))

    return Problem(score, dim=1, sample=_bounded_rows(1), noise=GaussianNoise(sd=[0.55 if faulty else 0.2]))


@_hidden("growth", "variance is infinite")
def growth_on_one_row(faulty: bool) -> Problem:
    def score(theta: Array, z: Array, y: Array) -> Array:
        steepness = np.where(y[:, 1:] == 1, 5 if faulty else 0.2, 0.1)
        return np.asarray(theta - np.exp(-steepness * z * z))

    return Problem.from_data(score, *_rows_with_code(1), noise=NOISE)


@_hidden("growth", "variance is infinite")
def growth_in_an_oblique_direction(faulty: bool) -> Problem:
    dim, sd = 12, 0.3
    first, second = np.linalg.qr(named_stream("oblique").standard_normal((dim, 2)))[0].T
    strength = (0.55 if faulty else 0.03) / sd**2  # the variance is infinite from 1/2

    def score(theta: Array, z: Array) -> Array:
        return np.asarray(theta - np.column_stack([np.exp(strength * (z @ first) * (z @ second)), 100 * z[:, 0]]))

    return Problem(score, dim=dim, n_params=2, sample=_bounded_rows(dim), noise=GaussianNoise(sd=np.full(dim, sd)))


@_hidden("growth", "tail index", Verdict.INCONCLUSIVE)
def power_tails_of_z(faulty: bool) -> Problem:
    sample = _regression(lambda rng, n: rng.standard_t(3.5 if faulty else 9, (n, 2)))
    return Problem(least_squares, dim=2, sample=sample, noise=NOISE)


@_hidden("growth", "infinite over the sample", Verdict.INCONCLUSIVE)
def exponential_of_a_lognormal(faulty: bool) -> Problem:
    def sample(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
        z = rng.lognormal(0, 0.8, (n, 1))
        z = z if faulty else np.minimum(z, 6)
        return z, rng.poisson(np.exp(0.05 * np.minimum(z[:, 0], 100)))

    return Problem(poisson, dim=1, sample=sample, noise=GaussianNoise(sd=[0.25]), optimum=[0.05])


@_hidden("growth", "infinite over the sample", Verdict.INCONCLUSIVE)
def unbounded_column_times_the_noise(faulty: bool) -> Problem:
    def sample(rng: np.random.Generator, n: int) -> Array:
        times = rng.exponential(1, n)
        return np.column_stack([rng.uniform(1, 2, n), times if faulty else np.minimum(times, 1)])

    def score(theta: Array, z: Array) -> Array:
        return np.asarray(theta - np.exp(-0.5 * z[:, :1] * z[:, 1:]))

    return Problem(score, dim=2, n_params=1, sample=sample, noise=GaussianNoise(sd=[1, 0]))


@_hidden("holomorphy", "not entire")
def singularity_in_the_strip(faulty: bool) -> Problem:
    nearest = 0.3 if faulty else 1.5
    noise = UniformNoise(half_width=[0.4])
    return Problem(
        lambda theta, z: theta - np.log(z), dim=1, sample=lambda rng, n: rng.uniform(nearest, 3, (n, 1)), noise=noise
    )


# Stability, and state.


def _linear(matrix: list[list[float]]) -> Problem:
    return Problem(lambda theta, z: np.array(matrix) @ theta - z**2, dim=len(matrix), sample=_bounded_rows(len(matrix)))


@_hidden("convergence", "eigenvalue")
def outward_spiral(faulty: bool) -> Problem:
    """Every diagonal entry is positive, but a strong enough cycle has eigenvalues with a negative real part."""
    strength = 3 if faulty else 1
    return _linear([[1, strength, 0], [0, 1, strength], [strength, 0, 1]])


@_hidden("convergence", "may circle", Verdict.INCONCLUSIVE)
def orbit_about_the_root(faulty: bool) -> Problem:
    damping = 0 if faulty else 0.5
    return _linear([[damping, 1], [-1, damping]])


@_hidden("convergence", "sign is reversed")
def reversed_sign_with_a_singular_hessian(faulty: bool) -> Problem:
    """The slope is a product of two parameters, so the optimum is a curve."""

    def score(theta: Array, z: Array, y: Array) -> Array:
        return np.asarray((-1 if faulty else 1) * least_squares(theta.prod(keepdims=True), z, y) * theta[::-1])

    sample = _regression(_bounded_rows(1), np.array([2.0]))
    return Problem(score, dim=1, n_params=2, sample=sample, noise=GaussianNoise(sd=[0.25]), theta0=[1, 0.5])


@_hidden("convergence", "sign of component 2")
def sign_of_a_derived_parameter(faulty: bool) -> Problem:
    """The variance is derived from two moments, by an equation that has no noise of its own."""

    def score(theta: Array, z: Array) -> Array:
        mean, mean_square, variance = theta
        derived = (-1 if faulty else 1) * (variance - mean_square + mean**2)
        return np.column_stack([mean - z[:, 0], mean_square - z[:, 0] ** 2, np.full(len(z), derived)])

    return Problem(
        score, dim=1, n_params=3, sample=lambda rng, n: rng.normal(1, 1, (n, 1)), noise=GaussianNoise(sd=[0.25])
    )


@_hidden("convergence", "Whatever the data")
def reversed_sign_without_a_sample(faulty: bool) -> Problem:
    return Problem(lambda theta, z, y: (-1 if faulty else 1) * poisson(theta, z, y), dim=2, noise=NOISE)


@_hidden("convergence", "sign is reversed")
def reversed_sign_with_a_flat_direction(faulty: bool) -> Problem:
    def every_level_and_a_constant(rng: np.random.Generator, n: int) -> Array:
        return np.column_stack([rng.standard_normal(n), np.ones(n), np.eye(3)[rng.integers(3, size=n)]])

    sample, noise = _regression(every_level_and_a_constant, np.arange(1, 6) / 5), GaussianNoise(sd=[0.25, 0, 0, 0, 0])
    return Problem(
        lambda theta, z, y: (-1 if faulty else 1) * least_squares(theta, z, y), dim=5, sample=sample, noise=noise
    )


@_hidden("convergence", "given optimum")
def wrong_optimum_of_sorted_rows(faulty: bool) -> Problem:
    def sample(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
        z, y = _normal_regression(rng, n)
        return z[np.argsort(y)], np.sort(y)

    return Problem(least_squares, dim=2, sample=sample, noise=NOISE, optimum=SLOPES + (0.2 if faulty else 0))


@_hidden("convergence", "given optimum to the score's root in θ[17]")
def one_wrong_entry_of_a_long_optimum(faulty: bool) -> Problem:
    slopes = np.linspace(-0.3, 0.3, MANY_COLUMNS)
    sample = _regression(lambda rng, n: rng.standard_normal((n, MANY_COLUMNS)), slopes)
    optimum, noise = slopes + 0.05 * faulty * (np.arange(MANY_COLUMNS) == 17), GaussianNoise(sd=[0.25] * MANY_COLUMNS)
    return Problem(least_squares, dim=MANY_COLUMNS, sample=sample, noise=noise, optimum=optimum)


@_hidden("growth", "grows faster")
def one_steep_column_among_many(faulty: bool) -> Problem:
    """The feature exp(−z²) bears a noise sd of 0.5. It is of one column, and the others enter linearly."""

    def score(theta: Array, z: Array) -> Array:
        return np.asarray(theta - z.sum(axis=1, keepdims=True) - np.exp(-(z[:, 17:18] ** 2)))

    sd = np.where(np.arange(MANY_COLUMNS) == 17, 0.6 if faulty else 0.15, 0.6)
    return Problem(score, dim=MANY_COLUMNS, n_params=1, noise=GaussianNoise(sd=sd))


@_hidden("contract", "keeps state")
def cache_without_the_imaginary_part(faulty: bool) -> Problem:
    return Problem(_cached_features(np.real if faulty else np.asarray), dim=2, sample=_normal_regression, noise=NOISE)


def _cached_features(key_of: Callable[[Array], Array]) -> ScoreFunction:
    last: dict[str, Any] = {"key": None}

    def score(theta: Array, z: Array, y: Array) -> Array:
        if (key := (z.dtype, z.shape, key_of(z).tobytes())) != last["key"]:
            last.update(key=key, features=np.sin(z))
        return least_squares(theta, last["features"], y)

    return score


def _sound_twin(name: str) -> Subject:
    problem = HIDDEN_FAULTS[name].make(False)
    problem.name = f"twin_of_{name}"
    return problem


SOUND_TWINS = {f"twin_of_{name}": partial(_sound_twin, name) for name in HIDDEN_FAULTS}
