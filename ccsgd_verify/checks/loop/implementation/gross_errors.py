"""Tests of draws at so small a level that a rejection needs no confirmation.

Sound draws are normal, so each statistic has a known law, however few the draws are. That lets a search try
hundreds of inputs, with a few draws at each, and spend none of the run's error budget to speak of.
"""

import numpy as np
from scipy.special import bdtr, bdtrc, gammainccinv, gammaincinv, ndtr, pdtrc

from ...._util.arrays import Array
from ..calling import DRAW_AFRESH, NEVER, Inputs
from ..covariances import FACTOR, Target, name_covariance

UNCLIPPED = "Draw normals, and neither clip nor truncate them: the correction rests on every moment of V."
NAMING_DRAWS = 100  # with fewer, a sample covariance may resemble any guess
SEEDS = 2**30  # a loop may seed each draw from this many seeds, and so repeat a few by chance
DISTINCT_RANK = 3  # from here on not even single-precision draws are equal, or zero, by chance
TAIL_EDGES = np.arange(20, 61) / 10  # in standard deviations
_TAIL_LEVEL = NEVER / (2 * len(TAIL_EDGES))


def require_finite(v: Array, inputs: Inputs) -> None:
    if not np.isfinite(v).all():
        raise inputs.failure("V is not finite.", "Set eigenvalues that rounding made negative to 0.")


def require_sound_draws(v: Array, target: Target, inputs: Inputs) -> None:
    """The draws (n, d) of one run must be fresh, and have the target's covariance."""
    # Repeats distort the covariance too, and are the plainer thing to say, unless V is always zero.
    if v.any() and target.whitener.shape[1] >= DISTINCT_RANK:
        _require_fresh_draws(v, inputs)
    require_covariance(v.T @ v, len(v), target, inputs)


def require_covariance(products: Array, count: int, target: Target, inputs: Inputs) -> None:
    """``products`` is the sum of VV' over ``count`` draws, which must fit the target in every direction."""
    cov = products / count / np.outer(target.units, target.units)
    level = NEVER / (4 * len(cov) + 4)  # both sides of each column, each axis, their total and the extremes
    message = _wrong_variance(cov, count, target, level) or _wrong_when_whitened(cov, count, target, level)
    if message:
        named = name_covariance(cov, target, digits=2) if count >= NAMING_DRAWS else None
        raise inputs.failure(f"{named} {message}" if named else message, target.advice)


def _wrong_variance(cov: Array, count: int, target: Target, level: float) -> str | None:
    """Along a fixed direction, the mean square is the variance times χ² over its degrees of freedom."""
    low, high = _chi_square_range(count, level)
    margin = 2 * target.allowed

    def first_outside(seen: Array, due: Array) -> int | None:
        outside = (seen < low * (due - margin)) | (seen > high * (due + margin))
        return int(outside.argmax()) if outside.any() else None

    seen, due = cov.diagonal(), target.omega.diagonal()
    if (column := first_outside(seen, due)) is not None:
        seen_sd, due_sd = target.units[column] * np.sqrt([seen[column], due[column]])
        return f"The standard deviation of V[{column}] is {seen_sd:.3g}, where Ω says {due_sd:.3g}."

    seen, due = (target.axes * (cov @ target.axes)).sum(axis=0), target.variances
    if (axis := first_outside(seen, due)) is None:
        return None
    if due[axis] < target.allowed:
        return (
            f"V varies in a direction where Ω does not, by {seen[axis] / (due[-1] or 1):.2g} of Ω's largest variance."
        )
    return (
        f"Along axis {len(due) - axis} of Ω, from the largest, V has {seen[axis] / due[axis]:.3g} times its variance."
    )


