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

from ..._util.arrays import Array, ratio
from ..._util.precision import ROUNDING
from ..._util.streams import named_stream
from ...method.noise.base import Noise
from ...validity.budget import CLOSE_ROWS
from ..errors import FitError

HIGHEST_POWER = 4
# A polynomial explains a column if it leaves this share of what a plane leaves, and of what the noise would leave.
EXPLAINED = 0.01
CHANCE = 1e-9  # of so close a fit to an honest column; small, because many are tried
# Functions are tried first on CLOSE_ROWS at random, with so many more from any column that hardly varies on those.
RARE_ROWS = 10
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


def require_underived(w: Array, noise: Noise, labels: Sequence[Any], others: Sequence[Array] = ()) -> None:
    """Raises ``FitError`` if an error-free column of ``w``, or one of the ``others``, is a function of a noisy one."""
    has_noise = np.pad(noise.largest_sd > 0, (0, len(others)))
    w = np.array([*w.T, *others]).T  # a copy to standardise, stored by column for quick sums over the rows
    varies = np.ptp(w, axis=0) > 0
    noisy, error_free = np.flatnonzero(has_noise & varies), np.flatnonzero(~has_noise & varies)
    if not len(noisy) or not len(error_free):
        return
    w[:, ~varies] = 0  # or the rounding error of a constant's mean would be scaled up
    to_unit_sd = _standardise(w)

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


def _standardise(columns: Array) -> Array:
    """Gives the columns a mean of 0 and an sd of 1, in place, and returns the factors that did so."""
    columns -= columns.mean(axis=0)
    factors = ratio(np.ones(1), np.sqrt(np.einsum("nd,nd->d", columns, columns) / len(columns)))
    columns *= factors
    return factors


def _likeliest(relations: list[Relation]) -> list[Relation]:
    """A product can also be solved for one of its factors. So the closest fits count, and the last column first."""
    least = min((relation.misfit for relation in relations), default=0)
    closest = [relation for relation in relations if relation.misfit <= AS_CLOSE * least + ROUNDING]
    return sorted(closest, key=lambda relation: -relation.column)


def _telling_rows(w: Array) -> Array:
    typical = named_stream("derived").choice(len(w), min(len(w), CLOSE_ROWS), replace=False)
    usual = np.median(w[typical], axis=0)
    sparse = np.flatnonzero(np.count_nonzero(w[typical] != usual, axis=0) < RARE_ROWS)
    return np.unique(np.concatenate([typical, *(np.flatnonzero(w[:, j] != usual[j])[:RARE_ROWS] for j in sparse)]))


def _polynomials(w: Array, sample: Array, loadings: Loadings, noisy: Array, error_free: Array) -> Iterator[Relation]:
    """A power alone is found as a product with a constant."""
    partners: list[Partner] = [(None, np.ones(len(w))), *enumerate(w.T)]
    targets = []
    for column in error_free.tolist():
        values, counts = np.unique(w[sample, column], return_counts=True)
        if len(values) > 2:  # a dummy is a cut-off, if anything
            targets.append(column)
            if counts.max() > 1:  # a product with a dummy that is not a column is constant wherever that is 0
                partners.append((None, w[:, column] != values[counts.argmax()]))

    to_explain, on_sample = w[np.ix_(sample, targets)], np.array([values[sample] for _, values in partners])
    is_wide = len(partners) * len(targets) >= MANY_PAIRS and len(w) >= ROWS_FOR_A_WINDOW
    for x in noisy.tolist():
        trials, suspects = np.arange(len(partners)), np.arange(len(targets))
        if is_wide:
            trials, suspects = _possible_products(w, x, targets, partners)
        for trial, suspect in np.argwhere(_needs_products(to_explain[:, suspects], w[sample, x], on_sample[trials])):
            partner, target = partners[trials[trial]], targets[suspects[suspect]]
            # The lowest degree leaves the most rows to judge by.
            for degree in range(1, HIGHEST_POWER + 1):
                if (misfit := _misfit(w, loadings, target, x, partner, degree)) < EXPLAINED:
                    yield Relation(misfit, target, x, partner[0])
                    break


