"""Finds which of some known rows a model was shown, when each column may have been shifted and rescaled.

A guess at the map pairs each seen row with its nearest known one, a regression on the pairs improves the guess, and
so on (iterative closest points). The true map leaves nothing but rounding, so a wrong one is never accepted.
"""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from ...._util.arrays import Array, evenly_spaced, ratio
from ...._util.blocks import MEMORY_VALUES, block_slices
from ...._util.streams import named_stream
from ..calling import ROUNDING
from ..equal_rows import distinct_rows

TRIAL_ROWS = 256  # on which a guess is improved, and tried before all the rows are
MOST_ROUNDS = 6  # of improving it
PROBES = 32  # values of one column, which a guess at its map must explain
MOST_LEFT_OUT = 4096  # of the rows at each end of a column, so many may have been left out of training
SEARCH_AXES = 6  # a k-d tree is quick in few dimensions, and random ones tell rows apart as well as any


@dataclass(frozen=True)
class AffineMap:
    """x ↦ x @ matrix + shift."""

    matrix: Array
    shift: Array

    @classmethod
    def identity(cls, dim: int) -> Self:
        return cls(np.eye(dim), np.zeros(dim))

    @classmethod
    def by_column(cls, known: Array, seen: Array, if_constant: Array | float = 1) -> Self:
        """The regression of each column of ``seen`` on the same one of ``known``.

        Where that is constant there is no regression, and the slope is ``if_constant``.
        """
        centred = known - known.mean(axis=0)
        slopes = ratio((centred * seen).sum(axis=0), (centred**2).sum(axis=0))
        return cls._with_slopes(known, seen.mean(axis=0), slopes, if_constant)

    @classmethod
    def by_moments(cls, known: Array, mean: Array | float, sd: Array) -> Self:
        """The map that gives each column of ``known`` that mean and standard deviation."""
        return cls._with_slopes(known, mean, ratio(sd, known.std(axis=0)), 1)

    @classmethod
    def _with_slopes(cls, known: Array, mean: Array | float, slopes: Array, if_constant: Array | float) -> Self:
        """Each column is rescaled by itself, and shifted to have that ``mean``."""
        slopes = np.where(np.ptp(known, axis=0), slopes, if_constant)
        return cls(np.diag(slopes), mean - slopes * known.mean(axis=0))

    @classmethod
    def general(cls, known: Array, seen: Array) -> Self:
        """The regression of each column of ``seen`` on all those of ``known``."""
        centre = known.mean(axis=0)
        matrix = np.linalg.lstsq(known - centre, seen)[0]
        return cls(matrix, seen.mean(axis=0) - centre @ matrix)

    def __call__(self, rows: Array) -> Array:
        return rows @ self.matrix + self.shift

    @property
    def is_identity(self) -> bool:
        return np.array_equal(self.matrix, np.eye(len(self.shift))) and not self.shift.any()

    def rounding(self, known: Array) -> Array:
        """For each column of the image of ``known``, the error that single precision explains."""
        largest = np.abs(known).max(axis=0) @ np.abs(self.matrix) + np.abs(self.shift)
        return ROUNDING * np.where(largest > 0, largest, 1)


@dataclass(frozen=True)
class Match:
    """``positions`` says which known row each seen one is. It is ``certain`` where no other is as close."""

    map: AffineMap
    positions: Array
    certain: Array


def match_rows(seen: Array, known: Array) -> Match | None:
    """None unless every row of ``seen`` (k, d) is the image of a row of ``known`` (n, d) under one affine map."""
    if not np.isfinite(seen).all():
        return None
    for guess in _guesses(seen[distinct_rows(seen)], known):
        if np.isfinite(guess.matrix).all() and (match := _match_under(guess, seen, known)):
            return match
    return None


def _guesses(seen: Array, known: Array) -> Iterator[AffineMap]:
    """Maps that may explain the distinct rows ``seen``, the likeliest and cheapest first."""
    dim = known.shape[1]
    yield AffineMap.identity(dim)
    by_moments = AffineMap.by_moments(known[distinct_rows(known)], seen.mean(axis=0), seen.std(axis=0))
    yield _refined(by_moments, seen, known)
    yield _refined(AffineMap.by_moments(known, 0, np.ones(dim)), seen, known)
    if PROBES < len(seen) < len(known):
        # Whitening by a triangular matrix leaves the first or the last column unmixed.
        for key in dict.fromkeys([int(np.argmax([len(np.unique(column)) for column in seen.T])), 0, dim - 1]):
            yield from _anchored(by_moments, key, seen, known)
    if len(seen) == len(known) > dim + 1:  # whitened or rotated: no affine map changes a row's leverage
        yield _mixing(seen[np.argsort(_leverages(seen))], np.argsort(_leverages(known)), known)


def _refined(guess: AffineMap, seen: Array, known: Array, weights: Array | float = 1) -> AffineMap:
    """Pairs some of the rows and fits each column's map to the pairs, until the pairs stay the same."""
    trial, pairs = seen[evenly_spaced(len(seen), TRIAL_ROWS)], np.empty(0, int)
    for _ in range(MOST_ROUNDS):
        earlier, pairs = pairs, _nearest(trial, guess(known), weights)
        if np.array_equal(pairs, earlier):
            break
        # A column with a rare level may be constant on these rows, and then keeps its scale.
        guess = AffineMap.by_column(known[pairs], trial, if_constant=guess.matrix.diagonal())
    return guess


