"""The examination of a PyTorch or JAX model: that of its loss as a score, and that of the gradient of a whole batch."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from .._util.arrays import Array
from .._util.quiet import quietly
from .._util.source import where_raised
from .._util.streams import named_stream
from .._util.text import describe_error
from ..calling.rules import require_any_type
from ..method.adapter import Form, Score, ScoreError
from ..method.noise.base import Noise
from ..subjects.model import Model
from ..subjects.rows import Rows
from .bias import NOMINAL_ROWS
from .budget import CLOSE_ROWS, FEW_ROWS
from .circles import defect_everywhere
from .examination import examine
from .flaws import blaming
from .projections import DIRECTIONS, with_projections
from .samples import sample_of
from .score_at import ScoreAt
from .score_guard import way_out
from .trace.dependence import Trace
from .trace.models import trace_model
from .trace.operations import GENERAL_ADVICE

NEARBY = 0.05  # of each weight's natural step: a layer that starts at zero would hide all those before it
SMALLER = 0.01  # than the circles about one row, since all the units on all the rows have kinks to meet
DROPS_V = "The model drops the imaginary part of its input or conjugates it, so V does not correct it."
WRONG_BACKWARD = "Backpropagation is right on real rows, but on complex ones it does not give the gradient of Re loss."
MEND_BACKWARD = (
    "Look for a hand-written backward pass. In PyTorch it must multiply by the conjugate of the derivative, and in JAX "
    "by the derivative itself."
)


def batch_rows(w: Array, y: Array | None, noise: Noise) -> Rows:
    """A batch of inputs of any shape, as flat rows of doubles."""
    return Rows.numbered(
        w.reshape(len(w), -1).astype(float), None if y is None else y.reshape(len(y), -1).astype(float), noise
    )


def examine_model(model: Model, rows: Rows) -> Trace:
    """Raises ``ScoreError`` unless V corrects the model near its present weights, on a batch like these rows."""
    rng = named_stream("model")
    theta = rng.normal(model.theta0, NEARBY * model.units)
    trace, sample = trace_model(model, theta, rows.z, rows.y, rows.noise.largest_sd), sample_of(rows, 2 * CLOSE_ROWS)

    def effects(score_at: ScoreAt) -> Score:
        return with_projections(score_at.score, model.units, rng)

    with quietly():
        few = sample[-FEW_ROWS:]
        try:
            model.batch_loss(theta, few.z, few.y)
        except Exception:  # the loss may hold something, such as a weight, for each row of this batch
            few = sample = rows
        require_complex_input(model, theta, sample, trace, rng)
        with way_out():
            may_conjugate = trace.may_conjugate or trace.is_opaque
            if may_conjugate and _has_conjugate(partial(model.batch_loss, theta), few, rng):
                raise blaming(DROPS_V, trace).refusal()
            if has_wrong_backward(model, theta, few, rng):
                raise ScoreError(WRONG_BACKWARD, MEND_BACKWARD, tuple(suspect.place for suspect in trace.suspects))
            examine(model.loss, theta, sample, trace, max(len(rows), NOMINAL_ROWS), "at these weights", effects)
    return trace


def require_complex_input(model: Model, theta: Array, rows: Rows, trace: Trace, rng: np.random.Generator) -> None:
    """For a model that works on real rows. An error in their loss is not ours to explain, and is raised as it is."""
    on_real_rows = model.batch_loss(theta, rows.z, rows.y)
    try:
        model.gradient(theta, rows.z, rows.y)
    except Exception as error:
        message = f"The gradient of the model's loss cannot be taken: it raised {describe_error(error)}."
        raise ScoreError(message, "", where_raised(error)) from error
    try:
        model.gradient(theta, rows.z + rows.offsets(rng), rows.y)
    except Exception as error:
        raise takes_no_complex_input(trace, error) from error
    require_any_type(np.atleast_2d(on_real_rows), np.atleast_2d(model.batch_loss(theta, rows.z + 0j, rows.y)))


def takes_no_complex_input(trace: Trace, error: Exception) -> ScoreError:
    if any(suspect.location or suspect.layer for suspect in trace.suspects):
        return blaming("The model is not holomorphic, and cannot be run on complex input.", trace).refusal()
    message = f"The model works on real input, but on complex input it raised {describe_error(error)}."
    return ScoreError(message, GENERAL_ADVICE, where_raised(error))


def require_rows_apart(shapes_on: Callable[[Any], list[tuple[int, ...]]], n: int) -> None:
    """Refuses a loss that computes an array with two axes of rows.

    ``shapes_on`` gives the shapes of its arrays on some rows of the batch. An axis of rows is one that changes with
    their number. If the loss runs on no other number, it is one of length n.
    """
    try:
        pairs = zip(shapes_on(np.arange(2) % n), shapes_on(np.arange(3) % n), strict=True)
        axes = [np.not_equal(*pair).sum() for pair in pairs]
    except Exception:
        axes = []
        with suppress(Exception):  # it is raised again by the call itself
            axes = [shape.count(n) for shape in shapes_on(slice(None)) if n > 1]
    if max(axes, default=0) > 1:
        raise ScoreError(
            "The loss broadcasts to shape (n, n), and so compares every row with every other.",
            "Look for an output of shape (n, 1) that meets a y or weights of shape (n,), or the reverse, and give them "
            "one shape. If pairs of rows are meant, pass check_bias=False.",
        )


def has_wrong_backward(model: Model, theta: Array, rows: Rows, rng: np.random.Generator) -> bool:
    """Whether the gradient that training gets from a batch is nowhere holomorphic, although its loss is."""
    directions = model.units * rng.standard_normal((DIRECTIONS, len(theta)))
    in_gradient = _has_conjugate(lambda q, y: directions @ model.gradient(theta, q, y), rows, rng)
    return in_gradient and not _has_conjugate(partial(model.batch_loss, theta), rows, rng)


def _has_conjugate(of_batch: Callable[[Array, Array | None], Any], batch: Rows, rng: np.random.Generator) -> bool:
    """The whole batch is one row of a score, so that its rows may be coupled, as by a variance in the loss."""
    z, draws = batch.z.reshape(1, -1) + 0j, batch.offsets(rng).reshape(1, -1)
    width = np.size(of_batch(batch.z + 0j, batch.y))
    score = Score(lambda _, q: of_batch(q.reshape(batch.z.shape), batch.y), Form.ROW, width)
    score_at = ScoreAt.of(score, np.zeros(1), Rows(z))
    score_at = replace(score_at, precision=score_at.measured_precision(draws))
    return defect_everywhere(score_at, SMALLER * draws, rng) is not None
