"""The methods of a simulation study. Each takes one data set to its estimates, with 95% intervals if it has any."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from math import isqrt
from typing import Any

import numpy as np
from scipy.special import ndtri

from .._util.arrays import Array, ratio, take
from .._util.precision import NEGLIGIBLE
from .._util.text import counted
from ..baselines import reference
from ..fitting.errors import FitError
from ..fitting.fit import fit
from ..fitting.inference.estimates import Inference
from ..fitting.inputs import from_matrix
from ..fitting.roots.naive import FAR, NaiveFit, fit_own
from ..method.noise.base import Noise
from ..method.noise.gaussian import GaussianNoise
from ..method.schedules import PowerSchedule
from ..pilot.pilot import Pilot
from ..sgd import ccsgd
from .noisy_copies import COPIES

Estimator = Callable[[Array, Array | None, Noise, np.random.Generator], Any]

# CCSGD's step for each row, where a row's Jacobian has the trace 1. In trials on least squares, Poisson and Weibull
# regressions, longer steps diverged more often, and shorter ones kept more of the naive start's bias.
SCHEDULE = PowerSchedule(1, offset=30, power=0.6)


class WrongAnswerError(ValueError):
    """An estimator returned something that is no estimate of θ. That is a mistake in it, and no refusal."""


@dataclass(frozen=True)
class Replicate:
    """One data set: its clean rows ``z``, their noisy copies ``w``, and the ``noise`` that methods are told of."""

    pilot: Pilot
    z: Array
    w: Array
    y: Array | None
    noise: Noise


# Gives (4, p): the estimates, their standard errors, and their lower and upper limits.
SampleMethod = Callable[[Replicate, np.random.Generator], Array]


def as_if_clean(pilot: Pilot, z: Array, y: Array | None, groups: Array | None = None) -> NaiveFit:
    """What ``fit`` makes of rows that have no error."""
    no_noise = GaussianNoise(sd=np.zeros(pilot.problem.dim))
    data = from_matrix(z, y, no_noise, {"offset": None, "groups": groups, "weights": None})
    data.columns.require_independent()
    return fit_own(pilot.score, data, pilot.problem.theta0)


def own(estimator: Estimator, data: Replicate, rng: np.random.Generator) -> Array:
    """A user's estimator, whose intervals are normal ones. It gets copies, so that no other method sees its changes."""
    answer, p = estimator(data.w.copy(), copy(data.y), data.noise, rng), data.pilot.problem.n_params
    is_pair = isinstance(answer, tuple) and len(answer) == 2 and np.size(answer[0]) == p
    try:
        parts = answer if is_pair else (answer, [np.nan] * p)
        theta, se = (np.reshape(part, p).astype(float, casting="same_kind") for part in parts)
    except (TypeError, ValueError):
        raise WrongAnswerError(
            f"must return {counted(p, 'real estimate')}, or a tuple (estimates, standard errors)"
        ) from None
    half_width = ndtri(0.975) * np.where(se >= 0, se, np.nan)
    return np.array([theta, se, theta - half_width, theta + half_width])


def _simex(data: Replicate, rng: np.random.Generator) -> Array:
    """Each level of added error is one equation on all the copies of the rows, as in ``compare``."""
    copies = np.repeat(np.arange(len(data.w)), COPIES)
    runs = reference.simex(data.w[copies], data.noise.rows(copies).draw_u(rng, (len(copies),)))
    y = take(data.y, copies)
    return _weighted_sum([(weight, as_if_clean(data.pilot, run.w, y, copies)) for weight, run in runs])


