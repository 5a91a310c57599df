"""Follows a recorded run from θ_1 to its result, and finds the m draws that made each step.

A loop may ask for the score more often than it needs to: to learn its shape, to log, or at both W ± iV.
So a step is right if some m of the answers at θ_t and row t lead to a θ at which row t + 1 was asked for.
"""

from collections.abc import Iterator
from itertools import chain, combinations, islice

import numpy as np

from ...._util.arrays import Array
from ...._util.precision import DOUBLE, ROUNDING_ALLOWANCE, SINGLE
from ..calling import as_theta, in_single_precision
from .recording import Recording
from .wiring_mistakes import wrong_point, wrong_step

OPERATIONS = 8  # roundings in a step besides its sum over m; any of them may be in single precision
STRIDES = (1, 2, 3)  # between the answers that count, where each draw comes with further calls
MOST_SUBSETS = 2000  # tried after the regular patterns: every subset of a dozen answers


def trace(recording: Recording) -> Array:
    """The draws V (T, m, d) that reach the result. Raises Decided if the run is not CCSGD with any draws."""
    inputs, rows = recording.inputs, recording.rows()
    result, m = as_theta(recording.returned, inputs), inputs.m
    order = np.argsort(rows, kind="stable")
    points = np.split(order, np.searchsorted(rows[order], np.arange(len(inputs.w))))[1:]
    thetas = [*(recording.theta[at] for at in points), result[None]]

    etas = inputs.step_sizes[rows, None]
    moves = etas * recording.answers.real / m
    sizes = etas[:, 0] * (np.abs(recording.answers).max(axis=1) + np.abs(recording.y)) / m
    single = in_single_precision(np.concatenate(thetas[1:])).any()
    precision = 4 * SINGLE if single else ROUNDING_ALLOWANCE * DOUBLE

    reach = float(np.abs(inputs.theta0).max())
    here = points[0][np.abs(thetas[0] - inputs.theta0).max(axis=1) <= precision * reach]
    if not len(here):
        raise wrong_point(recording, 0, inputs.theta0)
    used, choice = [], np.arange(m)
    for t, following in enumerate(thetas[1:]):
        # Most steps are made as the one before.
        for choice in chain([choice] if choice.max() < len(here) else [], _choices(recording, here)):  # noqa: B020
            chosen = here[choice]
            due = recording.theta[chosen[0]] - moves[chosen].sum(axis=0)
            reach = max(reach, np.abs(due).max())
            slack = precision * reach + (m + OPERATIONS) * SINGLE * sizes[chosen].sum()
            if (arrived := np.abs(following - due).max(axis=1) <= slack).any() and np.isfinite(slack):
                break
        else:
            raise wrong_step(recording, t, here, following)
        used.append(chosen)
        here = points[t + 1][arrived] if t + 1 < len(points) else here
    return np.asarray(recording.q.imag[used])


def _choices(recording: Recording, here: Array) -> Iterator[Array]:
    """Ways to pick m of the points ``here``, the likeliest first. Probes tend to come before the draws."""
    m, v = recording.inputs.m, recording.q.imag[here]
    if len(here) < m:
        yield np.resize(np.arange(len(here)), m)
    yield from _windows(np.arange(len(here)), m)
    # Re g is even in V, so W − iV is the same draw as W + iV; and a call at V = 0 is no draw.
    distinct = np.sort(np.unique(np.abs(v), axis=0, return_index=True)[1])
    distinct = distinct[v[distinct].any(axis=1)]
    yield from _windows(distinct, m)
    yield from map(np.array, islice(combinations(distinct, m), MOST_SUBSETS))


def _windows(points: Array, m: int) -> Iterator[Array]:
    for stride in STRIDES:
        for start in reversed(range(len(points) - stride * (m - 1))):
            yield points[start::stride][:m]
