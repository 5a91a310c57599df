"""Remembers where a score was lately found sound, so that a loop of small calls seldom repeats the check.

A score is recognised by its answers at a few points, because the same function may read a variable that has
changed, and a lambda that is made anew for each step is the same score.
"""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ..._util.arrays import Array
from ..._util.precision import DOUBLE
from ..._util.streams import named_stream
from ..adapter import Score
from ..form_detection import off_zero
from ..score_rules import agree
from .sample import NoisyRows

KINDS, SCORES_OF_A_KIND = 64, 4  # how many scores are remembered
SIGNATURE_POINTS = 16
SIGNATURE_RADIUS = 3.0  # times a draw of U + iV, so that a kink that has moved changes an answer

# How far past the values already checked a call may go, as a share of those values.
SIZE_MARGIN = 0.1  # the sizes of θ and of the noise, in which the bias of a pole is steep
PARAMETER_MARGIN = 0.5  # a single parameter
DATA_MARGIN = 1.0  # a column of the data, as a share of its range


class Ranges:
    """For each of some quantities, the interval of its values that were checked, and a wider one that is trusted."""

    def __init__(self, margin: float, *, of_width: bool = False) -> None:
        self.margin, self.of_width = margin, of_width
        self.checked = np.array([[np.inf], [-np.inf]])
        self.trusted = self.checked

    def cover(self, rows: Array) -> bool:
        low, high = self.trusted
        return bool(((low <= rows) & (rows <= high)).all())

    def include(self, rows: Array) -> None:
        low, high = np.minimum(self.checked[0], rows.min(axis=0)), np.maximum(self.checked[1], rows.max(axis=0))
        below, above = (high - low, high - low) if self.of_width else (np.abs(low), np.abs(high))
        self.checked = np.array([low, high])
        self.trusted = np.array([low - self.margin * below, high + self.margin * above])


@dataclass(frozen=True)
class Signature:
    """A score's answers to some arguments."""

    arguments: tuple[Array, Array, Array | None]
    answers: Array

    def matches(self, score: Score) -> bool:
        try:
            return agree(self.answers, score(*self.arguments), DOUBLE)
        except Exception:  # another score need not accept these rows
            return False


class Memory:
    """What is known of one score. ``credit`` is the work, in points, that may be done before its next check."""

    def __init__(self) -> None:
        self.credit = 0
        self.parameters, self.sizes = Ranges(PARAMETER_MARGIN), Ranges(SIZE_MARGIN)
        self.data = Ranges(DATA_MARGIN, of_width=True)

    def vouches_for(self, thetas: Array, sample: NoisyRows) -> bool:
        """Whether each θ (k, p), with these rows and their noise, is close to what was checked."""
        return self.credit > 0 and all(ranges.cover(rows) for ranges, rows in self._quantities(thetas, sample))

    def record(self, theta: Array, sample: NoisyRows, credit: int) -> None:
        """Notes a check that the score passed."""
        for ranges, rows in self._quantities(theta[None], sample):
            ranges.include(rows)
        self.credit = credit

    def _quantities(self, thetas: Array, sample: NoisyRows) -> list[tuple[Ranges, Array]]:
        return [(self.parameters, thetas), (self.sizes, _sizes(thetas, sample)), (self.data, sample.extent)]


def memory_of(score: Score, theta: Array, sample: NoisyRows) -> Memory:
    """The memory of this score, which is empty if the score is new or has changed."""
    function = getattr(score.function, "func", score.function)  # what a partial wraps
    code: Any = getattr(function, "__code__", type(function))
    response = None if sample.y is None else sample.y.shape[1:]
    known = _known_scores(code, len(theta), sample.noise.dim, response, type(sample.noise))
    for signature, memory in tuple(known):
        if signature.matches(score):
            return memory

    rows, memory = sample.some(SIGNATURE_POINTS), Memory()
    points = rows.w + SIGNATURE_RADIUS * rows.offsets(named_stream("signature"))
    arguments = off_zero(theta, sample.w).copy(), points, rows.y
    with suppress(Exception):  # a score that cannot be recognised is checked at every call
        known.appendleft((Signature(arguments, score(*arguments)), memory))
    return memory


@lru_cache(KINDS)
def _known_scores(*kind: Any) -> deque[tuple[Signature, Memory]]:
    return deque(maxlen=SCORES_OF_A_KIND)


def _sizes(thetas: Array, sample: NoisyRows) -> Array:
    """For each θ: its length, and the noise's sd in θ'z (or else in the sum of the columns) and in each column."""
    noise, dim = sample.noise, sample.noise.dim
    sds = noise.sd.reshape(-1, dim)
    loadings = noise.loadings(thetas if thetas.shape[1] == dim else np.ones((1, dim)))
    loadings = loadings.reshape(len(sds), *loadings.shape[-2:])
    variances = np.empty((len(thetas), dim + 2))
    variances[:, 0] = np.vecdot(thetas, thetas)
    variances[:, 1] = np.einsum("nkr,nkr->k", loadings, loadings) / len(sds)
    variances[:, 2:] = np.einsum("nd,nd->d", sds, sds) / len(sds)
    return np.sqrt(variances)
