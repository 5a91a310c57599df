"""Holds a score to its rules on a problem's own rows, before anything is said of it. A breach raises ScoreError."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from .._util.arrays import Array, take
from ..calling import rules
from ..calling.locating.recording import tracing
from ..calling.locating.rules import SAME_VALUE, first_shows_at
from ..method.adapter import Form, Score, ScoreError
from ..subjects.rows import Rows
from ..validity.budget import CLOSE_ROWS
from ..validity.score_at import ScoreAt

FULL_SIZE = 4  # times the offsets, which a score may mistake for no noise at all

# What the score is on some rows, and what to do about that.
NOT_FINITE = (
    "is not finite on {:,} of {:,} real rows",
    "Look for log, sqrt or a division outside its domain. If these inputs are unrealistic, give sample= and theta0=; "
    "note that Gaussian noise carries z everywhere.",
)
NOT_REAL = (
    "is not real on {:,} of {:,} real rows",
    "Look for a root or a logarithm of a negative number, or a stray 1j.",
)
NOT_FINITE_AS_COMPLEX = (
    "is finite on real rows, but NaN or infinite on {:,} of the same {:,} rows typed as complex, with no noise",
    "Look for a power, a root or a logarithm of an exact zero, such as a complex 0 ** 0, and for exp overflowing in a "
    "denominator. Write whole powers as products, or take .real of an error-free column.",
)


def admit(score: Score, thetas: Array, rows: Rows, offsets: Array) -> tuple[Score, float]:
    """Hold a score to the contract.

    Parameters
    ----------
    thetas
        (k, p): the score must be finite and real at each, on every one of the clean ``rows``.
    offsets
        Complex moves of a quarter of the size of the noise, one for each of the first 256 rows at least.

    Returns
    -------
    The score in a form that is safe to use, and the relative precision of its arithmetic.
    """
    close, offsets = rows[: 4 * CLOSE_ROWS], offsets[: 4 * CLOSE_ROWS]  # only these are held to the costly rules
    z, y, typed_as_complex = close.z, close.y, replace(rows, z=rows.z + 0j)
    for theta in thetas:
        values = rules.answers(score, theta, rows.z, rows.y)
        rules.require_theta_unchanged(score, theta, z, y)
        refuse = partial(_refuse_rows, score, theta)
        refuse(rows, _not_finite(values), _not_finite, *NOT_FINITE)
        refuse(rows, np.abs(values.imag) > SAME_VALUE * np.abs(values).max(axis=0), np.imag, *NOT_REAL)
    values = rules.answers(score, theta, typed_as_complex.z, rows.y).real
    refuse(typed_as_complex, _not_finite(values), _not_finite, *NOT_FINITE_AS_COMPLEX)

    for points in (z, z + offsets):
        call = partial(rules.answers, score, theta, points, y)
        rules.require_deterministic(score, call, call())
    precision = ScoreAt.of(score, theta, close).measured_precision(offsets[:CLOSE_ROWS])
    rules.require_no_state(score, thetas, z, y, offsets)
    for points in (z, z + FULL_SIZE * offsets):
        rules.require_rows_apart(score, theta, points, y, precision)
    triples = np.arange(3 * len(thetas)).reshape(-1, 3) % len(z)  # three rows for each θ
    if score.form is Form.BROADCAST and not rules.broadcasts(
        score, thetas, (z + offsets)[triples], take(y, triples), precision
    ):
        score = replace(score, form=Form.BATCH)
    return replace(score, loops_over_rows=_loops_over_rows(score, theta, close)), precision


def _not_finite(values: Array) -> Array:
    return ~np.isfinite(values)


def _refuse_rows(
    score: Score, theta: Array, rows: Rows, faulty: Array, shows: Callable[[Array], Array], what: str, advice: str
) -> None:
    """Raises if any entry (n, p) is ``faulty``. ``shows`` marks the same fault in the value of an expression."""
    if len(broken := np.flatnonzero(faulty.any(axis=1))):
        twice = rows[broken[[0, 0]]]  # a batch of one may be squeezed to another shape
        what = what.format(len(broken), len(rows))
        raise ScoreError(f"The {score.noun} {what}, as at {twice.place(theta)}.", advice).arising_at(
            first_shows_at(partial(twice.scores, score, theta), shows)
        )


def _loops_over_rows(score: Score, theta: Array, rows: Rows) -> bool:
    """By the lines of Python that it runs, and not by the clock, so that every machine gives the same answer."""

    def lines_run(n: int) -> int:
        events = count()

        def on_event(*_: object) -> Any:
            next(events)
            return on_event

        with tracing(on_event):
            rows[:n].scores(score, theta)
        return next(events)

    return len(rows) >= CLOSE_ROWS and lines_run(CLOSE_ROWS) - lines_run(CLOSE_ROWS // 2) >= CLOSE_ROWS // 2
