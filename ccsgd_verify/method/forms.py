"""Finds out how a score wants to be called, by comparing its answers on probe inputs."""

from collections.abc import Callable
from itertools import count

import numpy as np

from .adapter import Form, Score, ScoreError, ScoreFunction, quietly
from .arguments import Array, take
from .streams import named_stream

# A batch and its rows may be summed in another order; this allows for that even in single precision.
AGREEMENT = 1e-4

Answer = Array | ScoreError


def adapt(
    function: ScoreFunction, theta: Array, z: Array, y: Array | None, width: int | None = None
) -> Score:
    """``function`` in the fastest form that agrees with the slower ones, tried near θ on rows of z and y.

    ``width`` is the number of values per row, if that is not the length of θ.
    """
    if isinstance(function, Score):
        return function
    if not callable(function):
        raise TypeError(f"score must be a function of (theta, z) or (theta, z, y), got {function!r}.")
    width = width or len(theta)
    thetas, z, y = _probe_inputs(theta, z, y)
    n = len(z)

    def ask(theta: Array, rows: int | slice, shape: tuple[int, ...]) -> Answer:
        return _ask(function, theta, z[rows], take(y, rows), (*shape, width))

    def as_batch() -> Answer:
        return ask(thetas[0], slice(None), (n,))

    def by_row() -> Answer:
        return _stack([ask(thetas[0], row, ()) for row in range(n)])

    def in_batches_of_one(thetas: Array) -> Answer:
        return _stack([ask(thetas[row], slice(row, row + 1), (1,)) for row in range(n)])

    with quietly():
        batch, rows = as_batch(), by_row()
        if isinstance(batch, ScoreError):
            if isinstance(rows, ScoreError):
                raise _unusable(batch, rows)
            _require_repeatable(by_row, rows)
            return Score(function, Form.ROW, width)
        _require_repeatable(as_batch, batch)
        alone = in_batches_of_one(thetas[[0] * n])
        if _agree(batch, rows) or _agree(batch, alone):
            broadcasts = _agree(ask(thetas, slice(None), (n,)), in_batches_of_one(thetas))
            return Score(function, Form.BROADCAST if broadcasts else Form.BATCH, width)
        if _agree(rows, alone):  # written for one row, with a sum that swallows a whole batch
            return Score(function, Form.ROW, width)
    raise coupled_rows()


def coupled_rows() -> ScoreError:
    return ScoreError(
        "The score's rows are coupled: the answer for one row changes with the other rows of the batch.",
        "Look for a mean, a sum or len() over the batch. Centre or scale the data before the score sees it.",
    )


def not_deterministic() -> ScoreError:
    return ScoreError(
        "The score is not deterministic: two identical calls gave different answers.",
        "Remove hidden randomness, such as dropout, and state that is kept between calls.",
    )


def _probe_inputs(theta: Array, z: Array, y: Array | None) -> tuple[Array, Array, Array | None]:
    """Rows whose number is neither d nor p, each with a θ of its own; at θ = 0 most mistakes cancel."""
    n = next(n for n in count(5) if n not in (z.shape[1], len(theta)))
    rows = np.linspace(0, len(z) - 1, n).round().astype(int)
    reach = 0.1 * np.abs(theta) + 0.3 / (1 + np.abs(z[rows]).sum(axis=1).max())
    thetas = theta + reach * named_stream("forms").uniform(0.2, 1, (n, len(theta)))
    return thetas, z[rows], take(y, rows)


def _ask(function: ScoreFunction, theta: Array, z: Array, y: Array | None, shape: tuple[int, ...]) -> Answer:
    arguments = [argument.copy() for argument in (theta, z, y) if argument is not None]
    try:
        answer = np.array(function(*arguments))
    except Exception as error:
        return ScoreError(f"raised {type(error).__name__}: {error}")
    if answer.dtype.kind not in "biufc":
        return ScoreError(f"returned {answer!r:.60}, which is not an array of numbers")
    if answer.shape != shape and (*answer.shape, 1) != shape:
        return ScoreError(
            f"returned shape {answer.shape}, not {shape}",
            "Return one row of n_params values per observation, with no mean or sum over the batch.",
        )
    return answer.reshape(-1, shape[-1])


def _stack(answers: list[Answer]) -> Answer:
    errors = [answer for answer in answers if isinstance(answer, ScoreError)]
    return errors[0] if errors else np.concatenate(answers)  # type: ignore[arg-type]


def _agree(first: Answer, second: Answer) -> bool:
    if isinstance(first, ScoreError) or isinstance(second, ScoreError):
        return False
    size = np.abs(first).max(axis=0, where=np.isfinite(first), initial=0)
    return bool(np.isclose(first, second, rtol=0, atol=AGREEMENT * size, equal_nan=True).all())


def _require_repeatable(call: Callable[[], Answer], first: Answer) -> None:
    if not _agree(call(), first):
        raise not_deterministic()


def _unusable(batch: ScoreError, rows: ScoreError) -> ScoreError:
    if batch.message == rows.message:
        message = f"The score {batch.message}."
    else:
        message = f"Given a batch, the score {batch.message}; given one observation, it {rows.message}."
    check_inputs = "Check that it takes (theta, z) or (theta, z, y), in the sizes that were given."
    return ScoreError(message, batch.advice or rows.advice or check_inputs)
