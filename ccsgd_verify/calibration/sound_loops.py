"""Correct CCSGD loops, written in every way we could think of. None may fail."""

import random
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import eigh, sqrtm
from scipy.special import ndtri

from .._util.arrays import Array
from .._util.precision import DOUBLE
from ..method.adapter import ScoreFunction
from ..method.noise.gaussian import GaussianNoise
from ..sgd import ccsgd
from ..subjects.builtin import BUILT_IN
from ..subjects.loops import Loop
from .loop import (
    TINY_NOISE,
    Parts,
    box_muller,
    catalogue,
    cut_off,
    each_step,
    eigh_factor,
    in_blocks,
    jittered_cholesky,
    largest_axes,
    mean_of_blocks,
    real_mean,
    up_front,
)


def engine(name: str) -> Loop:
    """One of our own engines, as anyone else's loop is given."""

    def run(score: Any, theta0: Array, w: Array, y: Array, cov: Array, step_sizes: Array, m: int, rng: Any) -> Array:
        noise = GaussianNoise(cov=cov)
        return ccsgd(score, theta0, w, y, noise=noise, step_size=step_sizes, m=m, engine=name, rng=rng).theta

    return run


def _by_hand(score: Any, theta: Array, w: Array, y: Array, cov: Array, step_sizes: Array, m: int, rng: Any) -> Any:
    """NumPy's own sampler, a shape probe, updates in place, and a list for a result."""
    gradient = np.empty(np.shape(score(theta, w[0] + 0j, y[0])))
    for t, draws in enumerate(rng.multivariate_normal(np.zeros(len(cov)), cov, size=(len(w), m))):
        gradient[:] = 0
        for v in draws:
            gradient += score(theta, w[t] + 1j * v, y[t]).real
        theta -= step_sizes[t] / m * gradient
    return theta.tolist()


def _cholesky_or_eigh(cov: Array) -> Array:
    try:
        return np.linalg.cholesky(cov)
    except np.linalg.LinAlgError:
        return eigh_factor(cov)


def _svd_factor(cov: Array) -> Array:
    left, values, _ = np.linalg.svd(cov)
    return np.asarray(left * np.sqrt(values))


def _factor_of_correlations(cov: Array) -> Array:
    """Its cutoff is the same in any units."""
    sd = np.sqrt(cov.diagonal())
    units = np.where(sd > 0, sd, 1)
    return np.asarray(sd[:, None] * cut_off(cov / np.outer(units, units), relative=1e-10))


def _single_precision_factor(cov: Array) -> Array:
    """SciPy's eigh computes in single precision, where NumPy's only rounds its result."""
    values, vectors = eigh(cov.astype(np.float32))
    return np.asarray(vectors * np.sqrt(values.clip(min=0)))


def _python_normals(rng: np.random.Generator, shape: tuple[int, int]) -> Array:
    return np.array([[random.gauss(0, 1) for _ in range(shape[1])] for _ in range(shape[0])])


def _one_call_per_draw(score: ScoreFunction, theta: Array, w: Array, v: Array, y: Any) -> Array:
    return np.asarray(sum(score(theta, w + 1j * draw, y).real for draw in v) / len(v))


def _both_signs(score: ScoreFunction, theta: Array, w: Array, v: Array, y: Any) -> Array:
    return np.asarray((score(theta, w + 1j * v, y) + score(theta, w - 1j * v, y)).mean(axis=0).real / 2)


def _logging(score: ScoreFunction, theta: Array, w: Array, v: Array, y: Any) -> Array:
    score(theta, w, y)
    gradient = real_mean(score, theta, w, v, y)
    score(theta, w + 2j * v[0], y)
    score(theta - gradient, w + 1j * v, y)
    return gradient


def _single(score: ScoreFunction, theta: Array, w: Array, v: Array, y: Any) -> Array:
    values = score(theta.astype(np.float32), (w + 1j * v).astype(np.complex64), np.float32(y))
    return np.asarray(values.astype(np.complex64).real.mean(axis=0))


