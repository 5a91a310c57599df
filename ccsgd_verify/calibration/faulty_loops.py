"""CCSGD loops with one mistake each, of a kind that someone could make. Every one must fail."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import sqrtm

from .._util.arrays import Array
from ..method.adapter import ScoreFunction
from ..subjects.builtin import BUILT_IN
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


def _reduced(reduce: Callable[[Array], Array]) -> Parts:
    """``reduce`` turns the m complex answers into the gradient."""
    return Parts(gradient=lambda score, theta, w, v, y: reduce(score(theta, w + 1j * v, y)))


def _stepping(direction: Callable[[Array, Array], Array]) -> Parts:
    return Parts(update=lambda theta, eta, g: theta - eta * direction(theta, g))


def _rows(chosen: Callable[[Array], Array]) -> Parts:
    def data(w: Array, y: Array, step_sizes: Array) -> tuple[Array, Array, Array]:
        rows = chosen(np.arange(len(w)))
        return w[rows], y[rows], step_sizes

    return Parts(data=data)


def _reworked(rework: Callable[[Array], Array], *, linear: bool = True) -> Parts:
    """``rework`` changes all the normals (T, m, d). Those of Box-Muller cannot be replayed."""
    return Parts(normals=lambda rng, *shape: rework((up_front if linear else box_muller)(rng, *shape)))


def _antithetic(normals: Array) -> Array:
    return np.stack([normals, -normals], axis=2).reshape(len(normals), -1, normals.shape[2])[:, : normals.shape[1]]


def _autocorrelated(normals: Array) -> Array:
    normals[1:] = (normals[1:] + 0.05 * normals[:-1]) / np.hypot(1, 0.05)
    return normals


def _diagonal_when_singular(cov: Array) -> Array:
    return eigh_factor(cov if np.linalg.matrix_rank(cov) == len(cov) else np.diag(np.diag(cov)))


def _general_eigenvectors(cov: Array) -> Array:
    """Those of a repeated eigenvalue need not be orthogonal, as the symmetric routine's are."""
    values, vectors = np.linalg.eig(cov)
    return np.asarray(vectors.real * np.sqrt(values.real.clip(min=0)))


def _real_noise(score: ScoreFunction, theta: Array, w: Array, v: Array, y: Any) -> Array:
    return np.asarray(score(theta, w + v, y).mean(axis=0))


