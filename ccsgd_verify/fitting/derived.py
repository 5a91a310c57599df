"""Refuses a column that is said to be error-free, but was computed from a noisy one.

An honest column knows nothing of the errors. It may be any function of the true values, but it cannot follow the
measured ones more closely than their noise allows. Two kinds of function are tried: a polynomial in the noisy
column, alone or times one other column, which covers products and powers however they were centred, scaled or
rounded; and any monotone function, which covers logarithms, roots and cut-offs.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.polynomial import polyder, polyval, polyvander
from scipy.linalg import orth
from scipy.special import chdtr

from .._util.arrays import Array, ratio
from .._util.streams import named_stream
from ..method.noise.base import Noise
from .errors import FitError

HIGHEST_POWER, HIGHEST_IN_PRODUCT = 8, 3
# A polynomial explains a column if it leaves this share of what a plane leaves, and of what the noise would leave.
EXPLAINED = 0.01
CHANCE = 1e-9  # of so close a fit to an honest column; small, because many are tried
ROUNDING = 1e-13  # a sum of squares under this share of the one it was taken from is zero
# Functions are tried first on some rows at random, with so many more from any column that hardly varies on those.
TYPICAL_ROWS, RARE_ROWS = 64, 10
# With so many pairs of columns to try, most are first ruled out on a window of rows that are neighbours in x. Among
# so many rows the narrowest such window spans under a seventh of x's sd.
MANY_PAIRS, WINDOW, ROWS_FOR_A_WINDOW = 1000, 40, 1000
# Rounding and the change in x leave about 0.02 of a column's variance there, and so a correlation of 0.9 if it keeps
# 0.1 in all. Independent columns exceed 0.7 once in a million.
HARDLY_VARIES, CORRELATED = 0.1, 0.7
AS_CLOSE = 4  # misfits within this factor of each other differ by rounding
# Noise would swap two rows that are this many sd apart one time in three. So many are never all in order by chance.
NEIGHBOURLY, NEIGHBOURS = 0.5, 25

# Takes a column to its loadings on the sources of error, (rank,) or (n, rank), in its own standard deviations.
Loadings = Callable[[int], Array]
# The other factor of a product: its position among the columns if it is one, and its values.
Partner = tuple[int | None, Array]


class Relation(NamedTuple):
    """``column`` is a function of ``noisy`` and ``partner``, which leaves ``misfit`` of what the noise would."""

    misfit: float
    column: int
    noisy: int
    partner: int | None


def require_underived(w: Array, noise: Noise, labels: Sequence[Any]) -> None:
    """Raises ``FitError`` if an error-free column of ``w`` is a function of a noisy one.

    ``noise`` is that of the first columns, and any further ones are error-free.
    """
    has_noise = np.zeros(w.shape[1], bool)
    has_noise[: noise.dim] = np.einsum("nd->d", np.atleast_2d(noise.sd)) > 0
    w = np.array(w, order="F")  # a copy to standardise, stored by column for quick sums over the rows
    varies = np.ptp(w, axis=0) > 0
    noisy, error_free = np.flatnonzero(has_noise & varies), np.flatnonzero(~has_noise & varies)
    if not len(noisy) or not len(error_free):
        return
    w -= w.mean(axis=0)
    to_unit_sd = ratio(varies, np.sqrt(np.einsum("nd,nd->d", w, w) / len(w)))
    w *= to_unit_sd

    def loadings(column: int) -> Array:
        return noise.loadings(to_unit_sd[column] * (np.arange(noise.dim) == column))

    sample = _telling_rows(w)
    relations = list(_polynomials(w, sample, loadings, noisy, error_free))
    for relation in _likeliest(relations) or _monotone(w, sample, loadings, noisy, error_free):
        partner = "" if relation.partner is None else f" and {labels[relation.partner]!r}"
        raise FitError(
            f"{labels[relation.column]!r} is taken as error-free, but it was computed from the noisy column "
            f"{labels[relation.noisy]!r}{partner}, and carries its error. Let formula= compute such terms, "
            f'as in "y ~ x * g + I(x**2)".'
        )


def _likeliest(relations: list[Relation]) -> list[Relation]:
    """A product can also be solved for one of its factors. So the closest fits count, and the last column first."""
    least = min((relation.misfit for relation in relations), default=0)
    closest = [relation for relation in relations if relation.misfit <= AS_CLOSE * least + ROUNDING]
    return sorted(closest, key=lambda relation: -relation.column)


def _telling_rows(w: Array) -> Array:
    typical = named_stream("derived").choice(len(w), min(len(w), TYPICAL_ROWS), replace=False)
    usual = np.median(w[typical], axis=0)
    sparse = np.flatnonzero(np.count_nonzero(w[typical] != usual, axis=0) < RARE_ROWS)
    return np.unique(np.concatenate([typical, *(np.flatnonzero(w[:, j] != usual[j])[:RARE_ROWS] for j in sparse)]))


def _polynomials(w: Array, sample: Array, loadings: Loadings, noisy: Array, error_free: Array) -> Iterator[Relation]:
    partners: list[Partner] = [(j, w[:, j]) for j in np.flatnonzero(w.any(axis=0)).tolist()]
    targets = []
    for column in error_free.tolist():
        values, counts = np.unique(w[sample, column], return_counts=True)
        if len(values) > 2:  # a dummy is a cut-off, if anything
            targets.append(column)
            if counts.max() > 1:  # a product with a dummy that is not a column is constant wherever that is 0
                partners.append((None, w[:, column] != values[counts.argmax()]))

    if not targets:
        return
    to_explain, ones = w[np.ix_(sample, targets)], np.ones(len(w))
    with_partners = np.array([np.column_stack([ones[sample], values[sample]]) for _, values in partners])
    is_wide = len(partners) * len(targets) >= MANY_PAIRS and len(w) >= ROWS_FOR_A_WINDOW
    for x in noisy.tolist():
        powers = _needs_products(to_explain, w[sample, x], np.ones((1, len(sample), 1)), HIGHEST_POWER)[0]
        for target in np.flatnonzero(powers):
            yield from _confirmed(w, loadings, targets[target], x, None, ones[:, None], HIGHEST_POWER)
        trials, suspects = np.arange(len(partners)), np.arange(len(targets))
        if is_wide:
            trials, suspects = _possible_products(w, x, targets, partners)
        found = _needs_products(to_explain[:, suspects], w[sample, x], with_partners[trials], HIGHEST_IN_PRODUCT)
        for trial, suspect in np.argwhere(found):
            (partner, values), target = partners[trials[trial]], targets[suspects[suspect]]
            if partner != x:
                multipliers = np.column_stack([ones, values])
                yield from _confirmed(w, loadings, target, x, partner, multipliers, HIGHEST_IN_PRODUCT)


def _possible_products(w: Array, x: int, targets: list[int], partners: list[Partner]) -> tuple[Array, Array]:
    """The positions of the partners and of the targets that could be related through a polynomial in column x.

    On rows whose x is nearly the same, such a target is nearly linear in its partner. So there it either hardly varies
    or is strongly correlated with that partner. One product of two thin matrices tests that for every pair.
    """
    order = np.argsort(w[:, x])
    spans = w[order[WINDOW - 1 :], x] - w[order[: 1 - WINDOW], x]
    window = order[spans.argmin() :][:WINDOW]
    of_targets, of_partners = w[window][:, targets].T, np.array([values[window] for _, values in partners], float)
    of_targets, of_partners = (part - part.mean(axis=1, keepdims=True) for part in (of_targets, of_partners))
    hardly_varies = of_targets.var(axis=1) < HARDLY_VARIES
    of_targets, of_partners = (
        ratio(part, np.linalg.norm(part, axis=1, keepdims=True)) for part in (of_targets, of_partners)
    )
    possible = (np.abs(of_partners @ of_targets.T) > CORRELATED) | hardly_varies
    positions = np.array([-1 if position is None else position for position, _ in partners])
    possible &= positions[:, None] != targets  # no column is its own partner
    return np.flatnonzero(possible.any(axis=1)), np.flatnonzero(possible.any(axis=0))


def _products(x: Array, multipliers: Array, degree: int) -> Array:
    """Each power of x (n,) times each of the ``multipliers`` (…, n, m), the lowest power first."""
    products = polyvander(x, degree)[:, :, None] * multipliers[..., None, :]
    return np.asarray(products.reshape(*multipliers.shape[:-1], (degree + 1) * multipliers.shape[-1]))


def _needs_products(columns: Array, x: Array, multipliers: Array, degree: int) -> Array:
    """For each set of ``multipliers`` (t, n, m), marks the columns that the polynomial explains and a plane does not.

    The first m + 1 products span the plane, so one QR decomposition serves both.
    """
    explained = np.square(np.linalg.qr(_products(x, multipliers, degree)).Q.mT @ columns)
    total = np.square(columns).sum(axis=0)
    by_plane = total - explained[:, : multipliers.shape[-1] + 1].sum(axis=1)
    return np.asarray((total - explained.sum(axis=1) < EXPLAINED * by_plane) & (by_plane > ROUNDING * total))


def _confirmed(
    w: Array, loadings: Loadings, column: int, x: int, partner: int | None, multipliers: Array, highest: int
) -> Iterator[Relation]:
    """The relation of lowest degree that holds on every row, if any does."""
    for degree in range(1, highest + 1):
        if (misfit := _misfit(w, loadings, column, x, partner, multipliers, degree)) is not None:
            yield Relation(misfit, column, x, partner)
            return


def _misfit(
    w: Array, loadings: Loadings, column: int, x: int, partner: int | None, multipliers: Array, degree: int
) -> float | None:
    """The polynomial's residual sum of squares over what the noise would leave, if that is too small for chance."""
    regressors = _products(w[:, x], multipliers, degree)
    lengths = np.linalg.norm(regressors, axis=0)
    unit_regressors = ratio(regressors, lengths)
    coefficients = ratio(np.linalg.lstsq(unit_regressors, w[:, column])[0], lengths)
    residuals = w[:, column] - regressors @ coefficients

    coefficients = coefficients.reshape(degree + 1, -1)
    slope_in_x = (polyval(w[:, x], polyder(coefficients)).T * multipliers).sum(axis=1)
    of_residuals = slope_in_x[:, None] * loadings(x)
    if partner is not None:
        of_residuals = of_residuals + polyval(w[:, x], coefficients[:, 1])[:, None] * loadings(partner)
    room = 1 - np.square(orth(unit_regressors)).sum(axis=1)  # one less each row's leverage
    variances = np.square(of_residuals).sum(axis=1)
    expected = room @ variances
    if not expected > ROUNDING * variances.sum() + ROUNDING**2 * len(w):
        return None
    misfit = float(residuals @ residuals / expected)
    dof = expected**2 / (room @ variances**2)
    # On a grid a few rows fit exactly by luck, so no fit counts as closer than the variance of rounding to it.
    gaps = np.diff(np.unique(w[:, x]))
    resolution = gaps.min() ** 2 / 12 if len(gaps) < len(w) - 1 else 0
    return misfit if misfit < EXPLAINED and chdtr(dof, dof * max(misfit, resolution)) < CHANCE else None


def _monotone(w: Array, sample: Array, loadings: Loadings, noisy: Array, error_free: Array) -> Iterator[Relation]:
    for x in noisy.tolist():
        steps = np.diff(w[np.ix_(sample[np.argsort(w[sample, x])], error_free)], axis=0)
        for column in error_free[(steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)].tolist():
            order = np.argsort(w[:, x])
            ordered = w[order, column] * np.sign(w[order[-1], column] - w[order[0], column])
            if (np.diff(ordered) < 0).any():
                continue
            sd = np.broadcast_to(np.linalg.norm(loadings(x), axis=-1), len(w))[order]
            values, first = np.unique(w[order, x], return_index=True)
            # The rows that have a close neighbour with a higher value of the column, and those with a lower one.
            levels, reach = ordered[first], NEIGHBOURLY * sd[first]
            above = levels[np.searchsorted(values, values + reach, "right") - 1] > levels
            below = levels[np.searchsorted(values, values - reach)] < levels
            if min(above.sum(), below.sum()) >= NEIGHBOURS:
                yield Relation(0.0, column, x, None)
