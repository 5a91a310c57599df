"""Holds a score to its rules on a problem's own rows, before anything is said of it. A breach raises ScoreError."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from .._util.arrays import Array, ratio, root_mean_square, take
from .._util.precision import DOUBLE, SINGLE
from .._util.source import where_raised
from .._util.text import describe_error
from ..calling.locating.recording import tracing
from ..calling.locating.rules import not_finite_at, not_real_at, writes_to_theta_at
from ..calling.rules import broadcasts, require_complex_input, require_deterministic, require_rows_apart
from ..method.adapter import Form, Score, ScoreError
from ..validity.score_at import ScoreAt

CLOSE_ROWS, FEW_ROWS = 256, 64  # the first so many rows are held to the costly rules, and to the costliest
STRAY_IMAGINARY = 100 * SINGLE  # of the score's size: more than this on real z is no rounding
# Moving z by this share of the noise changes the score by far less than STALE, but misses any cache.
NUDGE, STALE = 1e-6, 1e-3
MOST_ROWS_SMOOTH = 0.8
SINGLE_ROWS = 16
FULL_SIZE = 4  # times the offsets, which a score may mistake for no noise at all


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
        _leaves_theta_alone(score, theta, z, y)
        values = _on_real_rows(score, theta, z, y)
        rows = ScoreAt(score, theta, z, y, values, np.abs(values).max(axis=0), DOUBLE, positions, invented)
        _is_finite_and_real(rows)
    require_complex_input(score, theta, z + 0j, y)
    _is_finite_when_typed_as_complex(replace(rows, z=z + 0j, clean=score(theta, z + 0j, y)))
    z, y, offsets = z[:CLOSE_ROWS], take(y, slice(CLOSE_ROWS)), offsets[:CLOSE_ROWS]
    require_complex_input(score, theta, z + offsets, y)

    precision = ScoreAt.of(score, theta, z, y).measured_precision(offsets[:FEW_ROWS])

    for points in (z, z + offsets):
        answers = partial(_answers, score, theta, points, y)
        require_deterministic(answers, answers())
    _keeps_no_state(score, thetas, z, y, offsets)
    for points in (z, z + FULL_SIZE * offsets):
        require_rows_apart(score, theta, points, y, precision)
    triples = np.arange(3 * len(thetas)).reshape(-1, 3) % len(z)  # three rows for each θ
    if score.form is Form.BROADCAST and not broadcasts(
        score, thetas, (z + offsets)[triples], take(y, triples), precision
    ):
        score = replace(score, form=Form.BATCH)
    return replace(score, loops_over_rows=_loops_over_rows(score, theta, z, y)), precision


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


def _answers(score: Score, theta: Array, z: Array, y: Array | None) -> Array:
    return np.asarray(score.unreduced(theta[None], z[None].copy(), take(y, None))[0])


def _leaves_theta_alone(score: Score, theta: Array, z: Array, y: Array | None) -> None:
    rows = 0 if score.form is Form.ROW else slice(FEW_ROWS)
    handed, data = theta.copy(), [part[rows].copy() for part in (z, y) if part is not None]
    try:
        score.function(handed, *data)
    except Exception as error:
        raise ScoreError(f"The score raised {describe_error(error)}.", locations=where_raised(error)) from error
    if not np.array_equal(handed, theta):
        raise ScoreError(
            "The score modified theta in place.",
            "Write theta = theta * c for theta *= c, or copy theta first.",
        ).arising_at(writes_to_theta_at(score.function, theta, *data))


def _on_real_rows(score: Score, theta: Array, z: Array, y: Array | None) -> Array:
    try:
        return _answers(score, theta, z, y)
    except Exception as error:
        raise ScoreError(
            f"On a batch of {len(z):,} real rows the score raised {describe_error(error)}.",
            locations=where_raised(error),
        ) from error


def _is_finite_and_real(rows: ScoreAt) -> None:
    if len(broken := np.flatnonzero(~np.isfinite(rows.clean).all(axis=1))):
        raise ScoreError(
            f"The score is not finite on {len(broken):,} of {len(rows):,} real rows, as at {rows.place(broken[0])}.",
            "Look for log, sqrt or a division outside its domain. If these inputs are unrealistic, give "
            "sample= and theta0=; note that Gaussian noise carries z everywhere.",
        ).arising_at(not_finite_at(*_twice(rows, broken[0])))
    if len(unreal := np.flatnonzero((np.abs(rows.clean.imag) > STRAY_IMAGINARY * rows.size).any(axis=1))):
        raise ScoreError(
            f"The score is not real on real z, as at {rows.place(unreal[0])}.",
            "Look for a root or a logarithm of a negative number, or a stray 1j.",
        ).arising_at(not_real_at(*_twice(rows, unreal[0])))


def _is_finite_when_typed_as_complex(rows: ScoreAt) -> None:
    if len(broken := np.flatnonzero(~np.isfinite(rows.clean).all(axis=1))):
        raise ScoreError(
            f"The score is finite on real rows, but NaN or infinite on {len(broken):,} of the same {len(rows):,} rows "
            f"typed as complex, as at {rows.place(broken[0])}. No noise is involved.",
            "Look for a power, a root or a logarithm of an exact zero, such as a complex 0 ** 0, and for exp "
            "overflowing in a denominator. Write whole powers as products, or take .real of an error-free column.",
        ).arising_at(not_finite_at(*_twice(rows, broken[0])))


def _twice(rows: ScoreAt, row: int) -> tuple[Score, Array, Array, Array | None]:
    """The score's arguments with one row in a batch of two, since a batch of one may be squeezed to another shape."""
    return rows.score, rows.theta, rows.z[[row, row]], take(rows.y, [row, row])


def _keeps_no_state(score: Score, thetas: Array, z: Array, y: Array | None, offsets: Array) -> None:
    """Looks for a cache whose key leaves something out: the imaginary part of z, θ or y.

    A call is made just after one that differs only in that respect, and again with everything moved by a hair,
    which no cache has seen. A function of its arguments gives nearly the same answer both times.
    """
    theta, size = thetas[-1], root_mean_square(score(thetas[-1], z, y))
    # A score for one row may remember only the last row that it saw.
    batches = np.arange(min(len(z), SINGLE_ROWS))[:, None] if score.form is Form.ROW else np.arange(len(z))[None]
    for k, argument in enumerate(("the imaginary part of z", "θ", "y")):
        q = z + offsets * np.exp(1j * (k + 1))  # points that no earlier call has had
        nudged = q + NUDGE * np.abs(offsets) + 4 * np.spacing(q.real) * (offsets != 0)
        earlier_theta = thetas[0] if argument == "θ" else theta
        earlier_q = q.real - 2j * q.imag if k == 0 else q
        earlier_y = take(y, np.s_[::-1]) if argument == "y" else y
        gaps = []
        for rows in batches:
            with suppress(Exception):  # a row may not be valid with another row's response
                score(earlier_theta, earlier_q[rows], take(earlier_y, rows))
            second, fresh = (score(theta, points[rows], take(y, rows)) for points in (q, nudged))
            gaps.append(ratio(np.abs(second - fresh), size + np.abs(fresh)))
        # Not the largest, because a jump in the score may lie between the two points of a few rows.
        if np.quantile(np.nan_to_num(np.concatenate(gaps)), MOST_ROWS_SMOOTH, axis=0).max() > STALE:
            raise ScoreError(
                "The score keeps state between calls: its answer depends on the call before, if that differed "
                f"only in {argument}.",
                "Look for a cache whose key leaves that out. CCSGD calls the score at one W with many values of V.",
            )
