"""Follows a recorded run from θ_1 to its result, and finds the m draws that made each step.

A loop may ask for the score more often than it needs to: to learn its shape, to log, or at both W ± iV.
So a step is right if some m of the answers at θ_t and row t lead to a θ at which row t + 1 was asked for.
Those m are searched for at one step. The steps after it mostly take the same ones, which is checked in bulk.
"""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np

from ...._util.arrays import Array
from ...._util.precision import DOUBLE, ROUNDING_ALLOWANCE, SINGLE
from ...check import Decided
from ..calling import in_single_precision
from ..equal_rows import distinct_rows
from .recording import RecordedRun
from .wiring_mistakes import wrong_point, wrong_step, wrong_v

OPERATIONS = 8  # roundings in a step besides its sum over m; any of them may be in single precision
STRIDES = (1, 2, 3)  # between the answers that count, where each draw comes with further calls
MOST_SHIFTS = 200  # unused answers at one θ and row, before the draws or after them
MOST_SUBSETS = 2000  # tried after the regular patterns: every subset of a dozen answers
GROWTH = 16  # a stretch of steps that is checked in bulk is at most this many times as long as the one before


def trace(run: RecordedRun) -> Array:
    """The draws V (T · m, d) that reach the result. Raises Decided if the run is not CCSGD with any draws."""
    with run.arguments.quoted():
        try:
            return run.q.imag[_StepTracer(run).points_used().ravel()]
        except Decided as untraced:
            raise wrong_v(run) or untraced from None


class _StepTracer:
    """A point is the index of one (θ, q, y) at which the score was asked for. Steps are indexed from 0."""

    def __init__(self, run: RecordedRun) -> None:
        arguments = run.arguments
        self.run, self.steps, self.m = run, len(arguments.w), arguments.m

        # The points of row t are run.by_row[starts[t] : starts[t + 1]].
        self.starts = np.searchsorted(run.rows[run.by_row], np.arange(self.steps + 1))

        # What each answer would add to its step, and the size to which its rounding is proportional.
        weights = arguments.step_sizes[run.rows] / self.m
        self.moves = weights[:, None] * run.answers.real
        self.sizes = weights * (np.abs(run.answers).max(axis=1) + np.abs(run.y))

        iterates = np.vstack([run.theta[run.rows > 0], run.result])
        computed = iterates[(iterates != arguments.theta0).any(axis=1)]  # θ_1 itself is exact in single precision
        self.precision = 4 * SINGLE if in_single_precision(computed).any() else ROUNDING_ALLOWANCE * DOUBLE
        self.largest_theta = np.abs(arguments.theta0).max()  # so far

    def points_used(self) -> Array:
        """The m points of each step, (T, m)."""
        theta, slack = self.run.arguments.theta0, self.precision * self.largest_theta
        stretches, t, length = [], 0, 1
        while t < self.steps:
            points = self._points(t)
            here = points[_near(self.run.theta[points], theta, slack)]
            if not len(here):
                raise wrong_point(self.run, t, theta)
            stretch = self._steps_alike(t, self._search(t, here), GROWTH * length)
            stretches.append(stretch)
            length = len(stretch)
            t += length
            ends, slacks = self._ends(stretch)
            theta, slack = ends[-1], slacks[-1]
            self.largest_theta = max(self.largest_theta, np.abs(ends).max())
        return np.concatenate(stretches)

    def _search(self, t: int, here: Array) -> Array:
        """The m of the points ``here`` that lead on to the next row, or to the result."""
        last = t + 1 == self.steps
        following = self.run.result[None] if last else self.run.theta[self._points(t + 1)]
        for choice in _choices(self.run.q.imag[here], self.m):
            (due,), (slack,) = self._ends(here[choice][None])
            if _near(following, due, slack).any():
                return here[choice]
        raise wrong_step(self.run, t, here, following)

    def _steps_alike(self, t: int, chosen: Array, most: int) -> Array:
        """The points (n, m) of step t, and of those after it that take the same calls of their own rows."""
        offsets = np.searchsorted(self._points(t), chosen)
        bounds = self.starts[t : t + most + 2]
        with_enough_calls = _leading(np.diff(bounds) > offsets.max())
        points = self.run.by_row[bounds[:with_enough_calls, None] + offsets]
        due, slack = self._ends(points)
        arrived = _near(self.run.theta[points[1:]], due[:-1, None], slack[:-1, None]).all(axis=1)
        return points[: max(_leading(np.asarray(arrived)), 1)]

    def _ends(self, points: Array) -> tuple[Array, Array]:
        """Where consecutive steps with these points (n, m) must end, and how far rounding may move each."""
        due = self.run.theta[points[:, 0]] - self.moves[points].sum(axis=1)
        largest_theta = np.maximum.accumulate(np.abs(due).max(axis=1)).clip(min=self.largest_theta)
        # The roundings of a long sum mostly cancel: 4√m of them is some 20 standard deviations.
        roundings = min(self.m, 4 * self.m**0.5) + OPERATIONS
        return due, self.precision * largest_theta + roundings * SINGLE * self.sizes[points].sum(axis=1)

    def _points(self, t: int) -> Array:
        return self.run.by_row[self.starts[t] : self.starts[t + 1]]


def _near(thetas: Array, due: Array, slack: Array | float) -> Array:
    return (np.abs(thetas - due).max(axis=-1) <= slack) & np.isfinite(slack)


def _leading(holds: Array) -> int:
    """How many are true before the first that is not."""
    return int(np.logical_and.accumulate(holds).sum())


def _choices(v: Array, m: int) -> Iterator[Array]:
    """Ways to pick m of the calls that had the imaginary parts ``v``, the likeliest first."""
    calls = np.arange(len(v))
    if len(calls) < m:  # too few draws are a fault of the sampler, which finds them repeated
        yield np.resize(calls, m)
    yield from _windows(calls, m)
    # Re g is even in V, so W − iV is the same draw as W + iV; and a call at V = 0 is no draw.
    distinct = distinct_rows(np.abs(v))
    distinct = distinct[v[distinct].any(axis=1)]
    yield from _windows(distinct, m)
    yield from map(np.array, islice(combinations(distinct, m), MOST_SUBSETS))


def _windows(calls: Array, m: int) -> Iterator[Array]:
    """Evenly spaced sets of m calls. The latest comes first, since unused calls tend to precede the draws."""
    for stride in STRIDES:
        latest = len(calls) - 1 - stride * (m - 1)
        for start in range(latest, -1, -1):
            if min(start, latest - start) <= MOST_SHIFTS:
                yield calls[start::stride][:m]