def _mixing(seen: Array, pairs: Array, known: Array) -> AffineMap:
    """A map that may mix the columns, from a known row for each seen one. A few of those ``pairs`` may be wrong."""
    guess = AffineMap.general(known[pairs], seen)
    return AffineMap.general(known[_nearest(seen, guess(known))], seen)


def _anchored(guess: AffineMap, key: int, seen: Array, known: Array) -> Iterator[AffineMap]:
    """For a loop that trains on some of the rows, whose moments are not those of all. One column tells them apart."""
    seen_values, values = np.unique(seen[:, key]), np.unique(known[:, key])
    if not PROBES < len(seen_values) <= len(values) or (ends := _ends(seen_values, values)) is None:
        return
    slope, anchored = np.ptp(seen_values) / np.ptp(ends), deepcopy(guess)
    anchored.matrix[key, key] = slope
    anchored.shift[key] = seen_values[0] - slope * ends[0]
    # That column's map is now known to within rounding, and the others' only to within their spread.
    is_key = np.arange(known.shape[1]) == key
    yield _refined(anchored, seen, known, weights=np.where(is_key, 1 / ROUNDING, 1))
    yield _mixing(seen, _nearest(seen[:, is_key], anchored(known)[:, is_key]), known)


def _ends(seen: Array, known: Array) -> tuple[float, float] | None:
    """The known values that the smallest and the largest seen one stand for. Both arrays are sorted.

    Each choice of the two fixes the column's map, and only the right one makes the other values meet known ones too.
    The choices nearest to the ends are tried first.
    """
    inner = np.r_[1 : PROBES // 2, -(PROBES // 2) : -1]  # in the tails, where values lie furthest apart
    shares = (seen[inner] - seen[0]) / np.ptp(seen)
    tolerance, left_out = ROUNDING * np.abs(known).max(), len(known) - len(seen)
    choices = min(left_out, MOST_LEFT_OUT) + 1  # for each end
    for lows in block_slices(choices, choices):
        low, high = np.meshgrid(known[lows], known[-min(left_out + 1 - lows.start, choices) :])
        low, high = low[low < high], high[low < high]
        for share in shares:
            meets = _distances(low + share * (high - low), known) <= tolerance
            low, high = low[meets], high[meets]
        if len(low):
            best = _distances(low + np.outer(shares, high - low), known).sum(axis=0).argmin()
            return low[best], high[best]
    return None


def _distances(values: Array, known: Array) -> Array:
    """From each value to the nearest of the sorted ``known``."""
    above = np.searchsorted(known, values).clip(1, len(known) - 1)
    return np.minimum(np.abs(known[above] - values), np.abs(values - known[above - 1]))


def _leverages(rows: Array) -> Array:
    centred = ratio(rows - rows.mean(axis=0), rows.std(axis=0))
    return np.vecdot(centred, np.linalg.pinv(centred, rtol=ROUNDING).T)


def _nearest(seen: Array, images: Array, weights: Array | float = 1) -> Array:
    """For each seen row the position of the nearest image, with each column in units of its spread over its weight."""
    centre, scale = images.mean(axis=0), ratio(np.asarray(weights), images.std(axis=0))
    seen, images = (seen - centre) * scale, (images - centre) * scale
    if images.shape[1] <= SEARCH_AXES:
        return KDTree(images).query(seen)[1]
    # |a − b|² is least where |b|² / 2 − a·b is, which takes one matrix product for many rows.
    half_squares = np.vecdot(images, images) / 2
    parts = np.array_split(seen, 1 + len(seen) * len(images) // MEMORY_VALUES)
    return np.concatenate([(half_squares - part @ images.T).argmin(axis=1) for part in parts])


def _match_under(guess: AffineMap, seen: Array, known: Array) -> Match | None:
    """None unless every seen row is the image of a known one under this map, to within rounding.

    In units of its rounding, each column of a row lies within 1 of its image. That bounds their distance along a few
    random axes, so the search of a k-d tree over those axes can leave out everything further away.
    """
    images, rounding = guess(known), guess.rounding(known)
    axes = named_stream("row matching").standard_normal((known.shape[1], SEARCH_AXES))
    reach = np.linalg.norm(np.abs(axes).sum(axis=0))
    axes /= rounding[:, None]
    tree = KDTree(images @ axes)
    for tried in (seen[:TRIAL_ROWS], seen):  # a wrong map fails on the first few
        distances, two_nearest = tree.query(tried @ axes, k=2, distance_upper_bound=reach)
        fits = np.isfinite(distances)
        rows, ranks = np.nonzero(fits)
        fits[rows, ranks] = (np.abs(tried[rows] - images[two_nearest[fits]]) <= rounding).all(axis=1)
        first, second = fits.T
        if not (first | second).all():
            return None
    return Match(guess, np.where(first, *two_nearest.T), certain=first != second)
