"""Replicates whose spread differs between rows: whether that matters, and the V that each row's own then give.

A Gaussian error leaves a contrast of a row's replicates independent of their mean. Scaled to the mean's variance, it
is therefore an exact V, whatever that variance depends on. One Ω for all rows gives smaller standard errors, and is
kept unless the data show it to move an estimate.
"""

from dataclasses import replace

import numpy as np

from .._util.arrays import Array, ratio
from ..validity.bias import TOLERABLE
from .correction import PERTURBATION, Solution
from .equation.rules import Fixed
from .errors import MATTERS, TO_LOG_SCALE, FitError
from .inputs import DataSet
from .noise_studies.study import NoiseUncertainty, are_related


def with_own_replicates(data: DataSet, pooled: Solution) -> DataSet | None:
    """The data with each row's own V, or None if the ``pooled`` fit serves. Raises ``FitError`` if neither does."""
    study = data.uncertainty
    if study is None or (replicates := study.usage.replicates) is None:
        return None
    level, counts = replicates - study.usage.occasions, np.isfinite(replicates[..., 0]).sum(axis=1)
    means, can_serve = np.nanmean(level, axis=1), study.usage.relative_sd.max() < 1
    if (move := _move_by_spread(study, means, pooled)) <= (TOLERABLE if can_serve else MATTERS):
        return None
    differs = f"The replicates' spread differs between rows, which moves an estimate by {move:.2g} standard errors."
    if not can_serve:
        raise FitError(
            f"{differs} To allow for that, every row needs two or more, and the column must be their mean. "
            f"{TO_LOG_SCALE}"
        )
    if _move_by_skewness(study, replicates, counts, pooled) > MATTERS:
        raise FitError(f"{differs} Their errors are skewed too, which leaves a bias that matters. {TO_LOG_SCALE}")

    # The contrasts are each replicate less the mean. The row's first stands in for any that are missing.
    deviations, occasions = level - means[:, None], level.shape[1]
    first = deviations[np.arange(len(level)), np.isfinite(level[..., 0]).argmax(axis=1), None]
    contrasts = np.where(np.isnan(level), first, deviations) / np.sqrt((counts - 1) * occasions)[:, None, None]
    noise = study.placement.with_factor(study.placement.factor @ contrasts.mT)
    rule = Fixed(np.sqrt(occasions) * np.eye(occasions), np.full(occasions, 1 / occasions))
    in_words = f"{data.noise_in_words}; but their spread differs between rows, so each row's own give its V"
    return replace(data, rows=replace(data.rows, noise=noise), rule=rule, uncertainty=None, noise_in_words=in_words)


def _move_by_spread(study: NoiseUncertainty, means: Array, pooled: Solution) -> float:
    """The standard errors by which the rows' own variances would move an estimate, unless they differ by chance.

    The move is the covariance, over the rows with replicates, of a row's variance with the estimates' derivative in
    that variance. Under one Gaussian Ω the variance is independent of the row's mean, and so of a derivative taken
    there. That is tested on its tanh, which has no tails.
    """
    usage, equation, at = study.usage, pooled.root.equation, pooled.root.linearisation
    shown = usage.model.counts > 0
    rows = replace(equation.rows, z=equation.rows.z + study.placement.mix(means - usage.values))[shown]
    shares = np.broadcast_to(usage.relative_sd**2, (len(means), 1))
    scores, moves = replace(equation, rows=rows).scores(at.preconditioner, at.theta), np.zeros(len(at.theta))
    for variance in np.flatnonzero(np.equal(*np.tril_indices(study.placement.rank))):
        excess = study.influence[shown, variance] * usage.model.dof / usage.model.counts[shown]
        more = study.perturbed(rows, PERTURBATION * np.eye(len(study.influence.T))[variance])
        slopes = (replace(equation, rows=more).scores(at.preconditioner, at.theta) - scores) / PERTURBATION
        effects = replace(at, rows=slopes * shares.mean() / shares[shown]).effects
        if are_related(np.tanh(excess)[:, None], np.hstack([effects, means[shown]])):
            moves += excess @ (effects - effects.mean(axis=0))
    return pooled.estimates.length_of(moves)


def _move_by_skewness(study: NoiseUncertainty, replicates: Array, counts: Array, pooled: Solution) -> float:
    """The standard errors by which skewed errors would move an estimate under the rows' own V.

    If one of m errors has the third cumulant κ, U + iV has the third moment −2κ/m². That adds −κ/3m² times its third
    derivative to the score, which is a central difference over the cube root of that factor.
    """
    rows, moves = pooled.root.equation.rows, []
    for axis, table in zip(np.eye(study.placement.rank), np.moveaxis(replicates, -1, 0), strict=True):
        step = study.placement.mix(np.outer(np.cbrt(_third_cumulants(table, counts) / 3 / counts**2), axis))
        for multiple, weight in ((2, 0.5), (1, -1), (-1, 1), (-2, -0.5)):
            moves.append(weight * pooled.root.step_on(replace(rows, z=rows.z + multiple * step)))
    return pooled.estimates.length_of(np.sum(moves, axis=0))


def _third_cumulants(table: Array, counts: Array) -> Array:
    """That of each row's errors, from its replicates (n, occasions). Zero where they show no skewness.

    Three replicates estimate it without bias. Two cannot, so errors are then taken to be in proportion to the level z,
    if no measurement is negative. If their logarithms have the variance s² and the third cumulant c, theirs is about
    (c + 3s⁴) z³, and c is m times the covariance of the mean of m logarithms with their variance. A spread that grows
    faster than z raises that covariance too, so c is held to a lognormal error's 0.
    """
    if counts.min() > 2:
        centred = table - np.nanmean(table, axis=0)
        deviations = centred - np.nanmean(centred, axis=1, keepdims=True)
        cumulants = np.nansum(deviations**3, axis=1) * counts / ((counts - 1) * (counts - 2))
        skewness = ratio(cumulants, np.nanstd(centred, axis=1) ** 3)
        return cumulants * _is_positive(skewness * np.sign(skewness.sum()))
    least = np.nanmin(table, axis=1)
    if least.min() < 0 or not least.any():
        return np.zeros(len(table))
    logs = np.log(table[least > 0])
    means, variances = np.nanmean(logs, axis=1), np.nanvar(logs, axis=1, ddof=1)
    lognormal = 3 * variances.mean() ** 2
    relative = counts[least > 0] * (means - means.mean()) * (variances - variances.mean()) + lognormal
    return min(relative.mean(), lognormal) * np.nanmean(table, axis=1) ** 3 * _is_positive(relative)


def _is_positive(values: Array) -> bool:
    """Whether their mean is, by two standard errors."""
    return bool(values.sum() > 2 * np.linalg.norm(values))