def _possible_products(w: Array, x: int, targets: list[int], partners: list[Partner]) -> tuple[Array, Array]:
    """The positions of the partners and of the targets that could be related through a polynomial in column x.

    On rows whose x is nearly the same, such a target is nearly linear in its partner. So there it either hardly varies
    or is strongly correlated with that partner. One product of two thin matrices tests that for every pair.
    """
    order = np.argsort(w[:, x])
    spans = w[order[WINDOW - 1 :], x] - w[order[: 1 - WINDOW], x]
    window = order[spans.argmin() :][:WINDOW]
    of_targets, of_partners = w[window][:, targets], np.array([values[window] for _, values in partners], float).T
    hardly_varies = of_targets.var(axis=0) < HARDLY_VARIES
    _standardise(of_targets)
    _standardise(of_partners)
    possible = (np.abs(of_partners.T @ of_targets / WINDOW) > CORRELATED) | hardly_varies
    positions = np.array([position for position, _ in partners], float)  # NaN if it is no column
    possible &= positions[:, None] != targets  # no column is its own partner
    return np.flatnonzero(possible.any(axis=1)), np.flatnonzero(possible.any(axis=0))


def _products(x: Array, partners: Array, degree: int) -> Array:
    """For x (n,) and each of the ``partners`` g (…, n), the columns 1, g, x, xg, x², x²g and so on."""
    products = polyvander(x, degree)[..., None] * np.stack([np.ones_like(partners), partners], axis=-1)[..., None, :]
    return products.reshape(*partners.shape, 2 * (degree + 1))


def _needs_products(columns: Array, x: Array, partners: Array) -> Array:
    """For each of the ``partners`` (t, n), marks the columns that the polynomial explains and a plane does not.

    The first three products span the plane, so one QR decomposition serves both.
    """
    explained = np.square(np.linalg.qr(_products(x, partners, HIGHEST_POWER)).Q.mT @ columns)
    total = np.square(columns).sum(axis=0)
    by_plane = total - explained[:, :3].sum(axis=1)
    return (total - explained.sum(axis=1) < EXPLAINED * by_plane) & (by_plane > ROUNDING * total)


def _misfit(w: Array, loadings: Loadings, column: int, x: int, partner: Partner, degree: int) -> float:
    """The polynomial's residual sum of squares over what the noise would leave. Infinite if that may be chance."""
    position, values = partner
    regressors = _products(w[:, x], values, degree)
    lengths = np.linalg.norm(regressors, axis=0)
    unit_regressors = ratio(regressors, lengths)
    coefficients = ratio(np.linalg.lstsq(unit_regressors, w[:, column])[0], lengths)
    residuals = w[:, column] - regressors @ coefficients

    alone, times_partner = polyval(w[:, x], polyder(coefficients.reshape(-1, 2)))
    of_residuals = (alone + times_partner * values)[:, None] * loadings(x)
    if position is not None:
        of_residuals += polyval(w[:, x], coefficients[1::2])[:, None] * loadings(position)
    room = 1 - np.square(orth(unit_regressors)).sum(axis=1)  # one less each row's leverage
    variances = np.square(of_residuals).sum(axis=1)
    expected = room @ variances
    if position == x or not expected > ROUNDING * variances.sum() + ROUNDING**2 * len(w):
        return np.inf
    misfit, dof = float(residuals @ residuals / expected), expected**2 / (room @ variances**2)
    # On a grid a few rows fit exactly by luck, so no fit counts as closer than the variance of rounding to it.
    gaps = np.diff(np.unique(w[:, x]))
    resolution = gaps.min() ** 2 / 12 if len(gaps) < len(w) - 1 else 0
    return misfit if chdtr(dof, dof * max(misfit, resolution)) < CHANCE else np.inf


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
