"""Finds which of some known rows a model was shown, when each column may have been shifted and rescaled.

A guess at the map pairs each seen row with its nearest known one, a regression on the pairs improves the guess, and
so on (iterative closest points). The true map leaves nothing but rounding, so a wrong one is never accepted.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from ...._util.arrays import Array, ratio
from ...._util.blocks import MEMORY_VALUES
from ...._util.streams import named_stream
from ..calling import ROUNDING
from ..draws.gross_errors import first_equal

TRIAL_ROWS = 256  # on which a guess is improved, and tried before all the rows are
MOST_ROUNDS = 6  # of improving it
PROBES = 32  # values of one column, which a guess at its map must explain
MOST_LEFT_OUT = 4096  # of the rows at each end of a column, so many may have been left out of training
KEY_WEIGHT = 1e5  # of that column beside the others, while their maps are known only roughly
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
    def by_column(cls, known: Array, seen: Array) -> Self:
        """The regression of each column of ``seen`` on the same column of ``known``. A constant one is only shifted."""
        centred = known - known.mean(axis=0)
        slopes = ratio((centred * seen).sum(axis=0), (centred**2).sum(axis=0))
        slopes[np.ptp(known, axis=0) == 0] = 1
        return cls(np.diag(slopes), seen.mean(axis=0) - slopes * known.mean(axis=0))

    @classmethod
    def general(cls, known: Array, seen: Array) -> Self:
        matrix = np.linalg.lstsq(known - known.mean(axis=0), seen)[0]
        return cls(matrix, seen.mean(axis=0) - known.mean(axis=0) @ matrix)

    @classmethod
    def by_moments(cls, known: Array, mean: Array, sd: Array) -> Self:
        """The map that gives each column of ``known`` that mean and standard deviation."""
        slopes = np.where(np.ptp(known, axis=0) == 0, 1, ratio(sd, known.std(axis=0)))
        return cls(np.diag(slopes), mean - slopes * known.mean(axis=0))

    def __call__(self, rows: Array) -> Array:
        mapped = rows @ self.matrix if self._mixes_columns else rows * self.matrix.diagonal()
        return mapped + self.shift

    @cached_property
    def _mixes_columns(self) -> bool:
        return bool(np.count_nonzero(self.matrix) > np.count_nonzero(self.matrix.diagonal()))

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
    distinct = seen[distinct_rows(seen)]
    for guess in _guesses(distinct, known):
        if not np.isfinite(guess.matrix).all():
            continue
        images = _Images(guess, known)
        if images.match(distinct[:TRIAL_ROWS]) and (match := images.match(seen)):
            return match
    return None


def distinct_rows(rows: Array) -> Array:
    """The position of the first of each set of equal rows, in order."""
    return np.flatnonzero(first_equal(rows) == np.arange(len(rows)))


def is_repeated(rows: Array) -> Array:
    """For each row, whether another is equal to it."""
    origins = first_equal(rows)
    return np.bincount(origins)[origins] > 1


def _guesses(seen: Array, known: Array) -> Iterator[AffineMap]:
    """Maps that may explain the distinct rows ``seen``, the likeliest and cheapest first."""
    dim = known.shape[1]
    yield AffineMap.identity(dim)
    trial = seen[np.linspace(0, len(seen) - 1, min(TRIAL_ROWS, len(seen))).astype(int)]
    even = np.ones(dim)  # the columns' weights in a distance
    by_moments = AffineMap.by_moments(known[distinct_rows(known)], seen.mean(axis=0), seen.std(axis=0))
    yield _refined(by_moments, trial, known, even)
    yield _refined(AffineMap.by_moments(known, np.zeros(dim), even), trial, known, even)
    if PROBES < len(seen) < len(known):
        # Whitening by a triangular matrix leaves the first or the last column unmixed.
        for key in dict.fromkeys([int(np.argmax([len(np.unique(column)) for column in seen.T])), 0, dim - 1]):
            yield from _anchored(by_moments, key, seen, trial, known)
    if len(seen) == len(known) > dim + 1:  # whitened or rotated: no affine map changes a row's leverage
        mixed = AffineMap.general(known[np.argsort(_leverages(known))], seen[np.argsort(_leverages(seen))])
        yield AffineMap.general(known[_nearest(seen, mixed(known), even)], seen)


def _refined(guess: AffineMap, seen: Array, known: Array, weights: Array) -> AffineMap:
    """Pairs the rows and fits each column's map to the pairs, until the pairs stay the same."""
    pairs = np.empty(0, int)
    for _ in range(MOST_ROUNDS):
        earlier, pairs = pairs, _nearest(seen, guess(known), weights)
        if np.array_equal(pairs, earlier):
            break
        paired = known[pairs]
        fitted = AffineMap.by_column(paired, seen)
        # A column with a rare level may be constant on these rows, and then keeps its scale.
        slopes = np.where(np.ptp(paired, axis=0) == 0, guess.matrix.diagonal(), fitted.matrix.diagonal())
        guess = AffineMap(np.diag(slopes), seen.mean(axis=0) - slopes * paired.mean(axis=0))
    return guess


