"""Whether each row met its own response and the problem's loss, given that the loop may standardise y."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from ...._util.arrays import Array, ratio
from ....subjects.model import Model
from ....subjects.model_watch import Call
from .row_matching import AffineMap, Match
from .runs import TrainingRun

MOST_GAP = 1e-2  # of the gradient's size: single precision loses digits where the model nearly fits
IMAGINARY_WEIGHT = 0.1  # so a tenth of the imaginary part may be wrong, and .real or abs makes all of it wrong
MOST_CALLS = 16  # whose gradients are compared, spread over the run
MOST_FITTED_COLUMNS = 8  # of y: beyond them only the usual rescalings are tried, and no other is searched for


def _map_of_seen_responses(run: TrainingRun, match: Match) -> AffineMap | None:
    """Where the watched function takes y: how that was rescaled, or None if it is not the y of the same rows."""
    assert run.rows.y is not None
    known = _columns(run.rows.y)
    identity = AffineMap.identity(known.shape[1])
    seen = np.concatenate([_columns_like(call.y, len(call.q), known) for call in run.calls])[match.certain]
    known = known[match.positions[match.certain]]
    if not len(known):
        return identity
    guesses = identity, AffineMap.by_column(known, seen)
    return next((guess for guess in guesses if (np.abs(guess(known) - seen) <= guess.rounding(known)).all()), None)


@dataclass(frozen=True)
class OutputGradients:
    """Some calls of a PyTorch module, with the gradients that the loop sent back into their outputs.

    For each call, ``rows`` are the places in it of the inputs that were recognised, and ``positions`` those inputs'
    places in the data. A call's gradient may have any positive scale, as a sum and a mean do.
    """

    model: Any
    y: Array | None
    calls: list[Call]
    rows: list[Array]
    positions: list[Array]

    @classmethod
    def of(cls, model: Model | None, run: TrainingRun, match: Match) -> "OutputGradients | None":
        """None unless some outputs were seen, with their gradients."""
        found, start = [], 0
        for call in run.calls:
            among_all = slice(start, start + len(call.q))
            start = among_all.stop
            rows = np.flatnonzero(match.certain[among_all])
            if call.output is not None and len(rows) and np.isfinite(np.asarray(call.gradient)).all():
                found.append((call, rows, match.positions[among_all][rows]))
        if not found:
            return None
        some = [found[k] for k in np.unique(np.linspace(0, len(found) - 1, MOST_CALLS).astype(int))]
        calls, places, positions = map(list, zip(*some, strict=True))
        return cls(model, None if run.rows.y is None else _columns(run.rows.y), calls, places, positions)

    @cached_property
    def seen(self) -> Array:
        """The gradients, a row for each input, with those of each call scaled to length 1."""
        return _unit_lengths(np.asarray(call.gradient)[rows] for call, rows in zip(self.calls, self.rows, strict=True))

    def expected(self, response_map: AffineMap) -> Array:
        """The same for the problem's loss, if y was rescaled by this map."""
        responses = [None if self.y is None else response_map(self.y[at]) for at in self.positions]
        arguments = zip((call.output for call in self.calls), self.rows, responses, strict=True)
        return _unit_lengths(self.model.output_gradients(*of_call) for of_call in arguments)

    def explaining_map(self) -> AffineMap | None:
        """The rescaling of y under which these are the loss's gradients, or None if there is none."""
        y = self.y
        width = 0 if y is None else y.shape[1]
        if self._is_explained_by(identity := AffineMap.identity(width)):
            return identity
        if y is None:
            return None

        def rescaling(moments: Array) -> AffineMap:
            return AffineMap.by_moments(y, moments[:width], np.abs(moments[width:]))

        def fitted(start: Array) -> Array:
            return np.asarray(least_squares(lambda moments: self._gaps(rescaling(moments)), start, max_nfev=15).x)

        usual = np.repeat([0.0, 1.0], width), np.append(np.zeros(width), y.std(axis=0))  # standardised, and centred
        guesses = map(rescaling, chain(usual, map(fitted, usual if width <= MOST_FITTED_COLUMNS else ())))
        try:
            return next(filter(self._is_explained_by, guesses), None)
        except (RuntimeError, IndexError, ValueError):  # the loss takes labels, which cannot be rescaled
            return None

    def _is_explained_by(self, response_map: AffineMap) -> bool:
        return bool(np.linalg.norm(self._gaps(response_map)) < MOST_GAP)

    def _gaps(self, response_map: AffineMap) -> Array:
        """The correction lies in the imaginary parts, however small they are, so they are held to their own size."""
        expected = self.expected(response_map)
        gaps = self.seen - expected
        real = gaps.real / len(self.calls) ** 0.5
        imaginary = IMAGINARY_WEIGHT * ratio(gaps.imag, np.asarray(np.linalg.norm(expected.imag)))
        return np.append(real, imaginary)


def _unit_lengths(by_call: Iterable[Array]) -> Array:
    return np.concatenate([gradients / (np.linalg.norm(gradients) or 1) + 0j for gradients in by_call])


def response_map(run: TrainingRun, match: Match, gradients: OutputGradients | None) -> AffineMap | None:
    """How the loop rescaled y, as the calls or else the ``gradients`` show. None if no rescaling explains them."""
    if run.rows.y is not None and run.calls[0].y is not None:
        return _map_of_seen_responses(run, match)
    if gradients is not None:
        return gradients.explaining_map()
    return AffineMap.identity(0 if run.rows.y is None else _columns(run.rows.y).shape[1])


def _columns(values: Array) -> Array:
    return values.reshape(len(values), -1)


def _columns_like(y: Array | None, rows: int, known: Array) -> Array:
    """A call's responses as (rows, columns). One y may serve several draws of V, by broadcasting."""
    flat = np.real(np.asarray(y, complex)).reshape(-1, known.shape[1])
    return np.tile(flat, (rows // len(flat), 1)) if rows % len(flat) == 0 else np.full((rows, known.shape[1]), np.nan)
