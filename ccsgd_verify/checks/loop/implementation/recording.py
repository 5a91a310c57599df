"""A score that keeps what it is asked."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ...._util.arrays import Array
from ...._util.streams import named_stream
from ....subjects.loops import Loop
from ..calling import Inputs, LoopSeed, call

# A complex square root of a singular Ω puts some 1e-8 of V into the real part.
REAL_PART_ROUNDING = 1e-6


class Recorder:
    """g(θ; q, y) = y · sin(θ + A'q): pure, entire and real on real q, as a loop may assume of any score.

    Every argument moves the answer, so an update shows which of the calls went into it.
    """

    def __init__(self, inputs: Inputs) -> None:
        self.p, self.d = len(inputs.theta0), len(inputs.cov)
        # Im A'q is then of order 1: draws get clearly different answers, and none overflows.
        mixing = _mixing(self.d, self.p) / np.sqrt(np.trace(inputs.cov) or 1.0)
        # A call is kept as one row (θ, q, y), whose product with these is θ + A'q.
        self.weights = np.vstack([np.eye(self.p), mixing, np.zeros(self.p)]).astype(complex)
        self.asked = [np.empty((0, len(self.weights)), complex)]

    def __call__(self, theta: ArrayLike, q: ArrayLike, y: ArrayLike) -> Array:
        q = np.asarray(q)
        if q.shape[-1:] != (self.d,):
            raise ValueError(f"the score takes q of shape ({self.d},) or (k, {self.d}), got {q.shape}")
        rows = np.empty((*q.shape[:-1], len(self.weights)), complex)
        rows[..., : self.p], rows[..., self.p : -1], rows[..., -1] = theta, q, y
        self.asked.append(rows.reshape(-1, len(self.weights)))
        answers = self.answers(rows)
        return answers if q.dtype.kind == "c" else answers.real

    def answers(self, rows: Array) -> Array:
        return np.sin(rows @ self.weights) * rows[..., -1:]  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Recording:
    """One run: what it returned, and each point at which it asked for the score, in order."""

    inputs: Inputs
    returned: object
    theta: Array
    q: Array
    y: Array
    answers: Array

    @classmethod
    def of(cls, run: Loop, inputs: Inputs, seed: LoopSeed) -> Self:
        """Runs the loop with a recording score."""
        recorder = Recorder(inputs)
        returned = call(partial(run, recorder), inputs, seed)
        rows, p = np.concatenate(recorder.asked), recorder.p
        return cls(inputs, returned, rows[:, :p].real, rows[:, p:-1], rows[:, -1], recorder.answers(rows))

    def rows(self) -> Array:
        """For each point, the row of the data whose W and Y it has, or −1."""
        responses = np.asarray(self.inputs.y)
        order = np.argsort(responses)
        places = np.searchsorted(responses[order], self.y.real).clip(max=len(order) - 1)
        rows = order[places]
        matches = (responses[rows] == self.y) & self.same_w(self.q, self.inputs.w[rows])
        return np.where(matches, rows, -1)

    def same_w(self, q: Array, w: Array) -> Array:
        """Whether the real part of each q is that row of w."""
        rounding = REAL_PART_ROUNDING * (1 + np.sqrt(np.trace(self.inputs.cov)))
        return np.asarray((np.abs(q.real - w) <= rounding).all(axis=-1))


@cache
def _mixing(*shape: int) -> Array:
    """The matrix A, with no entry near zero."""
    stream = named_stream("recorder")
    return np.asarray(stream.uniform(0.5, 1, shape) * stream.choice([-1, 1], shape))
