"""Holds a score to its rules on a problem's own rows, before anything is said of it. A breach raises ScoreError."""

import inspect
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from .._util.arrays import Array, ratio, take
from .._util.precision import DOUBLE, SINGLE
from .._util.text import describe_error
from ..method.adapter import Form, Score, ScoreError, ScoreFunction
from ..method.form_detection import adapt
from ..method.score_rules import broadcasts, require_complex_input, require_deterministic, require_rows_apart
from .score_at import ScoreAt

SHARED_ROWS = 64  # compared alone and in company


def adapt_with_or_without_response(function: ScoreFunction, theta: Array, z: Array, y: Array) -> tuple[Score, bool]:
    """The score, and whether it takes y. A third argument is y unless it has a default other than None."""
    if _has_room_for_response(function):
        try:
            return adapt(function, theta, z, y), True
        except ScoreError:
            with suppress(ScoreError):
                return adapt(function, theta, z, None), False
            raise
    return adapt(function, theta, z, None), False


def admit(score: Score, thetas: Array, z: Array, y: Array | None, offsets: Array) -> tuple[Score, float]:
    """Hold a score to the contract at each θ, on clean rows z and at z + offsets, which are complex.

    Returns it in a form that is safe to use, with the relative precision of its arithmetic.
    """
    for theta in thetas:
        _leaves_theta_alone(score, theta, z, y)
        _is_finite_and_real(score, theta, z, y)
    some = slice(4 * SHARED_ROWS)
    z, y, offsets = z[some], take(y, some), offsets[some]
    require_complex_input(score, thetas[-1], z + offsets, y)

    score_at = ScoreAt.of(score, thetas[-1], z, y).rows(slice(SHARED_ROWS))
    jitter = ratio(score_at.jitter(offsets[:SHARED_ROWS]), score_at.size + np.abs(score_at.clean))
    precision = float(np.clip(np.median(np.nan_to_num(jitter), axis=0).max(), DOUBLE, SINGLE))
    for points in (z, z + offsets):
        answers = partial(_answers, score, thetas[-1], points, y)
        require_deterministic(answers, answers())
        require_rows_apart(score, thetas[-1], points, y, precision)
    triples = np.arange(3 * len(thetas)).reshape(-1, 3) % len(z)  # three rows for each θ
    if score.form is Form.BROADCAST and not broadcasts(
        score, thetas, (z + offsets)[triples], take(y, triples), precision
    ):
        score = replace(score, form=Form.BATCH)
    return score, precision


def _has_room_for_response(function: ScoreFunction) -> bool:
    try:
        signature = inspect.signature(function)
        third = signature.parameters[list(signature.bind(None, None, None).arguments)[-1]]
    except TypeError:
        return False
    except ValueError:  # compiled code has no signature to read
        return True
    return third.default is None or third.default is third.empty


def _answers(score: Score, theta: Array, z: Array, y: Array | None) -> Array:
    return np.asarray(score.unreduced(theta[None], z[None].copy(), take(y, None))[0])


def _leaves_theta_alone(score: Score, theta: Array, z: Array, y: Array | None) -> None:
    rows = 0 if score.form is Form.ROW else slice(SHARED_ROWS)
    handed = theta.copy()
    try:
        score.function(handed, *(data[rows].copy() for data in (z, y) if data is not None))
    except Exception as error:
        raise ScoreError(f"The score raised {describe_error(error)}.") from error
    if not np.array_equal(handed, theta):
        raise ScoreError(
            "The score modified theta in place.",
            "Write theta = theta * c for theta *= c, or copy theta first.",
        )


def _is_finite_and_real(score: Score, theta: Array, z: Array, y: Array | None) -> None:
    try:
        values = _answers(score, theta, z, y)
    except Exception as error:
        raise ScoreError(f"On a batch of {len(z)} real rows the score raised {describe_error(error)}.") from error
    score_at = ScoreAt(score, theta, z, y, values, np.abs(values).max(axis=0), DOUBLE)
    if len(broken := np.flatnonzero(~np.isfinite(values).all(axis=1))):
        raise ScoreError(
            f"The score is not finite on {len(broken)} of {len(z)} real rows, as at {score_at.place(broken[0])}.",
            "Look for log, sqrt or a division outside its domain. If these inputs are unrealistic, give "
            "sample= and theta0=; note that Gaussian noise carries z everywhere.",
        )
    if len(unreal := np.flatnonzero((np.abs(values.imag) > 100 * SINGLE * score_at.size).any(axis=1))):
        raise ScoreError(
            f"The score is not real on real z, as at {score_at.place(unreal[0])}.",
            "Look for a root or a logarithm of a negative number, or a stray 1j.",
        )