def _wrong_when_whitened(cov: Array, count: int, target: Target, level: float) -> str | None:
    """The total of the whitened variances is χ² too, and Gordon's inequality bounds the least and the largest.

    For n draws of r standard normals, the singular values lie within √r + t of √n, except with probability
    exp(−t²/2) on each side. That covers the directions which are neither a column nor an axis.
    """
    whitener = target.whitener
    rank = whitener.shape[1]
    if not rank:
        return None
    variances = np.linalg.eigvalsh(whitener.T @ cov @ whitener)
    margin = 2 * target.whitened_allowed.max()

    low, high = _chi_square_range(count * rank, level)
    if not low * (1 - margin) <= variances.mean() <= high * (1 + margin):
        return f"The variance of V is {variances.mean():.3g} times what Ω says."

    reach = (rank**0.5 + (-2 * np.log(level)) ** 0.5) / count**0.5
    if reach < 1 and variances[0] < (1 - reach) ** 2 * (1 - margin):
        return f"In one direction V has {max(variances[0], 0):.2g} times the variance that Ω says."
    if variances[-1] > (1 + reach) ** 2 * (1 + margin):
        return f"In one direction V has {variances[-1]:.2g} times the variance that Ω says."
    return None


def _chi_square_range(degrees: int, level: float) -> tuple[float, float]:
    """Where χ² / degrees lies, except with probability ``level`` on each side."""
    half = degrees / 2
    return float(gammaincinv(half, level) / half), float(gammainccinv(half, level) / half)


def tail_counts(x: Array) -> Array:
    """How many of the values lie beyond each of ``TAIL_EDGES``, on either side."""
    sizes = np.abs(x)
    large = np.sort(sizes[sizes > TAIL_EDGES[0]])
    return np.asarray(len(large) - np.searchsorted(large, TAIL_EDGES, side="right"))


def require_normal_tails(counts: Array, total: int, inputs: Inputs) -> float:
    """``counts`` are the ``tail_counts`` of ``total`` standard normals. Returns the deepest edge that was tested.

    An edge is tested if so many values are expected beyond it that finding none would reject.
    """
    chances = 2 * ndtr(-TAIL_EDGES)
    tested = bdtr(0, total, chances) < _TAIL_LEVEL
    too_few = bdtr(counts, total, chances) < _TAIL_LEVEL
    too_many = (counts > total * chances) & (bdtrc(counts - 1, total, chances) < _TAIL_LEVEL)
    if len(wrong := np.flatnonzero(tested & (too_few | too_many))):
        empty = wrong[counts[wrong] == 0]  # a clip is best shown by the first edge that nothing passes
        k = empty[0] if len(empty) else wrong[0]
        raise inputs.failure(
            f"The tails of V depart from a normal law: {counts[k]:,} of {total:,} coordinates lie beyond "
            f"{TAIL_EDGES[k]:g} sd, where {total * chances[k]:,.0f} are expected.",
            UNCLIPPED,
        )
    return float(TAIL_EDGES[tested].max(initial=0))


def _require_fresh_draws(v: Array, inputs: Inputs) -> None:
    """No draw (n, d) may be zero, and none a repeat, of an Ω whose rank is at least ``DISTINCT_RANK``."""
    m = inputs.m
    if len(zero := np.flatnonzero(~v.any(axis=1))):
        raise inputs.failure(f"V is zero at step {zero[0] // m + 1:,}: the loop makes no correction there.", FACTOR)

    # One number stands for a draw up to its sign, since numbers sort far faster than rows.
    keys = (np.abs(v) * np.sqrt(np.arange(v.shape[1]) + np.pi)).sum(axis=1)
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    origins = first[which]
    repeats = np.flatnonzero(origins != np.arange(len(v)))
    by_chance = len(v) ** 2 / 2 / SEEDS
    if len(repeats) and pdtrc(len(repeats) - 1, by_chance) < NEVER:
        step, origin = repeats[0] // m + 1, origins[repeats[0]] // m + 1
        message = f"V is reused: step {step:,} has the V of step {origin:,}, up to sign."
        if step == origin:
            message = "The m draws of a step repeat up to sign: they are reused or antithetic, or fewer than m."
        raise inputs.failure(f"{message} Of {len(v):,} draws, {len(repeats):,} are repeats.", DRAW_AFRESH)