def _anchored(guess: AffineMap, key: int, seen: Array, trial: Array, known: Array) -> Iterator[AffineMap]:
    """For a loop that trains on some of the rows, whose moments are not those of all. One column tells them apart."""
    seen_values, values = np.unique(seen[:, key]), np.unique(known[:, key])
    if not PROBES < len(seen_values) <= len(values) or (ends := _ends(seen_values, values)) is None:
        return
    matrix, shift = guess.matrix.copy(), guess.shift.copy()
    matrix[key, key] = np.ptp(seen_values) / (ends[1] - ends[0])
    shift[key] = seen_values[0] - matrix[key, key] * ends[0]
    weights = np.where(np.arange(len(shift)) == key, KEY_WEIGHT, 1)
    yield _refined(AffineMap(matrix, shift), trial, known, weights)
    paired = KDTree(matrix[key, key] * known[:, [key]] + shift[key]).query(seen[:, [key]])[1]
    mixed = AffineMap.general(known[paired], seen)
    yield AffineMap.general(known[_nearest(seen, mixed(known), np.ones(len(shift)))], seen)


def _ends(seen: Array, known: Array) -> tuple[float, float] | None:
    """The known values that the smallest and the largest seen one stand for. Both arrays are sorted.

    Each choice of the two fixes the column's map, and only the right one makes the other values meet known ones too.
    The choices nearest to the ends are tried first.
    """
    inner = np.r_[1 : PROBES // 2, -(PROBES // 2) : -1]  # in the tails, where values lie furthest apart
    shares = (seen[inner] - seen[0]) / np.ptp(seen)
    tolerance, left_out = ROUNDING * np.abs(known).max(), len(known) - len(seen)
    for below in np.array_split(np.arange(min(left_out + 1, MOST_LEFT_OUT)), 1 + min(left_out, MOST_LEFT_OUT) // 64):
        highs = known[len(known) - 1 - min(left_out - below[0], MOST_LEFT_OUT) :]
        low, high = (ends.ravel() for ends in np.meshgrid(known[below], highs))
        low, high, total = low[low < high], high[low < high], np.zeros(np.count_nonzero(low < high))
        for share in shares:
            misses = _distances(low + share * (high - low), known)
            low, high, total = (values[misses <= tolerance] for values in (low, high, total + misses))
        if len(total):
            return float(low[np.argmin(total)]), float(high[np.argmin(total)])
    return None


def _distances(values: Array, known: Array) -> Array:
    """From each value to the nearest of the sorted ``known``."""
    above = np.searchsorted(known, values).clip(1, len(known) - 1)
    return np.minimum(np.abs(known[above] - values), np.abs(values - known[above - 1]))


def _leverages(rows: Array) -> Array:
    centred = ratio(rows - rows.mean(axis=0), rows.std(axis=0))
    return np.vecdot(centred, np.linalg.pinv(centred, rtol=ROUNDING).T)


def _nearest(seen: Array, images: Array, weights: Array) -> Array:
    """For each seen row the position of the nearest image, with each column in units of its spread over its weight."""
    centre, scale = images.mean(axis=0), ratio(weights, images.std(axis=0))
    seen, images = (seen - centre) * scale, (images - centre) * scale
    if images.shape[1] <= SEARCH_AXES:
        return _tree(images).query(seen)[1]
    # |a − b|² is least where |b|² / 2 − a·b is, which takes one matrix product for many rows.
    half_squares = np.vecdot(images, images) / 2
    parts = np.array_split(seen, 1 + len(seen) * len(images) // MEMORY_VALUES)
    return np.concatenate([(half_squares - part @ images.T).argmin(axis=1) for part in parts])


def _tree(points: Array) -> KDTree:
    """With the options that make it quickest to build."""
    return KDTree(points, balanced_tree=False, compact_nodes=False)


class _Images:
    """The known rows under one map, among which rows are looked up to within rounding.

    In units of its rounding, each column of a row lies within 1 of its image. That bounds their distance along a few
    random axes, so the search of a k-d tree over those axes can leave out everything further away.
    """

    def __init__(self, guess: AffineMap, known: Array) -> None:
        self.map, self.images, self.rounding = guess, guess(known), guess.rounding(known)
        axes = named_stream("row matching").standard_normal((known.shape[1], SEARCH_AXES))
        self.reach = np.linalg.norm(np.abs(axes).sum(axis=0))
        self.axes = axes / self.rounding[:, None]
        self.tree = _tree(self.images @ self.axes)

    def match(self, seen: Array) -> Match | None:
        """None unless every row is one of the images."""
        distances, two_nearest = self.tree.query(seen @ self.axes, k=2, distance_upper_bound=self.reach)
        fits = np.isfinite(distances)
        rows, ranks = np.nonzero(fits)
        fits[rows, ranks] = (np.abs(seen[rows] - self.images[two_nearest[rows, ranks]]) <= self.rounding).all(axis=1)
        first, second = fits.T
        if not (first | second).all():
            return None
        return Match(self.map, np.where(first, *two_nearest.T), certain=first != second)
