"""Finds out how a score wants to be called, by comparing its answers on a few trial rows."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import count

import numpy as np

from .._util.arrays import Array, extreme_rows, take
from .._util.precision import DOUBLE, SINGLE
from .._util.quiet import quietly
from .._util.source import where_raised
from .._util.streams import named_stream
from .._util.text import describe_error, kind_of
from ..method import scores
from ..method.adapter import Form, Score, ScoreError, ScoreFunction
from .locating.rules import returns_at
from .rules import agree, broadcasts, coupled_rows, precision_of, require_complex_input, require_deterministic

FEWEST_ROWS = 5
UNUSUAL_ROWS = 16  # extreme ones at most, beside as many others
# The score's precision has not been measured yet, so two digits are allowed for terms that cancel.
ASSUMED_PRECISION = 100 * DOUBLE
REPEATS = 30  # before rows are blamed: on so few of them, two calls with dropout often agree by luck
# A trial θ moves by up to this share of itself, and by as much more as moves θ'z by up to INDEX_STEP.
THETA_SHARE, INDEX_STEP = 0.1, 0.3
EQUAL_ROWS_STEP = 0.01  # equal rows, and above all zeros, would make every form agree

Answer = Array | Exception  # the values, or what the score raised, or a _WrongAnswer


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
) -> Score:
    """``function`` in the fastest form that agrees with the slower ones, tried near θ on rows of z and y.

    That a call returns the right shape proves little, because NumPy broadcasts. So the rows are given as
    one batch, one by one, and in batches of one, and a form is taken only if the values are the same.
    ``width`` is the number of values per row, if that is not the length of θ. With ``one_theta`` the caller
    has no use for a θ per row, and that form is not tried.
    """
    if isinstance(function, Score):
        return function
    if not callable(function):
        raise TypeError(f"score must be a function of (theta, z) or (theta, z, y), got {function!r}.")
    width = width or len(theta)
    other_axes = (z.shape[1], len(theta), width, *(() if y is None else y.shape[1:]))
    n = next(n for n in count(FEWEST_ROWS) if n not in other_axes)  # or a wrong axis would fit
    thetas, z, y = trial_inputs(theta, z, y, n)

    def ask(rows: int | slice, shape: tuple[int, ...]) -> Answer:
        return _ask(function, thetas[0], z[rows], take(y, rows), (*shape, width))

    def as_batch() -> Answer:
        return ask(slice(None), (n,))

    def by_row() -> Answer:
        return _stack(ask(row, ()) for row in range(n))

    with quietly():
        batch = as_batch()
        if isinstance(batch, Exception):
            if isinstance(rows := by_row(), Exception):
                raise _unusable(_in_words(batch), _in_words(rows), as_batch)
            require_deterministic(by_row, rows)
            return Score(function, Form.ROW, width)
        require_deterministic(as_batch, batch)

        alone = _stack(ask(slice(row, row + 1), (1,)) for row in range(n))
        close = max(precision_of(batch), ASSUMED_PRECISION)
        if _agree(batch, alone, close) or _agree(batch, rows := by_row(), close):
            score = Score(function, Form.BROADCAST, width)
            if not one_theta and broadcasts(score, thetas, z[:, None], take(y, np.s_[:, None]), close):
                return score
            return Score(function, Form.BATCH, width)
        # A mean over the batch ignores the order of the rows; z[0], meant as a coordinate, does not.
        backwards = ask(np.s_[::-1], (n,))
        if not isinstance(rows, Exception) and not _agree(batch[::-1], backwards, close):
            return Score(function, Form.ROW, width)
        # Written for one row, with a sum that swallows a whole batch; but one row has no use for a mean of y.
        if _agree(rows, alone, SINGLE) and not _reads_other_responses(function, thetas[0], z, y, batch):
            return Score(function, Form.ROW, width)
        # Computed in single precision, and returned in double.
        if _agree(batch, rows, SINGLE) or _agree(batch, alone, SINGLE):
            return Score(function, Form.BATCH, width)
        for _ in range(REPEATS):
            require_deterministic(as_batch, batch)
    raise coupled_rows(Score(function, Form.BATCH, width), thetas[0], z, y)


def adapt_for_correction(function: ScoreFunction, theta: Array, w: Array, y: Array | None, *, one_theta: bool) -> Score:
    """As ``adapt``, and refuses a function that takes no complex z."""
    built_in = any(function is getattr(scores, name) for name in scores.__all__)
    if built_in and y is not None and y.ndim == 1 and len(theta) == w.shape[1]:  # whose form is known
        return Score(function, Form.BROADCAST, len(theta))
    score = adapt(function, theta, w, y, one_theta=one_theta)
    if score is function:
        return score
    with quietly():
        require_complex_input(score, theta, w[:1] + 0j, take(y, slice(1)))
        if score.form is Form.BROADCAST:
            thetas, z, y = unusual_inputs(theta, w, y)
            if not broadcasts(score, thetas, z[:, None], take(y, np.s_[:, None]), SINGLE):
                return replace(score, form=Form.BATCH)
    return score


def trial_inputs(theta: Array, z: Array, y: Array | None, n: int) -> tuple[Array, Array, Array | None]:
    """n rows, each with a θ of its own near ``theta``; at θ = 0 most mistakes cancel."""
    rows = np.rint(np.arange(n) * ((len(z) - 1) / (n - 1))).astype(int)
    z = z[rows]
    theta_shares, z_shares = _fixed_shares(n, len(theta), z.shape[1])
    largest_row = np.abs(z).sum(axis=1).max()
    reach = THETA_SHARE * np.abs(theta) + INDEX_STEP / (1 + largest_row)
    if (z == z[0]).all():
        z = z + EQUAL_ROWS_STEP * (1 + np.abs(z)) * z_shares
    return theta + reach * theta_shares, z, take(y, rows)


def unusual_inputs(theta: Array, z: Array, y: Array | None) -> tuple[Array, Array, Array | None]:
    """The same with the extreme rows among them, on which a rare branch is likeliest to be taken."""
    rows = np.append(np.linspace(0, len(z) - 1, UNUSUAL_ROWS).astype(int), extreme_rows(z, y, UNUSUAL_ROWS))
    return trial_inputs(theta, z[rows], take(y, rows), len(rows))


def off_zero(theta: Array, z: Array) -> Array:
    """θ, or a trial value next to it if it is zero."""
    return theta if theta.any() else np.asarray(trial_inputs(theta, z, None, FEWEST_ROWS)[0][0])


@lru_cache(16)
def _fixed_shares(n: int, parameters: int, dim: int) -> tuple[Array, Array]:
    stream = named_stream("forms")
    return stream.uniform(0.2, 1, (n, parameters)), stream.random((n, dim))


def _reads_other_responses(function: ScoreFunction, theta: Array, z: Array, y: Array | None, batch: Array) -> bool:
    if y is None:
        return False
    again = _ask(function, theta, z, np.concatenate([y[:1], 2 * y[1:] + 1]), batch.shape)
    return not isinstance(again, Exception) and not _agree(batch[:1], again[:1], SINGLE)


def _ask(function: ScoreFunction, theta: Array, z: Array, y: Array | None, shape: tuple[int, ...]) -> Answer:
    """The function's answer as rows, or why it is not of this shape."""
    arguments = [argument.copy() for argument in (theta, z, y) if argument is not None]
    try:
        returned = function(*arguments)
        answer = np.array(returned)
    except Exception as error:
        return error
    if answer.dtype.kind not in "biufc":
        return _WrongAnswer(f"returned {kind_of(returned)}, which is not an array of numbers")
    if answer.shape != shape and (*answer.shape, 1) != shape:
        return _WrongAnswer(
            f"returned shape {answer.shape}, not {shape}",
            "Return one row of n_params values per observation, with no mean or sum over the batch.",
        )
    return answer.reshape(-1, shape[-1])


