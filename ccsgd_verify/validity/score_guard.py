"""The guard of ``ccsgd`` and ``corrected_score``. It draws from streams of its own, and so changes no result."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from .._util.arrays import Array, extreme_rows
from .._util.blocks import block_length
from .._util.precision import DOUBLE, SINGLE
from .._util.quiet import quietly
from .._util.streams import named_stream
from .._util.text import vector
from ..calling.form import off_zero
from ..calling.rules import agree, require_any_type, require_rows_apart
from ..method.adapter import Form, Score, ScoreError
from ..method.noise.base import Noise
from ..subjects.rows import Rows
from .bias import NOMINAL_ROWS
from .budget import CLOSE_ROWS, SAMPLE_ROWS, SLOWER
from .examination import examine
from .samples import sample_of
from .schedule import Schedule
from .trace.dependence import Trace
from .trace.numpy import trace_score

ELSEWHERE = "cv.verify examines it in full; check_bias=False runs it as it is."

KINDS, SCORES_OF_A_KIND = 64, 4  # how many scores' schedules are remembered
SIGNATURE_RADIUS = 3.0  # times a draw of U + iV, so that a kink that has moved changes an answer


@dataclass(frozen=True)
class ScoreGuard:
    """Refuses a score for which the correction does not hold. It will be called on ``batch_size`` points at once."""

    score: Score
    trace: Trace
    noise: Noise
    batch_size: int

    @classmethod
    def of(cls, score: Score, theta: Array, w: Array, y: Array | None, noise: Noise, points: int) -> "ScoreGuard":
        """For a score that is to be called on so many ``points``, or on blocks of them if that is many."""
        batch_size = min(points, block_length(2 * max(noise.dim, score.n_params)))  # complex numbers count twice
        return cls(score, trace_score(score, theta, w, y, noise.largest_sd, [batch_size]), noise, batch_size)

    def check_first(self, theta: Array, rows: Rows, study_rows: int, place: str = "") -> None:
        """At the θ that a call starts from, where the score must also answer alike in batches of every size."""
        rows.noise.require_conjugate()
        tried, extremes = off_zero(theta, rows.z), extreme_rows(rows.z, rows.y, CLOSE_ROWS // 2)
        few, some = rows[extremes], rows[np.union1d(extremes, range(len(rows))[: CLOSE_ROWS // 2])]
        with quietly():
            if self.trace.is_entire:
                require_any_type(self.score(tried, few.z, few.y), self.score(tried, few.z + 0j, few.y))
            if self.score.form is not Form.ROW:
                points = some.z + 1j * some.offsets(named_stream("guard")).imag
                require_rows_apart(self.score, tried, points, some.y, SINGLE, self.batch_size)
        self.check(theta, rows, study_rows, place)

    def check(self, theta: Array, rows: Rows, study_rows: int, place: str = "") -> None:
        """``place`` comes before "θ = …" in a refusal."""
        if self.trace.settles(rows.noise):
            return
        sample = sample_of(rows, SAMPLE_ROWS // SLOWER if self.score.is_slow else SAMPLE_ROWS)
        sizes, tried = np.append(theta, study_rows), off_zero(theta, rows.z)
        schedule = self._schedule(tried, sample)
        if study_rows <= NOMINAL_ROWS and not schedule.is_due(sizes, sample):  # beside a large call a look is cheap
            return
        where = f"{'at' if theta.any() else 'next to'} {place}θ = {vector(theta)}"
        with way_out():
            examine(self.score, tried, sample, self.trace, study_rows, where)
            if self.trace.may_conjugate and len(sample) < len(rows):  # which it may do on a few rows only
                examine(self.score, tried, rows, self.trace, study_rows, where)
        schedule.passed(sizes, sample)

    def _schedule(self, theta: Array, sample: Rows) -> Schedule:
        """This score's, which is new if the score is new or has changed.

        A score is recognised by its trace and by its answers about the rows of its first sample. The same function may
        read a variable that has changed, and a lambda that is made anew for each step is the same score.
        """
        function = getattr(self.score.function, "func", self.score.function)  # what a partial wraps
        shapes = len(theta), sample.noise.dim, None if sample.y is None else sample.y.shape[1:]
        code: Any = getattr(function, "__code__", type(function))
        known = _known_scores(code, self.trace, shapes, type(sample.noise))
        score = self.score.tolerant
        with quietly():
            for arguments, answers, schedule in tuple(known):
                if agree(answers, score(*arguments), DOUBLE):
                    return schedule
            points, schedule = sample.z + SIGNATURE_RADIUS * sample.offsets(named_stream("signature")), Schedule()
            arguments = theta.copy(), points, sample.y
            with suppress(Exception):  # a score that cannot be recognised is examined at every call
                known.appendleft((arguments, self.score(*arguments), schedule))
        return schedule


@contextmanager
def way_out() -> Iterator[None]:
    """Tells whoever gets a refusal how to go on."""
    try:
        yield
    except ScoreError as error:
        raise ScoreError(error.message, f"{error.advice} {ELSEWHERE}", error.locations, error.cause) from None


@lru_cache(KINDS)
def _known_scores(*kind: Any) -> deque[tuple[tuple[Array, Array, Array | None], Array, Schedule]]:
    return deque(maxlen=SCORES_OF_A_KIND)
