"""The rules that every score must keep, and the one comparison of its answers that they rest on."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from .._util.arrays import Array, extreme_rows, root_mean_square, take
from .._util.precision import ROUNDING_ALLOWANCE, SINGLE
from .._util.source import where_raised
from .._util.text import describe_error
from ..method.adapter import Form, Score, ScoreError
from ..method.scores import FOR_LOGISTIC
from .locating.rules import couples_rows_at, varies_at

OFF_THE_ROOT = 1e-3  # of θ: at a root the score of a level with one row is all rounding
LONE_ROWS = 8  # that are each given to the score alone

# What the message of an exception says about its cause.
COMPLEX_ADVICE = {
    "cannot cast": "An in-place operation writes complex numbers into a float array: write g = g + ..., or "
    "create the array with dtype=z.dtype.",
    "not supported for the input types": "That function has no complex version. Write it with np.exp, np.sin "
    "and polynomials; 1 / (1 + np.exp(-x)) runs in place of expit, but has poles and is only approximate. "
    + FOR_LOGISTIC,
    "holomorphic": "jax.grad needs a real loss: differentiate loss(...).real, or use jax.jacfwd.",
    "real scalar outputs": "backward() needs a real loss: call loss.real.backward().",
}
GENERAL_COMPLEX_ADVICE = (
    "CCSGD evaluates the score at W + iV, so every step of it must accept complex numbers, as np.exp and np.sin do."
)


def agree(first: Array, second: Array, precision: float) -> bool:
    """Whether two answers (n, p) differ by no more than arithmetic of this relative ``precision`` explains.

    A value near zero is often a difference of larger terms, so each is also allowed the rounding
    error of a typical value of its component.
    """
    if first.shape == second.shape and (first == second).all():  # the usual case, and far quicker to tell
        return True
    with np.errstate(all="ignore"):
        sizes = np.where(np.isfinite(first), np.abs(first * 1.0), 0.0).astype(float)
        allowed = ROUNDING_ALLOWANCE * precision * (sizes + root_mean_square(sizes))
        close = np.abs(first * 1.0 - second) <= allowed
    return bool((close | (first == second) | (np.isnan(first) & np.isnan(second))).all())


def precision_of(answer: Array) -> float:
    """The relative rounding error of the type that a score returned."""
    return float(np.finfo(np.result_type(answer, np.float32)).eps)


def require_deterministic(call: Callable[[], Array | Exception], first: Array) -> None:
    """``call``, which has answered ``first``, must answer so again."""
    again = call()
    # Threads may sum in another order each time, which moves the last digits.
    if isinstance(again, Exception) or not agree(first.real, again.real, precision_of(first)):
        raise ScoreError(
            "The score is not deterministic: two identical calls gave different answers.",
            "Remove hidden randomness, such as dropout, and state that is kept between calls.",
        ).arising_at(varies_at(call))


def require_complex_input(score: Score, theta: Array, q: Array, y: Array | None) -> None:
    """The score must run on the complex rows q."""
    try:
        score(theta, q, y)
    except Exception as error:
        known = [advice for sign, advice in COMPLEX_ADVICE.items() if sign in str(error).lower()]
        raise ScoreError(
            f"The score works on real z, but on complex z it raised {describe_error(error)}.",
            known[0] if known else GENERAL_COMPLEX_ADVICE,
            where_raised(error),
        ) from error


def require_any_type(on_real_rows: Array, typed_as_complex: Array) -> None:
    """A proof sees complex rows only. What is not finite either way is for other rules to judge."""
    if not agree(on_real_rows, np.where(np.isfinite(typed_as_complex), typed_as_complex, on_real_rows), SINGLE):
        raise ScoreError(
            "Real rows get another answer when they are typed as complex.",
            "Make any branch on the input's type compute the same function, and draw random numbers with a real type.",
        )


def require_rows_apart(score: Score, theta: Array, z: Array, y: Array | None, precision: float, size: int = 1) -> None:
    """A row must get the same answer among all, among the first half in reverse, alone, and in a batch of ``size``."""
    theta, half = (1 + OFF_THE_ROOT) * theta, slice(len(z) // 2, None, -1)
    among_all = score(theta, z, y)
    if not agree(among_all[half], score(theta, z[half], take(y, half)), precision):
        raise coupled_rows(score, theta, z, y)
    for rows in [np.arange(size) % len(z), *extreme_rows(z.real, y, LONE_ROWS)[:, None]]:
        apart = among_all.copy()
        with suppress(Exception):  # a score that squeezes a batch of one says so itself, if it is ever given one
            apart[rows] = score(theta, z[rows], take(y, rows))
        if not agree(among_all, apart, SINGLE):  # each shape may take another route through the arithmetic
            raise ScoreError(
                f"The score's rows are coupled: a row gets another answer in a batch of {len(rows):,} than in one of "
                f"{len(z):,}.",
                "Look for a branch on len(z) or on a summary of the batch, such as np.allclose(z.imag, 0). Every "
                "branch must compute the same function, on complex z too.",
            )


def coupled_rows(score: Score, theta: Array, z: Array, y: Array | None) -> ScoreError:
    return ScoreError(
        "The score's rows are coupled: the answer for one row changes with the other rows of the batch.",
        "Look for a mean, a sum or len() over the batch, and centre or scale the data before the score sees it. "
        "A sum that is meant for one row needs axis=-1.",
    ).arising_at(couples_rows_at(score, theta, z, y))


def broadcasts(score: Score, thetas: Array, z: Array, y: Array | None, precision: float) -> bool:
    """Whether one call with a θ on each row answers as a call for each θ (R, p) on its rows z (R, n, d) does."""
    try:
        at_once = replace(score, form=Form.BROADCAST).each(thetas, z.copy(), y)
        in_turn = replace(score, form=Form.BATCH).each(thetas, z.copy(), y)
    except Exception:
        return False
    return agree(np.concatenate(in_turn), np.concatenate(at_once), precision)
