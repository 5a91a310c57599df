"""Refuses a score whose bias matters, at the values of θ that a call starts from and arrives at.

The check draws from a stream of its own, and so leaves the caller's random numbers and results as they are.
"""

import numpy as np

from ..._util.arrays import Array, ratio
from ..._util.precision import DOUBLE
from ..._util.quiet import quietly
from ..._util.streams import named_stream
from ..._util.text import vector
from ..adapter import Score, ScoreError, ScoreFunction
from ..form_detection import off_zero
from ..locating.circles import not_holomorphic_at
from ..noise.base import Noise
from ..scores import exponential_loss, least_squares, poisson
from .defect import SCREEN_POINTS, Flaw, find_defect
from .growth import outgrows_the_noise
from .memory import Memory, memory_of
from .sample import NoisyRows
from .size import POINTS_PER_DRAW, MeanBias, measure_bias

FEWEST_CIRCLES, MOST_CIRCLES = 32, 512
ROWS_PER_CIRCLE = 16 * SCREEN_POINTS  # between those limits, the circles cost a sixteenth of a pass over the data
LARGE_CALL = FEWEST_CIRCLES * ROWS_PER_CIRCLE  # rows, beside which a check is cheap and so is never left out
# Where a score was found sound, the check returns once calls have done this many times its work.
WORK_BETWEEN_CHECKS = 32
CALL_POINTS = 256  # the work of a call, however few its rows
# A fault in the imaginary part is there at any θ, and grows with it. Its size is judged where θ'z is of order 1.
FURTHER_FROM_ZERO = 10

ELSEWHERE = "cv.verify examines a score in full; check_bias=False runs it as it is."


def needs_check(score: ScoreFunction, noise: Noise) -> bool:
    """No noise means no bias, three built-in scores are known to be entire, and a Score is its caller's to judge."""
    known = any(score is entire for entire in (least_squares, poisson, exponential_loss)) or isinstance(score, Score)
    return noise.rank > 0 and not known


def require_unbiased(score: Score, theta: Array, sample: NoisyRows, place: str = "") -> Memory:
    """Raises ``ScoreError`` if the bias matters at θ, where a call starts. Returns what is known of the score."""
    with quietly():
        memory = memory_of(score, theta, sample)
        memory.credit = 0 if sample.total > LARGE_CALL else memory.credit - max(sample.total, CALL_POINTS)
        _check_unless_known(score, theta, sample, memory, place)
    return memory


class RunCheck:
    """The check of a run: at θ_1 on the first piece of the data, and at the result on a sample of all pieces."""

    def __init__(self, score: Score, theta0: Array, first_piece: NoisyRows) -> None:
        self.score, self.sample = score, first_piece
        self.memory = require_unbiased(score, theta0, first_piece, "the start, ")

    def add(self, piece: NoisyRows) -> None:
        self.sample = self.sample.joined(piece)

    def at_result(self, last: Array, average: Array) -> None:
        """Last iterates (R, p) scatter, so of many replicates a typical one is checked, and the largest average."""
        with quietly():
            typical = np.argsort(np.vecdot(last, last))[len(last) // 2]
            largest = np.argmax(np.vecdot(average, average))
            thetas = np.array([last[typical], average[largest]])
            if self.sample.total > LARGE_CALL:
                self.memory.credit = 0
            if not self.memory.vouches_for(thetas, self.sample):
                for theta in thetas:
                    _check_unless_known(self.score, theta, self.sample, self.memory, "the result, ")


def _check_unless_known(score: Score, theta: Array, sample: NoisyRows, memory: Memory, place: str) -> None:
    """Checks growth, then circles, then the size of any bias. ``place`` comes before "θ = …" in a refusal."""
    if memory.vouches_for(theta[None], sample):
        return
    rng, tried = named_stream("bias check"), off_zero(theta, sample.w)
    circles = min(max(sample.total // ROWS_PER_CIRCLE, FEWEST_CIRCLES), MOST_CIRCLES)
    work = FEWEST_CIRCLES * SCREEN_POINTS  # in evaluations of the score at one point
    if outgrows_the_noise(score, tried, sample, rng):
        raise ScoreError(
            f"At this noise the corrected score has no mean, {_where(theta, place)}. It grows faster off the real "
            "axis than the noise's density falls, as a kernel does that is narrower than the noise.",
            f"Use a score that varies more slowly with z. {ELSEWHERE}",
        )
    if defect := find_defect(score, tried, sample.with_extremes(circles), rng):
        cause, circle = defect
        if not theta.any() and cause in (Flaw.DROPPED, Flaw.CONJUGATED):
            tried = FURTHER_FROM_ZERO * tried
        bias = measure_bias(score, tried, sample.as_clean_rows(), rng)
        if bias.matters.any() or (cause is Flaw.POLE and bias.unsettled):
            culprits = not_holomorphic_at(circle, DOUBLE)
            raise _refusal(cause, bias, _where(theta, place)).arising_at(tuple(found.location for found in culprits))
        work += POINTS_PER_DRAW * bias.draws
    memory.record(theta, sample, WORK_BETWEEN_CHECKS * work)


def _where(theta: Array, place: str) -> str:
    return f"{'at' if theta.any() else 'next to'} {place}θ = {vector(theta)}"


def _refusal(cause: Flaw, bias: MeanBias, where: str) -> ScoreError:
    if bias.matters.any():
        worst = np.argmax(np.where(bias.matters, ratio(np.abs(bias.mean), bias.tolerance), 0))
        size = f"is biased by {abs(bias.mean[worst]) / bias.sd[worst]:.1%} of the score's standard deviation"
    else:
        size = "is so heavy-tailed that its mean does not settle, and may be biased by any amount"
    finding, remedy = cause.value
    return ScoreError(f"At this noise the corrected score {size}, {where}. {finding}", f"{remedy} {ELSEWHERE}")