def _regression_calibration(data: Replicate, rng: np.random.Generator) -> Array:
    """E[Z | W] is taken as W − ΩΣ⁻¹(W − μ), where μ and Σ are the mean and the covariance of these rows.

    ``compare`` calibrates on the sample itself, which a limit may do. Here that would hide much of the variance.

    The sandwich allows for their error. Through them, row j moves the mean score along each column l of Ω's root by
    l'Σ⁻¹(w_j − μ) / n times the fitted value at w_j, in a regression of the score's slopes along l on the rows.
    """
    if data.noise.per_row:
        raise FitError("Regression calibration needs one noise for all rows.")
    n, factor, sd = len(data.w), data.noise.factor, data.w.std(axis=0) * (np.ptp(data.w, axis=0) > 0)
    standardised = ratio(data.w - data.w.mean(axis=0), sd)
    inverse = np.linalg.pinv(standardised, rtol=NEGLIGIBLE)  # a dummy for every level leaves Σ singular
    errors = (n - 1) * ratio(inverse.T, sd) @ factor  # each row's expected error, in the noise's unit coordinates
    if np.linalg.eigvalsh(errors.T @ errors).max(initial=0) >= n - 1:
        raise FitError("The noise is larger than the variance of the rows.")
    update = reference.regression_calibration(data.w, lambda w: w - errors @ factor.T)
    found = as_if_clean(data.pilot, update.w, data.y)
    at, step = found.linearisation, found.precision ** (1 / 3)
    pulls = np.zeros_like(at.rows)
    for column, error in zip(factor.T, errors.T, strict=True):
        difference = replace(update, terms=[(sign / (2 * step), sign * step * column) for sign in (1, -1)])
        slopes = difference.of(data.pilot.score, at.root, data.y) @ at.preconditioner.left
        pulls += error[:, None] * (slopes.mean(axis=0) + standardised @ (inverse @ slopes))
    return _weighted_sum([(1, found)], replace(at, rows=pulls - pulls.mean(axis=0)).effects)


def _weighted_sum(fits: list[tuple[float, NaiveFit]], other_effects: Array | float = 0.0) -> Array:
    """The sum of the roots of some equations on the same rows, with the sandwich and the intervals of ``fit``."""
    theta = np.sum([weight * found.linearisation.root for weight, found in fits], axis=0)
    effects: Any = sum(
        (weight * found.leverage.contributions(found.linearisation.effects) for weight, found in fits), other_effects
    )
    inference = Inference(theta, effects.T @ effects, fits[0][1].leverage.dof)
    return np.vstack([theta, inference.bse, inference.limits(0.05).T])


def _fit(data: Replicate, rng: np.random.Generator) -> Array:
    problem = data.pilot.problem
    found = fit(problem.score, data.w, data.y, noise=data.noise, theta0=problem.theta0, rng=rng)
    return np.vstack([found.params, found.bse, found.conf_int().T])


def _ccsgd(data: Replicate, rng: np.random.Generator) -> Array:
    """The average of one pass, which starts at the naive estimate and is preconditioned by the Jacobian there.

    Time runs in units of the typical trace of a row's Jacobian. So the steps suit any units and any number of
    parameters, and nothing is tuned to the truth. The pass has its own intervals, and no standard errors. ``ccsgd``
    does not check the bias of a score in this form, which is the study's to measure.
    """
    naive, n = as_if_clean(data.pilot, data.w, data.y), len(data.w)
    at, traces = naive.linearisation, naive.leverage.traces
    newton = at.preconditioner.left @ (at.basis @ at.inverse).T
    batch_size = max(1, isqrt(n) // 10)  # so there are some 10√n steps
    pace = batch_size * traces.sum() / (n * traces @ traces)
    run = ccsgd(
        data.pilot.score.mapped(lambda values: values @ newton, len(newton)),
        at.root,
        data.w,
        data.y,
        noise=data.noise,
        step_size=lambda t: np.minimum(pace * SCHEDULE(pace * t), 1),  # no batch goes beyond Newton's step
        m=COPIES,
        batch_size=batch_size,
        rng=rng,
    )
    if at.length_of(at.preconditioner.coordinates @ (run.average - at.root)) > FAR * n**0.5:
        raise FitError("CCSGD diverged: it ended far beyond what any one row would estimate.")
    figures = np.vstack([run.average, np.full((3, len(newton)), np.nan)])
    with suppress(ValueError):  # too few steps for intervals
        figures[2:] = run.conf_int().T
    return figures


BY_NAME: dict[str, SampleMethod] = {
    "clean": lambda data, rng: _weighted_sum([(1, as_if_clean(data.pilot, data.z, data.y))]),
    "naive": lambda data, rng: _weighted_sum([(1, as_if_clean(data.pilot, data.w, data.y))]),
    "regression calibration": _regression_calibration,
    "SIMEX": _simex,
    "fit": _fit,
    "CCSGD": _ccsgd,
}
