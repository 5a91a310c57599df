"""Tests of draws at so small a level that a rejection needs no confirmation.

Each statistic has a known law under sound draws, however few they are. That lets a search try hundreds of inputs,
with a few draws at each, and spend none of the run's error budget to speak of.
"""

import numpy as np
from scipy.special import bdtr, bdtrc, gammainccinv, gammaincinv, ndtr, pdtrc

from ...._util.arrays import Array
from ..calling import NEVER, SEEDS
from ..equal_rows import first_equal
from ..mistakes import REUSED, WRONG_COVARIANCE, WRONG_TAILS
from .covariance import DueCovariance

TAIL_EDGES = np.arange(20, 61) / 10  # in standard deviations


def require_fresh(v: Array, steps: Array, *, up_to_sign: bool, tolerated: float = 0) -> None:
    """No more of the draws (n, d) may repeat an earlier one than chance explains, and ``tolerated`` besides.

    ``steps`` has the index of each draw's step.
    """
    origins = first_equal(np.abs(v) if up_to_sign else v)
    repeats = np.flatnonzero(origins != np.arange(len(v)))
    excess, by_chance = len(repeats) - int(tolerated), len(v) ** 2 / 2 / SEEDS
    if excess > 0 and pdtrc(excess - 1, by_chance) < NEVER:
        repeat, origin = repeats[0], origins[repeats[0]]
        where = f"step {steps[repeat] + 1:,} has the V of step {steps[origin] + 1:,}"
        if steps[repeat] == steps[origin]:
            where = f"step {steps[repeat] + 1:,} takes one draw more than once"
        if (v[repeat] != v[origin]).any():
            where += ", up to sign: the draws may be antithetic"
        raise REUSED.failure(f"V is reused: {where}. Of {len(v):,} draws, {len(repeats):,} repeat earlier ones.")


def require_covariance(products: Array, count: int, due: DueCovariance) -> None:
    """``products`` is the sum of VV' over ``count`` normal draws, which must fit what is due in every direction."""
    cov = products / count / np.outer(due.units, due.units)
    level = NEVER / (4 * len(cov) + 4)  # both sides of each column, each axis, their total and the extremes
    if message := _wrong_variance(cov, count, due, level) or _wrong_when_whitened(cov, count, due, level):
        raise (due.mistake(cov, count) or WRONG_COVARIANCE).failure(message)


def _wrong_variance(cov: Array, count: int, due: DueCovariance, level: float) -> str | None:
    """Along a column or an axis, the mean square is the variance times χ² over its degrees of freedom."""
    seen = np.array([cov.diagonal(), np.vecdot(due.axes.T, due.axes.T @ cov)])
    wanted = np.array([due.omega.diagonal(), due.variances])
    for is_axis, j in np.argwhere(_outside(seen, wanted, 2 * due.allowed, count, level)):
        seen_sd, wanted_sd = np.sqrt(np.abs([seen[is_axis, j], wanted[is_axis, j]])) * (1 if is_axis else due.units[j])
        what = f"V along axis {len(cov) - j} of Ω, from the largest," if is_axis else f"V[{j}]"
        return f"The standard deviation of {what} is {seen_sd:.3g}, where Ω says {wanted_sd:.3g}."
    return None


def _wrong_when_whitened(cov: Array, count: int, due: DueCovariance, level: float) -> str | None:
    """The total of the whitened variances is χ² too, and Gordon's inequality bounds the least and the largest.

    For n draws of r standard normals, the singular values lie within √r + t of √n, except with probability
    exp(−t²/2) on each side. That covers the directions which are neither a column nor an axis.
    """
    variances = np.linalg.eigvalsh(due.whitener.T @ cov @ due.whitener)
    if not (rank := len(variances)):
        return None
    margin = 2 * due.allowed / due.variances[-rank]
    if _outside(variances.mean(), 1, margin, count * rank, level):
        return f"The variance of V is {variances.mean():.3g} times what Ω says."
    reach = (rank**0.5 + (-2 * np.log(level)) ** 0.5) / count**0.5
    for variance in variances[[0, -1]].clip(min=0):
        if not (1 - reach) * (1 - margin) <= variance**0.5 <= (1 + reach) * (1 + margin):
            return f"In one direction V has {variance:.2g} times the variance that Ω says."
    return None


def _outside(seen: Array, wanted: Array | float, margin: float, degrees: int, level: float) -> Array:
    """Where a mean of so many squares is not χ² about a variance within ``margin`` of that wanted."""
    half = degrees / 2
    low, high = gammaincinv(half, level) / half, gammainccinv(half, level) / half
    return (seen < low * (wanted - margin)) | (seen > high * (wanted + margin))


def tail_counts(x: Array) -> Array:
    """How many of the values lie beyond each of ``TAIL_EDGES``, on either side."""
    between_edges, _ = np.histogram(np.abs(x), np.append(TAIL_EDGES, np.inf))
    return between_edges[::-1].cumsum()[::-1]


def require_normal_tails(counts: Array, total: int) -> float:
    """``counts`` are the ``tail_counts`` of ``total`` standard normals.

    Returns the deepest edge beyond which so many values are expected that finding none would reject.
    """
    chances, level = 2 * ndtr(-TAIL_EDGES), NEVER / (2 * len(TAIL_EDGES))
    p_values = np.minimum(bdtr(counts, total, chances), bdtrc(counts - 1, total, chances))
    if p_values[worst := p_values.argmin()] < level:
        raise WRONG_TAILS.failure(
            f"The tails of V depart from a normal law: {counts[worst]:,} of {total:,} coordinates lie beyond "
            f"{TAIL_EDGES[worst]:g} sd, where {total * chances[worst]:,.0f} are expected."
        )
    return float(TAIL_EDGES[bdtr(0, total, chances) < level].max())