_LOOPS = {
    # The law of V.
    "no_v": Parts(factor=np.zeros_like),
    "omega_0.98": Parts(factor=lambda cov: eigh_factor(0.98 * cov)),
    "omega_0.98_box_muller": Parts(factor=lambda cov: eigh_factor(0.98 * cov), normals=box_muller),
    "omega_short_by_1e-9": Parts(factor=lambda cov: eigh_factor((1 - 1e-9) * cov)),
    "omega_halved": Parts(factor=lambda cov: eigh_factor(cov / 2)),
    "omega_as_factor": Parts(factor=lambda cov: cov),
    "transposed_factor": Parts(factor=lambda cov: jittered_cholesky(cov).T),
    "transposed_factor_box_muller": Parts(factor=lambda cov: jittered_cholesky(cov).T, normals=box_muller),
    "diagonal_only": Parts(factor=lambda cov: np.diag(np.sqrt(np.diag(cov)))),
    "elementwise_root": Parts(factor=lambda cov: np.sqrt(np.abs(cov))),
    "omega_ignored": Parts(factor=lambda cov: np.eye(len(cov))),
    "cholesky_without_fallback": Parts(factor=np.linalg.cholesky),
    "diagonal_when_singular": Parts(factor=_diagonal_when_singular),
    "small_eigenvalues_dropped": Parts(factor=partial(cut_off, relative=1e-3)),
    "jitter_1e-4": Parts(factor=lambda cov: jittered_cholesky(cov, 1e-4)),
    "uniform_v": Parts(normals=lambda rng, *shape: rng.uniform(-(3**0.5), 3**0.5, shape)),
    "student_v": Parts(normals=lambda rng, *shape: rng.standard_t(10, shape) * 0.8**0.5),
    "sign_v": _reworked(np.sign),
    "truncated_v": _reworked(lambda normals: normals.clip(-2.5, 2.5)),
    "v_shrunk_by_m": _reworked(lambda normals: normals / normals.shape[1] ** 0.5),
    # The law of V, at unusual inputs only.
    "relative_cutoff_1e-10": Parts(factor=partial(cut_off, relative=1e-10)),
    "relative_jitter_1e-10": Parts(factor=lambda cov: jittered_cholesky(cov, 1e-12 + 1e-10 * np.trace(cov))),
    "sqrtm_without_jitter": Parts(factor=lambda cov: sqrtm(cov).real),
    "eig_for_eigh": Parts(factor=_general_eigenvectors),
    "largest_128_axes": Parts(factor=partial(largest_axes, count=128)),
    "clipped_at_5_sd": _reworked(lambda normals: normals.clip(-5, 5)),
    "clipped_at_3.7_sd_box_muller": _reworked(lambda normals: normals.clip(-3.7, 3.7), linear=False),
    # The independence of V.
    "v_reused_across_steps": _reworked(lambda normals: normals[[0] * len(normals)]),
    "v_reused_across_draws": _reworked(lambda normals: normals[:, [0] * normals.shape[1]]),
    "v_recycled_after_1000_steps": _reworked(lambda normals: normals[np.arange(len(normals)) % 1000]),
    "antithetic_draws": _reworked(_antithetic),
    "antithetic_draws_box_muller": _reworked(_antithetic, linear=False),
    "autocorrelated_v_box_muller": _reworked(_autocorrelated, linear=False),
    "m_ignored": _reworked(lambda normals: normals[:, :1]),
    "m_capped_at_4096": _reworked(lambda normals: normals[:, :4096]),
    "reseeded_each_16384_steps": Parts(normals=in_blocks(16_384, reseeded=True)),
    "reseeded_each_run": Parts(normals=lambda rng, *shape: up_front(np.random.default_rng(0), *shape)),
    "reseeded_each_step": Parts(normals=each_step(lambda rng, shape: np.random.default_rng(0).normal(size=shape))),
    # What the score is given.
    "noise_in_real_part": Parts(gradient=_real_noise),
    "noise_in_both_parts": Parts(gradient=lambda score, theta, w, v, y: real_mean(score, theta, w + v, v, y)),
    "perturbed_response": Parts(gradient=lambda score, t, w, v, y: real_mean(score, t, w, v, y + 1j * v[:, 0])),
    "shifted_response": Parts(data=lambda w, y, step_sizes: (w, np.roll(y, 1), step_sizes)),
    "stale_theta": Parts(query=lambda path: path[-2:][0]),
    "first_row_skipped": _rows(lambda rows: rows[1:]),
    "last_row_skipped": _rows(lambda rows: rows[:-1]),
    "repeated_rows": _rows(lambda rows: rows // 2),
    "reversed_rows": _rows(lambda rows: rows[::-1]),
    "rows_recycled_after_1000_steps": _rows(lambda rows: rows % 1000),
    # The update.
    "modulus_for_real_part": _reduced(lambda g: np.abs(g).mean(axis=0)),
    "imaginary_part_kept": _reduced(lambda g: g.mean(axis=0)),
    "sum_for_mean": _reduced(lambda g: g.real.sum(axis=0)),
    "median_for_mean": _reduced(lambda g: np.median(g.real, axis=0)),
    "blocks_of_256_draws_unweighted": Parts(gradient=mean_of_blocks(256, weighted=False)),
    "last_draw_only": _reduced(lambda g: g.real[-1]),
    "shifted_step_sizes": Parts(data=lambda w, y, step_sizes: (w, y, np.r_[step_sizes[1:], step_sizes[-1]])),
    "first_step_size_throughout": Parts(data=lambda w, y, step_sizes: (w, y, np.full(len(w), step_sizes[0]))),
    "ascent": _stepping(lambda theta, g: -g),
    "normalised_steps": _stepping(lambda theta, g: g / np.linalg.norm(g)),
    "clipped_steps": _stepping(lambda theta, g: g / max(1.0, float(np.linalg.norm(g)))),
    "clipped_at_1e8": _stepping(lambda theta, g: g.clip(-1e8, 1e8)),
    "weight_decay": _stepping(lambda theta, g: g + 1e-6 * theta),
    "projection": Parts(update=lambda theta, eta, g: (theta - eta * g).clip(-1e4, 1e4)),
    # The result.
    "previous_iterate_returned": Parts(result=lambda path: path[-2]),
    "average_returned": Parts(result=lambda path: np.mean(path[1:], axis=0)),
    "path_returned": Parts(result=np.array),
}

_WITH_OWN_NOISE = {
    "absolute_cutoff_at_tiny_noise": (Parts(factor=partial(cut_off, absolute=1e-10)), TINY_NOISE),
    "jitter_at_tiny_noise": (Parts(factor=jittered_cholesky), TINY_NOISE),
}

_AS_BLACK_BOXES = {
    **{
        name: _LOOPS[name]
        for name in (
            "no_v",
            "omega_halved",
            "v_reused_across_steps",
            "v_recycled_after_1000_steps",
            "antithetic_draws",
            "sum_for_mean",
            "stale_theta",
        )
    },
    "m_capped_at_16": _reworked(lambda normals: normals[:, :16]),
    "rows_recycled_after_2048_steps": _rows(lambda rows: rows % 2048),
}

FAULTY_LOOPS = catalogue(
    _LOOPS,
    _WITH_OWN_NOISE,
    {f"boxed_{name}": (loop, BUILT_IN["least_squares"]) for name, loop in _AS_BLACK_BOXES.items()},
)
