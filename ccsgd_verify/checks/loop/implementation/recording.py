"""A run of a loop with a score that keeps what it is asked."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ...._util.arrays import Array
from ...._util.streams import named_stream
from ....subjects.loops import Loop
from ..calling import ROUNDING, LoopArguments, LoopSeed


class RecordedRun:
    """Runs the loop once. Raises Decided if it raises, or returns no θ.

    Attributes
    ----------
    result
        What the loop returned.
    theta, q, y, answers
        Each point at which it asked for the score, in order, and what it was told.
    rows
        For each point, the row of the data whose W and Y it has, or −1.
    by_row
        The indices of the points, sorted by their rows, and within a row in the order of the calls.
    """

    def __init__(self, run: Loop, arguments: LoopArguments, seed: LoopSeed) -> None:
        self.arguments, self.p, self.d = arguments, len(arguments.theta0), len(arguments.cov)
        self.v_length = np.sqrt(np.trace(arguments.cov))
        # No entry of A is near zero, and Im A'q is of order 1: draws get clearly different answers, and none overflows.
        stream, shape = named_stream("recorder"), (self.d, self.p)
        mixing = stream.uniform(0.5, 1, shape) * stream.choice([-1, 1], shape) / (self.v_length or 1.0)
        # A point is kept as one row (θ, q, y), whose product with these is θ + A'q.
        self._weights = np.vstack([np.eye(self.p), mixing, np.zeros(self.p)]).astype(complex)
        self._asked = [np.empty((0, len(self._weights)), complex)]
        self._told = [np.empty((0, self.p), complex)]

        self.result = arguments.result_of(partial(run, self.score), seed)

        points = np.concatenate(self._asked)
        self.theta, self.q, self.y = points[:, : self.p].real, points[:, self.p : -1], points[:, -1]
        self.answers, self.rows = np.concatenate(self._told), self._rows()
        self.by_row = np.argsort(self.rows, kind="stable")

    def score(self, theta: ArrayLike, q: ArrayLike, y: ArrayLike) -> Array:
        """g(θ; q, y) = y · sin(θ + A'q): pure, entire and real on real q, as a loop may assume of any score.

        Every argument moves the answer, so an update shows which of the calls went into it.
        """
        q = np.asarray(q)
        if q.shape[-1:] != (self.d,):
            raise ValueError(f"the score takes q of shape ({self.d},) or (k, {self.d}), got {q.shape}")
        points = np.empty((*q.shape[:-1], len(self._weights)), complex)
        points[..., : self.p], points[..., self.p : -1], points[..., -1] = theta, q, y
        self._asked.append(points.reshape(-1, len(self._weights)))
        answers = np.sin(points @ self._weights) * points[..., -1:]
        self._told.append(answers.reshape(-1, self.p).copy())  # the loop may overwrite its own
        return answers if q.dtype.kind == "c" else answers.real

    def same_w(self, q: Array, w: Array) -> Array:
        """Whether the real part of each q is that row of w. A complex square root of Ω puts some 1e-8 of V there."""
        return (np.abs(q.real - w) <= ROUNDING * (1 + self.v_length)).all(axis=-1)

    def _rows(self) -> Array:
        responses = np.asarray(self.arguments.y)
        order = np.argsort(responses)
        rows = order.take(np.searchsorted(responses[order], self.y.real), mode="clip")
        matches = (responses[rows] == self.y) & self.same_w(self.q, self.arguments.w[rows])
        return np.where(matches, rows, -1)