_SINGLE_PRECISION = Parts(
    factor=lambda cov: eigh_factor(cov.astype(np.float32)),
    normals=each_step(lambda rng, shape: rng.standard_normal(shape, np.float32)),
    gradient=_single,
    update=lambda theta, eta, g: theta.astype(np.float32) - np.float32(eta) * g,
)

SOUND_LOOPS = catalogue(
    {
        "eigh": Parts(),
        "cholesky_with_fallback": Parts(factor=_cholesky_or_eigh),
        "cholesky_with_jitter": Parts(factor=jittered_cholesky),
        "cholesky_with_large_jitter": Parts(factor=partial(jittered_cholesky, jitter=1e-8)),
        "svd": Parts(factor=_svd_factor),
        "sqrtm": Parts(factor=lambda cov: sqrtm(cov + 1e-12 * np.eye(len(cov))).real),
        "multivariate_normal_in_place": _by_hand,
        "minus_iv": Parts(gradient=lambda score, theta, w, v, y: real_mean(score, theta, w, -v, y)),
        "both_signs": Parts(gradient=_both_signs),
        "one_call_per_draw": Parts(gradient=_one_call_per_draw),
        "logging_calls": Parts(gradient=_logging),
        "draws_up_front": Parts(normals=up_front),
        "draws_in_another_order": Parts(normals=lambda rng, steps, m, d: rng.standard_normal((d, m, steps)).T[::-1]),
        "unused_draws": Parts(normals=lambda rng, steps, m, d: up_front(rng, steps, m + 1, d)[:, 1:]),
        "box_muller": Parts(normals=box_muller),
        "inverse_cdf": Parts(normals=lambda rng, *shape: ndtri(rng.uniform(1e-300, 1, shape))),
        "spawned_stream": Parts(normals=lambda rng, *shape: up_front(rng.spawn(1)[0], *shape)),
        "random_state": Parts(normals=lambda rng, *shape: np.random.RandomState(rng.integers(2**31)).randn(*shape)),
        "global_random_state": Parts(normals=lambda rng, *shape: np.random.randn(*shape)),  # noqa: NPY002
        "python_random": Parts(normals=each_step(_python_normals)),
        "single_precision_draws": Parts(normals=lambda rng, *shape: rng.standard_normal(shape, np.float32)),
        "single_precision_factor": Parts(factor=_single_precision_factor),
        "single_precision": _SINGLE_PRECISION,
        "textbook_engine": engine("textbook"),
        "numpy_engine": engine("numpy"),
        # Twins of the loops that are faulty at unusual inputs only.
        "cutoff_at_rounding": Parts(factor=lambda cov: cut_off(cov, relative=len(cov) * DOUBLE)),
        "absolute_cutoff": Parts(factor=partial(cut_off, absolute=1e-10)),
        "axes_up_to_the_rank": Parts(factor=lambda cov: largest_axes(cov, np.linalg.matrix_rank(cov, hermitian=True))),
        "clipped_at_10_sd": Parts(normals=lambda rng, *shape: up_front(rng, *shape).clip(-10, 10)),
        "a_stream_for_each_block": Parts(normals=in_blocks(1024, reseeded=False)),
        "blocks_of_256_draws": Parts(gradient=mean_of_blocks(256, weighted=True)),
    },
    {
        "cutoff_on_correlations_at_tiny_noise": (Parts(factor=_factor_of_correlations), TINY_NOISE),
        "jitter_at_ordinary_noise": (Parts(factor=jittered_cholesky), GaussianNoise(sd=[5000, 0.3, 0])),
    },
    {
        "boxed_least_squares": (Parts(), BUILT_IN["least_squares"]),
        "boxed_a_stream_for_each_block": (Parts(normals=in_blocks(1024, reseeded=False)), BUILT_IN["least_squares"]),
        "boxed_poisson": (Parts(normals=box_muller), BUILT_IN["poisson"]),
        "boxed_single_precision": (_SINGLE_PRECISION, BUILT_IN["least_squares"]),
    },
)
