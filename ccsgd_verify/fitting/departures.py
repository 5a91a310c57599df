"""Where a study of the noise shows that one Gaussian Ω does not serve all rows: whether that matters, and the remedy.

A Gaussian error leaves a contrast of a row's replicates independent of their mean. Scaled to the mean's variance, it
is therefore an exact V, whatever that variance depends on. One Ω for all rows gives smaller standard errors, and is
kept unless the data show it to move an estimate.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import orth
from scipy.spatial import KDTree
from scipy.special import ndtri

from .._util.arrays import Array, ratio, with_responses
from ..validity.bias import TOLERABLE
from .correction import PERTURBATION, Correction, Solution
from .equation.rules import Fixed
from .errors import MATTERS, TO_LOG_SCALE, FitError
from .inputs import DataSet
from .noise_studies.study import NoiseUncertainty, are_related
from .roots.path import scaled

# The chance at which a trend in the variance is allowed for. One that moves an estimate by a standard error is often
# short of proof, and allowing for one that is not there costs little.
SUGGESTIVE = 0.1
NOT_GAUSSIAN = 0.01  # the chance that Gaussian errors seem not to be: half the share of sound data that may be refused
NEIGHBOURS = 25  # the mean over so many leaves a fifth of what chance adds to a row's own error


def with_better_noise(correction: Correction, pooled: Solution) -> DataSet | None:
    """The data with a noise for each row, or None if the ``pooled`` fit serves. Raises ``FitError`` if neither does."""
    data = correction.data
    if (study := data.uncertainty) is None or (levels := study.usage.levels) is None:
        return None
    if study.usage.of_rows and (move := _move_by_selection(data, study, pooled)) > MATTERS:
        raise FitError(
            f"Which rows were measured again depends on their first reading. That selects on the error, and moves an "
            f"estimate by about {move:.2g} standard errors. Estimate the noise from rows that were chosen at random."
        )
    replicates = study.usage.replicates
    if (
        replicates is None
        and (move := _move_by_errors(study, levels, correction.naive.is_least_squares, pooled)) > MATTERS
    ):
        raise FitError(
            f"The validation study shows that U in W = a + bZ + U is not Gaussian and independent of the true values, "
            f"which may move an estimate by {move:.2g} standard errors. Look for Berkson error about a few doses, a "
            f"skewed error, or a b that differs between groups. Only the last affects least squares on linear terms."
        )
    move = _move_by_spread(study, levels, pooled) if study.usage.of_rows else 0
    differs = f"The errors' spread differs between rows, which moves an estimate by {move:.2g} standard errors."
    if replicates is None or study.usage.relative_sd.max() == 1:
        if move > MATTERS:
            raise FitError(
                f"{differs} To allow for that, every row needs two or more replicates, and the column must be their "
                f"mean. {TO_LOG_SCALE}"
            )
        return _with_trend(data, study, levels, pooled)
    if move <= TOLERABLE:
        return None
    counts = np.isfinite(replicates[..., 0]).sum(axis=1)
    if _move_by_skewness(study, replicates, counts, pooled) > MATTERS:
        raise FitError(f"{differs} They are skewed too, which leaves a bias that matters. {TO_LOG_SCALE}")

    # The contrasts are each replicate less the mean. The row's first stands in for any that are missing.
    deviations, occasions = replicates - study.usage.occasions - levels[:, None], replicates.shape[1]
    first = deviations[np.arange(len(levels)), np.isfinite(replicates[..., 0]).argmax(axis=1), None]
    contrasts = np.where(np.isnan(replicates), first, deviations) / np.sqrt((counts - 1) * occasions)[:, None, None]
    noise = study.placement.with_factor(study.placement.factor @ contrasts.mT)
    rule = Fixed(np.sqrt(occasions) * np.eye(occasions), np.full(occasions, 1 / occasions))
    in_words = f"{data.noise_in_words}; but their spread differs between rows, so each row's own give its V"
    return replace(data, rows=replace(data.rows, noise=noise), rule=rule, uncertainty=None, noise_in_words=in_words)


def _with_trend(data: DataSet, study: NoiseUncertainty, levels: Array, pooled: Solution) -> DataSet | None:
    """The data with variances that are linear in the level, if the study suggests that and it moves an estimate.

    A row's measurement stands for its level, which is right to first order in Ω. The standard errors allow for the
    uncertainty in the slopes.
    """
    model = study.usage.model
    excess, shown = study.influence[:, study.variances], model.counts > 0
    centred = np.nan_to_num(levels - levels[shown].mean(axis=0))
    if not are_related(excess[shown], centred[shown], SUGGESTIVE):
        return None
    on_trend = excess * centred * model.dof / (model.counts @ centred**2)
    study, slopes = replace(study, on_trend=on_trend.T), on_trend.sum(axis=0)
    if pooled.move_on(study.with_trend(pooled.root.equation.rows, slopes)) <= TOLERABLE:
        return None
    in_words = f"{data.noise_in_words}; its variance is taken to be linear in the level"
    return replace(data, rows=study.with_trend(data.rows, slopes), uncertainty=study, noise_in_words=in_words)


def _move_by_selection(data: DataSet, study: NoiseUncertainty, pooled: Solution) -> float:
    """The standard errors by which an estimate moves because rows were chosen for the study by their first reading.

    A choice by the response or by an error-free column does no harm, so only what those leave of the reading counts.
    For Gaussian values a person's influence on the study is a quadratic in that. Its total over the chosen rows, which
    would be zero by chance, is the bias of the study.
    """
    usage = study.usage
    people = slice(None) if data.copies.codes is None else np.unique(data.copies.first_rows)
    counts, readings = usage.model.counts[people].astype(float), usage.values[people]
    if usage.replicates is not None:  # those of the occasions on which everyone was measured
        readings = usage.replicates[people].reshape(len(counts), -1)
        readings = readings[:, np.isfinite(readings).all(axis=0)]
    if not (np.ptp(counts) and readings.size):
        return 0
    known = with_responses(data.columns.rows.z[:, ~data.has_error], data.rows.y)[people]
    known = known - known.mean(axis=0)
    axes = orth(ratio(known, known.std(axis=0)))

    def unexplained(values: Array) -> Array:
        return values - values.mean(axis=0) - axes @ (axes.T @ values)

    readings = unexplained(readings)
    terms = np.hstack([readings, unexplained(readings**2)])
    if not are_related(unexplained(counts)[:, None], terms):
        return 0
    slopes = np.linalg.lstsq(np.column_stack([counts, counts[:, None] * terms]), study.influence[people])[0][1:]
    change = PERTURBATION * (counts @ terms @ slopes)
    return pooled.move_on(study.perturbed(pooled.root.equation.rows, change)) / PERTURBATION


def _move_by_errors(study: NoiseUncertainty, true: Array, is_least_squares: bool, pooled: Solution) -> float:
    """The standard errors by which the corrected score misses the clean one, unless the errors seem classical.

    A classical U is unrelated to the true terms, such as x:g, which is all that least squares asks. If it is Gaussian
    too, it has no third or fourth cumulant, and leaves those of Z as they are.

    Each validated row then takes in turn the errors of its neighbours in those terms. That keeps how U depends on them,
    and averages out most of what chance adds. Other people have no responses, so the whole correction is in doubt.
    """
    shown, equation = study.usage.model.counts > 0, pooled.root.equation
    true, errors = true[shown], study.usage.model.residuals[shown, 0]
    gaps = np.hstack([_cumulant_terms(true + errors) - _cumulant_terms(true), _cumulant_terms(errors)])
    is_in_doubt, clean = not is_least_squares and _mean_if_shown(gaps, NOT_GAUSSIAN).any(), scaled(equation, 0).rows
    if not study.usage.of_rows:
        return pooled.move_on(clean) if is_in_doubt else 0
    rows, mix, step_on = equation.rows[shown], study.placement.rows(shown).mix, pooled.root.step_on
    z = rows.z - mix(errors)
    terms = ratio(z, z.std(axis=0))[:, rows.noise.largest_sd > 0]
    if not (is_in_doubt or are_related(errors, terms)):
        return 0
    _, neighbours = KDTree(terms).query(terms, min(NEIGHBOURS, len(z)))
    steps = [step_on(replace(rows, z=z + mix(errors[others]))) for others in neighbours.T]
    return pooled.estimates.length_of(np.mean(steps, axis=0) - step_on(replace(clean[shown], z=z)))


def _cumulant_terms(values: Array) -> Array:
    """Hermite polynomials (n, 2k), whose means are the third and the fourth cumulant of each column."""
    centred, variance = values - values.mean(axis=0), values.var(axis=0)
    return np.hstack([centred**3 - 3 * variance * centred, (centred**2 - 3 * variance) ** 2 - 6 * variance**2])


def _move_by_spread(study: NoiseUncertainty, levels: Array, pooled: Solution) -> float:
    """The standard errors by which the rows' own variances would move an estimate, unless they differ by chance.

    The move is the covariance, over the rows of the study, of a row's variance with the estimates' derivative in that
    variance. Under one Gaussian Ω the variance is independent of the row's level, and so of a derivative taken there.
    That is tested on its tanh, which has no tails.
    """
    usage, equation, at = study.usage, pooled.root.equation, pooled.root.linearisation
    shown = usage.model.counts > 0
    rows = replace(equation.rows, z=equation.rows.z + study.placement.mix(levels - usage.values))[shown]
    shares = np.broadcast_to(usage.relative_sd**2, (len(levels), 1))
    scores, moves = replace(equation, rows=rows).scores(at.preconditioner, at.theta), np.zeros(len(at.theta))
    for variance in study.variances:
        excess = study.influence[shown, variance] * usage.model.dof / usage.model.counts[shown]
        more = study.perturbed(rows, PERTURBATION * np.eye(len(study.influence.T))[variance])
        slopes = (replace(equation, rows=more).scores(at.preconditioner, at.theta) - scores) / PERTURBATION
        effects = replace(at, rows=slopes * shares.mean() / shares[shown]).effects
        if are_related(np.tanh(excess)[:, None], np.hstack([effects, levels[shown]])):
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
        return cumulants * bool(_mean_if_shown(ratio(cumulants, np.nanstd(centred, axis=1) ** 3)))
    least = np.nanmin(table, axis=1)
    if least.min() < 0 or not least.any():
        return np.zeros(len(table))
    logs = np.log(table[least > 0])
    means, variances = np.nanmean(logs, axis=1), np.nanvar(logs, axis=1, ddof=1)
    lognormal = 3 * variances.mean() ** 2
    relative = counts[least > 0] * (means - means.mean()) * (variances - variances.mean()) + lognormal
    return _mean_if_shown(relative).clip(0, lognormal) * np.nanmean(table, axis=1) ** 3


def _mean_if_shown(values: Array, chance: float = 0.05) -> Array:
    """The mean of each column, or zero unless it is so far from that as any would be only by that ``chance``."""
    deviates = -ndtri(chance / 2 / values[0].size)
    return values.mean(axis=0) * (np.abs(values.sum(axis=0)) > deviates * np.linalg.norm(values, axis=0))
