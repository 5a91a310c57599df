"""The rules that every score must keep, and the one comparison of its answers that they rest on."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from .._util.arrays import Array, extreme_rows, ratio, root_mean_square, take
from .._util.precision import ROUNDING_ALLOWANCE, SINGLE
from .._util.source import where_raised
from .._util.text import describe_error
from ..method.adapter import Form, Score, ScoreError
from ..method.scores import FOR_LOGISTIC
from .locating.rules import couples_rows_at, varies_at

UNUSUAL_ROWS = 16  # extreme ones at most that are tried, and rows that are each given to the score alone
# A relative change that is small, and yet far above rounding. Its square is one that only a cache can tell.
SMALL = 1e-3
MOST_ROWS_SMOOTH = 0.8

COMPLEX_ADVICE = (
    "CCSGD evaluates the score at W + iV, so every step of it must accept complex numbers, as np.exp and np.sin do."
)
# The usual cause of each type of exception on complex z.
ADVICE_BY_TYPE = {
    "UFuncTypeError": "An in-place operation writes complex numbers into a float array: write g = g + ..., or "
    "create the array with dtype=z.dtype.",
    "TypeError": "Write a function that has no complex version with np.exp, np.sin and polynomials; "
    f"1 / (1 + np.exp(-x)) runs in place of expit, but has poles and is only approximate. {FOR_LOGISTIC} "
    "jax.grad needs a real loss: differentiate loss(...).real, or use jax.jacfwd.",
    "RuntimeError": "PyTorch's backward() needs a real loss: call loss.real.backward().",
}


def agree(first: Array, second: Array, precision: float) -> bool:
    """Whether two answers (n, p) differ by no more than arithmetic of this relative ``precision`` explains.

    A value near zero is often a difference of larger terms, so each is also allowed the rounding
    error of a typical value of its component.
    """
    if not np.count_nonzero(first != second):  # the usual case, and far quicker to tell
        return True
    with np.errstate(all="ignore"):
        typical = root_mean_square(np.where(np.isfinite(first), np.abs(first), 0).astype(float))
        rounding = ROUNDING_ALLOWANCE * precision
        return np.allclose(second, first, rtol=rounding, atol=rounding * typical, equal_nan=True)


def precision_of(answer: Array) -> float:
    """The relative rounding error of the type that a score returned."""
    return float(np.finfo(np.result_type(answer, np.float32)).eps)


def answers(score: Score, theta: Array, z: Array, y: Array | None) -> Array:
    """g (n, p) as the score returns it. It must run on these rows: real ones, and after those complex ones."""
    try:
        return score.unreduced(theta[None], z[None].copy(), take(y, None))[0]
    except Exception as error:
        opening, advice = f"On {len(z):,} real rows the {score.noun}", ""
        if np.iscomplexobj(z):
            opening = f"The {score.noun} works on real z, but on complex z it"
            advice = f"{COMPLEX_ADVICE} {ADVICE_BY_TYPE.get(type(error).__name__, '')}".strip()
        raise ScoreError(f"{opening} raised {describe_error(error)}.", advice, where_raised(error)) from error


def require_deterministic(score: Score, call: Callable[[], Array | Exception], first: Array) -> None:
    """A ``call`` of the score, which has answered ``first``, must answer so again."""
    again = call()
    # Threads may sum in another order each time, which moves the last digits.
    if isinstance(again, Exception) or not agree(first.real, again.real, precision_of(first)):
        raise ScoreError(
            f"The {score.noun} is not deterministic: two identical calls gave different answers.",
            "Remove hidden randomness, such as dropout, and state that is kept between calls.",
        ).arising_at(varies_at(call))


def require_theta_unchanged(score: Score, theta: Array, z: Array, y: Array | None) -> None:
    rows = 0 if score.form is Form.ROW else slice(None)
    handed, data = theta.copy(), [part[rows].copy() for part in (z, y) if part is not None]
    score.function(handed, *data)
    if np.array_equal(handed, theta):
        return
    breach = ScoreError(
        f"The {score.noun} modified theta in place.", "Write theta = theta * c for theta *= c, or copy theta first."
    )
    try:
        score.function(np.broadcast_to(theta, theta.shape), *data)  # a view that is read-only, so the write raises
    except Exception as error:
        raise breach.arising_at(where_raised(error)) from None
    raise breach


def require_no_state(score: Score, thetas: Array, z: Array, y: Array | None, offsets: Array) -> None:
    """Looks for a cache whose key leaves something out: the imaginary part of z, θ or y.

    A call is made just after one that differs only in that respect, and again with everything moved by a hair,
    which no cache has seen. A function of its arguments gives nearly the same answer both times.
    """
    theta, size = thetas[-1], root_mean_square(score(thetas[-1], z, y))
    # A score for one row may remember only the last row that it saw.
    batches = np.arange(len(z))[:UNUSUAL_ROWS, None] if score.form is Form.ROW else [slice(None)]
    a, b, c = (z + offsets * np.exp(1j * k) for k in (1, 2, 3))  # points that no earlier call has had
    for argument, q, earlier_theta, earlier_q, earlier_y in (
        ("the imaginary part of z", a, theta, a.real - 2j * a.imag, y),
        ("θ", b, thetas[0], b, y),
        ("y", c, theta, c, take(y, np.s_[::-1])),
    ):
        nudged = q + SMALL**2 * np.abs(offsets) + 4 * np.spacing(q.real) * (offsets != 0)
        gaps = []
        for rows in batches:
            # A row may not be valid with another row's response.
            score.tolerant(earlier_theta, earlier_q[rows], take(earlier_y, rows))
            second, fresh = (score(theta, points[rows], take(y, rows)) for points in (q, nudged))
            gaps.append(ratio(np.abs(second - fresh), size + np.abs(fresh)))
        # Not the largest, because a jump in the score may lie between the two points of a few rows.
        if np.quantile(np.nan_to_num(np.concatenate(gaps)), MOST_ROWS_SMOOTH, axis=0).max() > SMALL:
            raise ScoreError(
                f"The {score.noun} keeps state between calls: its answer depends on the call before, if that differed "
                f"only in {argument}.",
                "Look for a cache whose key leaves that out. CCSGD calls it at one W with many values of V.",
            )


def require_any_type(on_real_rows: Array, typed_as_complex: Array) -> None:
    """A proof sees complex rows only. What is not finite either way is for other rules to judge."""
    if not agree(on_real_rows, np.where(np.isfinite(typed_as_complex), typed_as_complex, on_real_rows), SINGLE):
        raise ScoreError(
            "Real rows get another answer when they are typed as complex.",
            "Make any branch on the input's type compute the same function, and draw random numbers with a real type.",
        )


def require_rows_apart(score: Score, theta: Array, z: Array, y: Array | None, precision: float, size: int = 1) -> None:
    """A row must get the same answer among all, among the first half in reverse, alone, and in a batch of ``size``."""
    # At a root, the score of a level with one row is all rounding. But θ may be on the edge of the score's domain.
    if np.isfinite(score.tolerant((1 + SMALL) * theta, z[:2], take(y, slice(2)))).all():
        theta = (1 + SMALL) * theta
    half = slice(len(z) // 2, None, -1)
    among_all = score(theta, z, y)
    if not agree(among_all[half], score(theta, z[half], take(y, half)), precision):
        raise coupled_rows(score, theta, z, y)
    for batches in (np.arange(size)[None] % len(z), extreme_rows(z.real, y, UNUSUAL_ROWS // 2)[:, None]):
        apart = among_all.copy()
        for rows in batches:
            with suppress(Exception):  # a score that squeezes a batch of one says so itself, if it is ever given one
                apart[rows] = score(theta, z[rows], take(y, rows))
        if not agree(among_all, apart, SINGLE):  # each shape may take another route through the arithmetic
            raise ScoreError(
                f"The {score.noun}'s rows are coupled: a row gets another answer in a batch of {len(rows):,} than in "
                f"one of {len(z):,}.",
                "Look for a branch on len(z) or on a summary of the batch, such as np.allclose(z.imag, 0). Every "
                "branch must compute the same function, on complex z too.",
            )


def coupled_rows(score: Score, theta: Array, z: Array, y: Array | None) -> ScoreError:
    return ScoreError(
        f"The {score.noun}'s rows are coupled: the answer for one row changes with the other rows of the batch.",
        "Look for a mean, a sum or len() over the batch, and centre or scale the data before the score sees it. "
        "A sum that is meant for one row needs axis=-1. Cox's partial likelihood sums over rows too: fit a piecewise "
        "exponential model in its place, as under 'Survival' in docs/fitting.md.",
    ).arising_at(couples_rows_at(score, theta, z, y))


def broadcasts(score: Score, thetas: Array, z: Array, y: Array | None, precision: float) -> bool:
    """Whether one call with a θ on each row answers as a call for each θ (R, p) on its rows z (R, n, d) does."""
    try:
        at_once, in_turn = (
            np.concatenate(replace(score, form=form).unreduced(thetas, z.copy(), y).real)
            for form in (Form.BROADCAST, Form.BATCH)
        )
    except Exception:
        return False
    return agree(in_turn, at_once, max(precision, precision_of(in_turn)))