def _stack(answers: Iterable[Answer]) -> Answer:
    """The answers as rows, or the first error."""
    rows = []
    for answer in answers:
        if isinstance(answer, Exception):
            return answer
        rows.append(answer)
    return np.concatenate(rows)


def _agree(first: Answer, second: Answer, precision: float) -> bool:
    if isinstance(first, Exception) or isinstance(second, Exception):
        return False
    return agree(first, second, precision)


def _in_words(failure: Exception) -> ScoreError:
    """Left until the score is refused, because most scores fail in one form and reading their source takes time."""
    if isinstance(failure, _WrongAnswer):
        return failure
    return ScoreError(f"raised {describe_error(failure)}", locations=where_raised(failure))


def _unusable(batch: ScoreError, rows: ScoreError, as_batch: Callable[[], Answer]) -> ScoreError:
    if isinstance(batch, _WrongAnswer) and (returns := returns_at(as_batch)):
        placed = ScoreError(f"{batch.message} ({returns[0]})", batch.advice, returns)
        batch, rows = placed, placed if rows.message == batch.message else rows
    if batch.message == rows.message:
        message = f"The score {batch.message}."
    else:
        message = f"Given a batch, the score {batch.message}; given one observation, it {rows.message}."
    check_inputs = (
        "It is called as score(theta, z) or score(theta, z, y). Give θ its full length (n_params in a Problem). "
        "y arrives as floats, with shape (n,) if it is one column: index with y.astype(int)."
    )
    return ScoreError(message, batch.advice or rows.advice or check_inputs, batch.locations or rows.locations)
