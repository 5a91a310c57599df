"""Finds out how a score wants to be called, by comparing its answers on a few trial rows."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache, partial
from itertools import count
from typing import Any

import numpy as np

from .._util.arrays import Array, extreme_rows, take
from .._util.precision import DOUBLE, SINGLE
from .._util.quiet import quietly
from .._util.source import where_raised
from .._util.streams import named_stream
from .._util.text import describe_error, kind_of
from ..method import scores
from ..method.adapter import Form, Score, ScoreError, ScoreFunction
from .locating.rules import REPEATS, returns_at
from .rules import UNUSUAL_ROWS, agree, answers, broadcasts, coupled_rows, precision_of, require_deterministic

FEWEST_ROWS = 5
# The score's precision has not been measured yet, so two digits are allowed for terms that cancel.
ASSUMED_PRECISION = 100 * DOUBLE
# A trial θ moves by up to NEARBY of itself, and by as much more as moves θ'z by up to INDEX_STEP.
NEARBY, INDEX_STEP = 0.01, 0.3

HOW_IT_IS_CALLED = (
    "It is called as score(theta, z) or score(theta, z, y). Give θ its full length (n_params in a Problem). "
    "y arrives as floats, with shape (n,) if it is one column: index with y.astype(int)."
)

Answer = Array | Exception  # the values, or what the score raised, or a _WrongAnswer


class CallError(ScoreError):
    """The score raised, both on a batch and on one row. It may want other arguments than it was given."""


class _WrongAnswer(ScoreError):
    """The score returned something other than one row of numbers for each observation."""


def adapt(
    function: ScoreFunction,
    theta: Array,
    z: Array,
    y: Array | None,
    width: int | None = None,
    *,
    one_theta: bool = False,
    is_loss: bool = False,
) -> Score:
    """``function`` in the fastest form that agrees with the slower ones, tried near θ on rows of z and y.

    That a call returns the right shape proves little, because NumPy broadcasts. So the rows are given as
    one batch, one by one, and in batches of one, and a form is taken only if the values are the same.
    ``width`` is the number of values per row, if that is not the length of θ. With ``one_theta`` the caller
    has no use for a θ per row, and that form is not tried. ``is_loss`` is as in a ``Score``.
    """
    if isinstance(function, Score):
        return function
    if not callable(function):
        raise TypeError(f"score must be a function of (theta, z) or (theta, z, y), got {function!r}.")
    width = width or len(theta)
    other_axes = (z.shape[1], len(theta), width, *(() if y is None else y.shape[1:]))
    n = next(n for n in count(FEWEST_ROWS) if n not in other_axes)  # or a wrong axis would fit
    score = Score(function, Form.BATCH, width, is_loss=is_loss)
    with quietly():
        if _row_or_batch(score, *trial_inputs(theta, z, y, n)) is Form.ROW:
            return replace(score, form=Form.ROW)
        if not one_theta:
            thetas, z, y = unusual_inputs(theta, z, y)
            if broadcasts(score, thetas, z[:, None], take(y, np.s_[:, None]), ASSUMED_PRECISION):
                return replace(score, form=Form.BROADCAST)
    return score


def adapt_for_correction(function: ScoreFunction, theta: Array, w: Array, y: Array | None, *, one_theta: bool) -> Score:
    """As ``adapt``, and refuses a function that takes no complex z."""
    built_in = any(function is getattr(scores, name) for name in scores.__all__)
    if built_in and y is not None and y.ndim == 1 and len(theta) == w.shape[1]:  # whose form is known
        return Score(function, Form.BROADCAST, len(theta))
    score = adapt(function, theta, w, y, one_theta=one_theta)
    if score is not function:
        with quietly():
            answers(score, theta, w[:1] + 0j, take(y, slice(1)))
    return score


def _row_or_batch(score: Score, thetas: Array, z: Array, y: Array | None) -> Form:
    ask = partial(_ask, score, thetas[0], z)
    as_batch, by_row = partial(ask, y, [slice(None)]), partial(ask, y, range(len(z)))
    batch = as_batch()
    if isinstance(batch, Exception):
        if isinstance(rows := by_row(), Exception):
            raise _unusable(score.noun, batch, rows, as_batch)
        require_deterministic(score, by_row, rows)
        return Form.ROW
    require_deterministic(score, as_batch, batch)

    alone, close = ask(y, np.arange(len(z))[:, None]), max(precision_of(batch), ASSUMED_PRECISION)
    if _agree(batch, alone, close) or _agree(batch, rows := by_row(), close):
        return Form.BATCH
    # A mean over the batch ignores the order of the rows; z[0], meant as a coordinate, does not.
    if not isinstance(rows, Exception) and not _agree(batch[::-1], ask(y, [np.s_[::-1]]), close):
        return Form.ROW
    # Written for one row, with a sum that swallows a whole batch; but one row has no use for a mean of y.
    other_y = batch if y is None else ask(np.concatenate([y[:1], 2 * y[1:] + 1]), [slice(None)])
    if _agree(rows, alone, SINGLE) and (isinstance(other_y, Exception) or agree(batch[:1], other_y[:1], SINGLE)):
        return Form.ROW
    # Computed in single precision, and returned in double.
    if _agree(batch, rows, SINGLE) or _agree(batch, alone, SINGLE):
        return Form.BATCH
    for _ in range(REPEATS):
        require_deterministic(score, as_batch, batch)
    raise coupled_rows(score, thetas[0], z, y)


def trial_inputs(theta: Array, z: Array, y: Array | None, n: int) -> tuple[Array, Array, Array | None]:
    """n rows, each with a θ of its own near ``theta``; at θ = 0 most mistakes cancel."""
    rows, shares = _trial_plan(len(z), n, len(theta))
    z = z[rows]
    reach = NEARBY * np.abs(theta) + INDEX_STEP / (1 + np.abs(z).sum(axis=1).max())
    if (z == z[0]).all():  # equal rows, and above all zeros, would make every form agree
        z = z + NEARBY * (1 + np.abs(z)) * named_stream("equal rows").random(z.shape)
    return theta + reach * shares, z, take(y, rows)


@lru_cache  # a loop asks for the same at every step
def _trial_plan(among: int, n: int, p: int) -> tuple[Array, Array]:
    """n evenly spaced rows, and for each the share of its reach that each parameter moves."""
    return np.linspace(0, among - 1, n).round().astype(int), named_stream("forms").uniform(0.2, 1, (n, p))


def unusual_inputs(theta: Array, z: Array, y: Array | None) -> tuple[Array, Array, Array | None]:
    """The same with the extreme rows among them, on which a rare branch is likeliest to be taken."""
    rows = np.append(np.linspace(0, len(z) - 1, UNUSUAL_ROWS).astype(int), extreme_rows(z, y, UNUSUAL_ROWS))
    return trial_inputs(theta, z[rows], take(y, rows), len(rows))


def off_zero(theta: Array, z: Array) -> Array:
    """θ, or a trial value next to it if it is zero."""
    return theta if theta.any() else trial_inputs(theta, z, None, FEWEST_ROWS)[0][0]


def _ask(score: Score, theta: Array, z: Array, y: Array | None, parts: Iterable[Any]) -> Answer:
    """The function's answers as rows, from a call on each of some ``parts`` of the rows, or the first failure."""
    found = []
    for part in parts:
        shape = (*z[part].shape[:-1], score.n_params)
        try:
            returned = score.function(theta.copy(), *(data[part].copy() for data in (z, y) if data is not None))
            answer = np.array(returned)
        except Exception as error:
            return error
        if answer.dtype.kind not in "biufc":
            return _WrongAnswer(f"returned {kind_of(returned)}, which is not an array of numbers")
        if shape not in (answer.shape, (*answer.shape, 1)):
            return _WrongAnswer(
                f"returned shape {answer.shape}, not {shape}",
                "Return one row of n_params values per observation, with no mean or sum over the batch. In place of "
                "Cox's partial likelihood, fit a piecewise exponential model, as under 'Survival' in docs/fitting.md.",
            )
        found.append(answer.reshape(-1, score.n_params))
    return np.concatenate(found)


def _agree(first: Answer, second: Answer, precision: float) -> bool:
    if isinstance(first, Exception) or isinstance(second, Exception):
        return False
    return agree(first, second, precision)


def _unusable(noun: str, batch: Exception, row: Exception, as_batch: Callable[[], Answer]) -> ScoreError:
    on_batch, on_row = (
        failure.message if isinstance(failure, _WrongAnswer) else f"raised {describe_error(failure)}"
        for failure in (batch, row)
    )
    message = f"Given a batch, the {noun} {on_batch}; given one observation, it {on_row}."
    message = f"The {noun} {on_batch}." if on_batch == on_row else message
    if isinstance(batch, _WrongAnswer):
        return ScoreError(message, batch.advice or HOW_IT_IS_CALLED).arising_at(returns_at(as_batch))
    if isinstance(row, _WrongAnswer):
        return ScoreError(message, row.advice or HOW_IT_IS_CALLED, where_raised(batch))
    return CallError(message, HOW_IT_IS_CALLED, where_raised(batch) or where_raised(row))
