"""Builds the compiled loop around a user's score, and trusts it only once it agrees with the plain score.

A score for a batch that agrees only when it is given one row (d,) is compiled for one row.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numba.extending import intrinsic

from ...._util.arrays import Array, take
from ...._util.quiet import quietly
from ...._util.streams import named_stream
from ...adapter import Form, ScoreError
from ...gradient import corrected_at
from ...scores import IndexScore
from ..task import Task, TrialRows
from .kernels import GRADIENT, LAST_GRADIENT, STATE_ROWS, THETA, advance, compiled, inner
from .scores import JittedScore

Kernel = Callable[..., int]

AGREEMENT = 1e-9  # the same operations in double precision, perhaps in another order
TRIAL_DRAWS = 2  # for each trial row, so that a score for a batch gets more than one point
KEPT_KERNELS = 64  # each holds its machine code, and a copy of the arrays that its score reads
USE_NUMPY = 'Use engine="numpy", or write it with the NumPy functions that numba supports.'


def checked_kernel(task: Task, trial_rows: TrialRows) -> Kernel:
    """The compiled loop for the task's score. Raises ``ScoreError`` if there is none that agrees with the score."""
    differs = False
    # numba lacks some functions on matrices, so a score for a batch may still compile for one row. That comes last,
    # because the trial rows may miss a branch in which the two differ.
    takes_a_row = task.score.form is Form.ROW or isinstance(task.score.function, IndexScore)
    for by_row in (True,) if takes_a_row else (False, True):
        try:
            with quietly():
                kernel = _kernel(JittedScore(task.score.function), by_row, task.y is not None)
                if _agrees(kernel, task, *trial_rows()):
                    return kernel
            differs = True
        except Exception as error:
            cause = error
    if differs:
        raise ScoreError("numba's version of the score gives other values than the score itself.", USE_NUMPY)
    raise ScoreError("numba cannot compile the score; its own error is the cause of this one.", USE_NUMPY) from cause


@lru_cache(KEPT_KERNELS)
def _kernel(score: JittedScore, by_row: bool, takes_y: bool) -> Kernel:
    """numba optimises a function again inside each one that calls it, so the score is called by the loop itself."""
    function = score.function

    @compiled(inline="always")
    def add(copies: Any, state: Array, w: Array, y: Array, v: Array, first: int, last: int) -> None:
        theta, q, own_y = copies
        points, at_once = 0, 1 if by_row else (last - first) * v.shape[1]
        for i in range(first, last):
            for k in range(v.shape[1]):
                own_y[points] = y[i]
                for j in range(w.shape[1]):
                    q[points, j] = complex(w[i, j], v[i, k, j])
                points += 1
                if points == at_once:
                    for j in range(len(theta)):
                        theta[j] = state[THETA, j]
                    given = 0 if by_row else slice(points)
                    answer = function(theta, q[given], own_y[given]) if takes_y else function(theta, q[given])
                    _accumulate(state, answer, points)
                    points = 0

    @compiled(no_cfunc_wrapper=True)
    def loop(copies: Any, state: Array, w: Array, y: Array, v: Array, plan: Any) -> int:
        lent = _borrowed(copies[0]), _borrowed(copies[1]), _borrowed(copies[2])
        return advance(add, lent, _borrowed(state), _borrowed(w), _borrowed(y), _borrowed(v), plan)

    def kernel(state: Array, w: Array, y: Array, v: Array, plan: Any) -> int:
        batch_size = plan[1]
        points = batch_size * v.shape[1]
        # The score may overwrite its arguments, so they are copied into these before each call.
        copies = np.empty(state.shape[1]), np.empty((points, w.shape[1]), complex), np.empty((points, *y.shape[1:]))
        return loop(copies, state, w, y, v, plan)

    return kernel


@intrinsic  # type: ignore[untyped-decorator]
def _borrowed(_: Any, array: Any) -> Any:
    """The same array with no count of references, whose upkeep would double the time of a step. The caller holds it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        view.meminfo = view.meminfo.type(None)
        return view._getvalue()

    return array(array), generate


@inner()
def _accumulate(state: Array, answer: Any, points: int) -> None:
    values = np.asarray(answer)
    if values.size != points * state.shape[1]:
        raise ValueError("the score returned another number of values than there are parameters")
    j = 0
    for value in values.flat:
        state[GRADIENT, j] += value.real
        j = j + 1 if j + 1 < state.shape[1] else 0


def _agrees(kernel: Kernel, task: Task, thetas: Array, w: Array, y: Array | None) -> bool:
    """Compares the mean over some draws, row by row. The plain score is called only if the other compiled."""
    v = task.noise.rows(np.zeros(len(w), int)).draw_v(named_stream("numba"), (len(w), TRIAL_DRAWS)).real.copy()
    states, responses = np.zeros((len(w), STATE_ROWS, thetas.shape[1])), np.zeros(len(w)) if y is None else y
    states[:, THETA] = thetas
    for i, state in enumerate(states):
        kernel(state, w[[i]], responses[[i]], v[[i]], (np.ones(1), 1, np.inf, 2, 0))
    plain = corrected_at(task.score, thetas, w[:, None], take(y, np.s_[:, None]), v[:, None])[:, 0]
    finite = np.isfinite(plain).all(axis=1)
    fast, plain = states[finite, LAST_GRADIENT] / TRIAL_DRAWS, plain[finite]
    if not finite.any():
        return False
    typical = np.median(np.abs(plain), axis=0)
    return np.allclose(fast, plain, rtol=AGREEMENT, atol=AGREEMENT * typical)
