"""Finds which of some known rows a model was shown, when each column may have been shifted and rescaled.

A guess at the map pairs each seen row with its nearest known one, a regression on the pairs improves the guess, and
so on (iterative closest points). The true map leaves nothing but rounding, so a wrong one is never accepted.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from .._util.arrays import Array, ratio
from .._util.precision import SINGLE
from .._util.streams import named_stream

ROUNDING = 32 * SINGLE  # of a column's largest value, before or after the map
TRIAL_ROWS, ROUNDS = 256, 6
TAIL = 32  # of the rows at each end of a column, so many may have been left out of training
KEY_WEIGHT = 1e3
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
        return np.asarray(rows @ self.matrix + self.shift)

    @property
    def is_identity(self) -> bool:
        return np.array_equal(self.matrix, np.eye(len(self.shift))) and not self.shift.any()

    def rounding(self, known: Array) -> Array:
        """For each column of the image of ``known``, the error that single precision explains."""
        largest = np.abs(known).max(axis=0) @ np.abs(self.matrix) + np.abs(self.shift)
        return np.asarray(ROUNDING * np.where(largest > 0, largest, 1))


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
        if _explains(guess, distinct[:TRIAL_ROWS], known) and (match := _assigned(guess, seen, known)):
            return match
    return None


def distinct_rows(rows: Array) -> Array:
    """The position of the first of each set of equal rows, in order."""
    as_bytes = np.ascontiguousarray(rows + 0.0).view(np.dtype((np.void, rows.shape[1] * rows.itemsize)))
    return np.sort(np.unique(as_bytes[:, 0], return_index=True)[1])


def _guesses(seen: Array, known: Array) -> Iterator[AffineMap]:
    dim = known.shape[1]
    yield AffineMap.identity(dim)
    trial, even = seen[np.linspace(0, len(seen) - 1, min(TRIAL_ROWS, len(seen))).astype(int)], np.ones(dim)
    by_moments = AffineMap.by_moments(known[distinct_rows(known)], seen.mean(axis=0), seen.std(axis=0))
    yield _refined(by_moments, trial, known, even)
    yield _refined(AffineMap.by_moments(known, np.zeros(dim), even), trial, known, even)
    if len(seen) > 2 * TAIL and len(known) > 2 * TAIL:
        key = int(np.argmax([len(np.unique(column)) for column in seen.T]))
        anchored = _anchored_by_tails(by_moments, key, seen, known)
        yield _refined(anchored, trial, known, np.where(np.arange(dim) == key, KEY_WEIGHT, 1))
    if len(seen) == len(known) > dim + 1:  # whitened or rotated: no affine map changes a row's leverage
        mixed = AffineMap.general(known[np.argsort(_leverages(known))], seen[np.argsort(_leverages(seen))])
        yield AffineMap.general(known[_nearest(seen, mixed(known), even)], seen)


def _refined(guess: AffineMap, seen: Array, known: Array, weights: Array) -> AffineMap:
    for _ in range(ROUNDS):
        paired = known[_nearest(seen, guess(known), weights)]
        fitted = AffineMap.by_column(paired, seen)
        # A column with a rare level may be constant on these rows, and then keeps its scale.
        slopes = np.where(np.ptp(paired, axis=0) == 0, guess.matrix.diagonal(), fitted.matrix.diagonal())
        guess = AffineMap(np.diag(slopes), seen.mean(axis=0) - slopes * paired.mean(axis=0))
    return guess


def _anchored_by_tails(guess: AffineMap, key: int, seen: Array, known: Array) -> AffineMap:
    """For a loop that trains on some of the rows, whose moments are not those of all.

    The smallest and the largest seen value of one column are among its extreme known values. Each choice of the two
    fixes that column's map, and the right one makes the other values in the tails meet known ones too.
    """
    seen_values, values = np.sort(seen[:, key]), np.sort(known[:, key])
    shares = ratio(np.append(seen_values[:TAIL], seen_values[-TAIL:]) - seen_values[0], np.ptp(seen_values))
    low, high = (ends.ravel() for ends in np.meshgrid(values[:TAIL], values[-TAIL:]))
    misses = KDTree(values[:, None]).query((low[:, None] + (high - low)[:, None] * shares)[..., None])[0]
    best = np.argmin(misses.mean(axis=1))
    matrix, shift = guess.matrix.copy(), guess.shift.copy()
    matrix[key, key] = ratio(np.ptp(seen_values), high[best] - low[best])
    shift[key] = seen_values[0] - matrix[key, key] * low[best]
    return AffineMap(matrix, shift)


def _leverages(rows: Array) -> Array:
    centred = ratio(rows - rows.mean(axis=0), rows.std(axis=0))
    return np.asarray(np.vecdot(centred, np.linalg.pinv(centred, rtol=ROUNDING).T))


def _nearest(seen: Array, images: Array, weights: Array) -> Array:
    scale = ratio(weights, images.std(axis=0))
    if images.shape[1] <= SEARCH_AXES:
        return np.asarray(KDTree(images * scale).query(seen * scale)[1])
    return np.concatenate([cdist(part * scale, images * scale).argmin(axis=1) for part in _in_parts(seen)])


def _in_parts(rows: Array) -> list[Array]:
    return np.array_split(rows, -(-len(rows) // TRIAL_ROWS))


def _explains(guess: AffineMap, seen: Array, known: Array) -> bool:
    return bool(np.isfinite(guess.matrix).all()) and _assigned(guess, seen, known) is not None


def _assigned(guess: AffineMap, seen: Array, known: Array) -> Match | None:
    images, rounding = guess(known), guess.rounding(known)
    axes = named_stream("row matching").standard_normal((known.shape[1], SEARCH_AXES)) / rounding[:, None]
    two_nearest = KDTree(images @ axes).query(seen @ axes, k=[1, min(2, len(known))])[1]
    first, second = ((np.abs(seen - images[rows]) <= rounding).all(axis=1) for rows in two_nearest.T)
    if not (first | second).all():
        return None
    return Match(guess, np.where(first, *two_nearest.T), first != second)
