"""Holds a score to its rules on a problem's own rows, before anything is said of it. A breach raises ScoreError."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from .._util.arrays import Array, take
from .._util.precision import DOUBLE
from ..calling import rules
from ..calling.locating.recording import tracing
from ..calling.locating.rules import SAME_VALUE, first_shows_at
from ..method.adapter import Form, Score, ScoreError
from ..validity.score_at import ScoreAt

CLOSE_ROWS, FEW_ROWS = 256, 64  # the first so many rows are held to the costly rules, and to the costliest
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


def admit(
    score: Score,
    thetas: Array,
    z: Array,
    y: Array | None,
    offsets: Array,
    positions: Array | None = None,
    *,
    invented: bool = False,
) -> tuple[Score, float]:
    """Hold a score to the contract.

    Parameters
    ----------
    thetas
        (k, p): the score must be finite and real at each, on every row.
    z, y
        Clean rows and their responses.
    offsets
        Complex moves of a quarter of the size of the noise, one for each of the first 256 rows at least.
    positions
        Where the rows stand in the user's data, to name them by.
    invented
        Whether the rows are made up, so that a message may show one.

    Returns
    -------
    The score in a form that is safe to use, and the relative precision of its arithmetic.
    """
    for theta in thetas:
        values = rules.answers(score, theta, z, y)
        rules.require_theta_unchanged(score, theta, z[:FEW_ROWS], take(y, slice(FEW_ROWS)))
        rows = ScoreAt(score, theta, z, y, values, np.abs(values).max(axis=0), DOUBLE, positions, invented)
        _refuse_rows(rows, _not_finite(values), _not_finite, *NOT_FINITE)
        _refuse_rows(rows, np.abs(values.imag) > SAME_VALUE * rows.size, np.imag, *NOT_REAL)
    values = rules.answers(score, theta, z + 0j, y).real
    _refuse_rows(replace(rows, z=z + 0j), _not_finite(values), _not_finite, *NOT_FINITE_AS_COMPLEX)

    z, y, offsets = z[:CLOSE_ROWS], take(y, slice(CLOSE_ROWS)), offsets[:CLOSE_ROWS]
    for points in (z, z + offsets):
        call = partial(rules.answers, score, theta, points, y)
        rules.require_deterministic(score, call, call())
    precision = ScoreAt.of(score, theta, z, y).measured_precision(offsets[:FEW_ROWS])
    rules.require_no_state(score, thetas, z, y, offsets)
    for points in (z, z + FULL_SIZE * offsets):
        rules.require_rows_apart(score, theta, points, y, precision)
    triples = np.arange(3 * len(thetas)).reshape(-1, 3) % len(z)  # three rows for each θ
    if score.form is Form.BROADCAST and not rules.broadcasts(
        score, thetas, (z + offsets)[triples], take(y, triples), precision
    ):
        score = replace(score, form=Form.BATCH)
    return replace(score, loops_over_rows=_loops_over_rows(score, theta, z, y)), precision


def _not_finite(values: Array) -> Array:
    return np.asarray(~np.isfinite(values))


def _refuse_rows(rows: ScoreAt, faulty: Array, shows: Callable[[Array], Array], what: str, advice: str) -> None:
    """Raises if any entry (n, p) is ``faulty``. ``shows`` marks the same fault in the value of an expression."""
    if len(broken := np.flatnonzero(faulty.any(axis=1))):
        twice = broken[[0, 0]]  # a batch of one may be squeezed to another shape
        what = what.format(len(broken), len(rows))
        raise ScoreError(f"The {rows.score.noun} {what}, as at {rows.place(broken[0])}.", advice).arising_at(
            first_shows_at(partial(rows.score, rows.theta, rows.z[twice], take(rows.y, twice)), shows)
        )


def _loops_over_rows(score: Score, theta: Array, z: Array, y: Array | None) -> bool:
    """By the lines of Python that it runs, and not by the clock, so that every machine gives the same answer."""

    def lines_run(rows: int) -> int:
        events = count()

        def on_event(*_: object) -> Any:
            next(events)
            return on_event

        with tracing(on_event):
            score(theta, z[:rows], take(y, slice(rows)))
        return next(events)

    return len(z) >= FEW_ROWS and lines_run(FEW_ROWS) - lines_run(FEW_ROWS // 2) >= FEW_ROWS // 2
