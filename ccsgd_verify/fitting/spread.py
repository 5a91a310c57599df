"""Replicates whose spread differs between rows: whether that matters, and the V that each row's own then give.

A Gaussian error leaves a contrast of a row's replicates independent of their mean. Scaled to the mean's variance, it
is therefore an exact V, whatever that variance depends on. One Ω for all rows gives smaller standard errors, and is
kept unless the data show it to move an estimate.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import hadamard
from scipy.special import chdtr

from .._util.arrays import Array, ratio, root_mean_square
from .._util.text import vector
from ..validity.bias import TOLERABLE
from .correction import PERTURBATION, Solution
from .equation.rules import Fixed
from .errors import MATTERS, FitError
from .inputs import DataSet
from .noise_studies.study import NoiseUncertainty, are_related

TO_LOG_SCALE = (
    "Errors in proportion to the level belong on the log scale: give the logarithms of the replicates, and their mean "
    "as the column. A term such as np.exp(x) then returns to the original scale."
)


def with_own_replicates(data: DataSet, pooled: Solution) -> DataSet | None:
    """The data with each row's own V, or None if the ``pooled`` fit serves. Raises ``FitError`` if neither does."""
    study = data.uncertainty
    if study is None or (replicates := study.usage.replicates) is None:
        return None
    if (move := _move_by_spread(study, pooled)) <= TOLERABLE:
        return None
    differs = f"The replicates' spread differs between rows, which moves an estimate by {move:.2g} standard errors."
    if study.usage.relative_sd.max() == 1:
        if move <= MATTERS:
            return None
        raise FitError(
            f"{differs} To allow for that, every row needs two or more, and the column must be their mean. "
            f"{TO_LOG_SCALE}"
        )
    if _move_by_skewness(study, replicates, pooled) > MATTERS:
        raise FitError(f"{differs} Their errors are skewed too, which leaves a bias that matters. {TO_LOG_SCALE}")

    contrasts = _contrasts(replicates - study.usage.occasions)
    in_units = np.linalg.inv(study.usage.model.root) @ contrasts.mT
    rows = replace(data.rows, noise=study.unit.with_factor(study.unit.factor @ in_units))
    # Any signs make another contrast of the same length. With those of a Hadamard matrix, cross terms cancel.
    rank = contrasts.shape[1]
    signs = hadamard(2 ** (rank - 1).bit_length())[:, :rank]
    sd = root_mean_square(np.linalg.norm(contrasts, axis=1))
    in_words = f"Replicates whose spread differs, so each row's own give its V; typical sd {vector(sd)} in their mean"
    rule = Fixed(signs, np.full(len(signs), 1 / len(signs)))
    return replace(data, rows=rows, rule=rule, uncertainty=None, noise_in_words=in_words)


def _move_by_spread(study: NoiseUncertainty, pooled: Solution) -> float:
    """The standard errors by which the rows' own variances would move an estimate, if that is beyond chance.

    The move is the covariance, over the rows with replicates, of a row's variance with the estimates' derivative in
    that variance. Under one Gaussian Ω the two are independent. They are tested on the variance's quantile, which has
    no tails.
    """
    usage, at, rank = study.usage, pooled.root.linearisation, study.unit.rank
    shown = np.flatnonzero(usage.model.counts)
    counts, shares = usage.model.counts[shown, None], np.broadcast_to(usage.relative_sd**2, (len(at.rows), 1))
    squares = np.square(study.whitened[shown]).sum(axis=1)
    equation = replace(pooled.root.equation, rows=pooled.root.equation.rows[shown])
    scores = equation.scores(at.preconditioner, at.theta)
    moves = np.zeros(len(at.theta))
    for axis, variances in zip(np.eye(rank), squares.T[..., None], strict=True):
        noise = equation.rows.noise.with_factor(equation.rows.noise.factor * (1 + PERTURBATION * axis) ** 0.5)
        changes = replace(equation, rows=replace(equation.rows, noise=noise)).scores(at.preconditioner, at.theta)
        effects = replace(at, rows=(changes - scores) / PERTURBATION).effects * (shares.mean() / shares[shown])
        move = (variances / counts).T @ (effects - effects.mean(axis=0))
        moves += (move * are_related(chdtr(counts, variances), effects))[0]
    return pooled.estimates.length_of(moves)


def _move_by_skewness(study: NoiseUncertainty, replicates: Array, pooled: Solution) -> float:
    """The standard errors by which skewed errors would move an estimate under the rows' own V.

    If one of m errors has the third cumulant κ, U + iV has the third moment −2κ/m². That adds −κ/3m² times its third
    derivative to the score, which is a central difference over the cube root of that factor.
    """
    rows, moves = pooled.root.equation.rows, []
    for axis, table in zip(np.linalg.inv(study.usage.model.root).T, np.moveaxis(replicates, -1, 0), strict=True):
        step = study.unit.mix(
            np.outer(np.cbrt(_third_cumulants(table) / 3 / np.isfinite(table).sum(axis=1) ** 2), axis)
        )
        for multiple, weight in ((2, 0.5), (1, -1), (-1, 1), (-2, -0.5)):
            moves.append(weight * pooled.root.step_on(replace(rows, z=rows.z + multiple * step)))
    return pooled.estimates.length_of(np.sum(moves, axis=0))


def _third_cumulants(table: Array) -> Array:
    """That of each row's errors, from its replicates (n, occasions). Zero where they show no skewness.

    Three replicates estimate it without bias. Two cannot, so errors are then taken to be in proportion to the level,
    and either lognormal or Gaussian, whichever is nearer. If their logarithms have the variance s², those have a third
    cumulant of 0 or of about −3s⁴. It is m times the covariance of the mean of m logarithms with their variance.
    """
    counts = np.isfinite(table).sum(axis=1)
    if counts.min() > 2:
        deviations = table - np.nanmean(table, axis=0)
        deviations = np.nan_to_num(deviations - np.nanmean(deviations, axis=1, keepdims=True))
        cubes = np.sum(deviations**3, axis=1)
        skewness = ratio(cubes, np.linalg.norm(deviations, axis=1) ** 3)[:, None]
        is_skewed = are_related(np.vstack([skewness, -skewness]), np.repeat([[1.0], [0.0]], len(table), axis=0))
        return is_skewed[0] * cubes * counts / ((counts - 1) * (counts - 2))
    positive = np.nanmin(table, axis=1) > 0
    logs = np.log(table[positive])
    means, variances = np.nanmean(logs, axis=1), np.nanvar(logs, axis=1, ddof=1)
    of_logs, if_gaussian = np.mean(counts[positive] * (means - means.mean()) * variances), -3 * variances.mean() ** 2
    return np.where(of_logs > if_gaussian / 2, -if_gaussian * np.nanmean(table, axis=1) ** 3, 0)


def _contrasts(replicates: Array) -> Array:
    """Helmert's (n, occasions − 1, k), scaled so that their squares sum to the estimated variance of a row's mean."""
    present = np.isfinite(replicates)
    seen, totals = present.cumsum(axis=1), np.nancumsum(replicates, axis=1)
    before, counts = seen[:, :-1], seen[:, -1:]
    gaps = np.nan_to_num(replicates[:, 1:] - ratio(totals[:, :-1], before))
    return gaps * np.sqrt(before / (before + 1) / (counts * (counts - 1)))
