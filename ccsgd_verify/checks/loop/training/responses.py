"""How a loop rescaled y. If no rescaling will do, a row met another's response, or another loss than the problem's."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from ...._util.arrays import Array, ratio
from ....subjects.model_watch import Call
from ....subjects.rows import Rows
from .row_matching import AffineMap, Match, evenly_spaced
from .runs import TrainingRun

MOST_GAP = 1e-2  # of the gradient's size: single precision loses digits where the model nearly fits
IMAGINARY_WEIGHT = 0.1  # so a tenth of the imaginary part may be wrong, and .real or abs makes all of it wrong
MOST_CALLS = 16  # whose gradients are compared, spread over the run
MOST_FITTED_COLUMNS = 8  # of y: beyond them only the usual rescalings are tried, and no other is searched for


@dataclass(frozen=True)
class Rescaling:
    """What a loop does to its inputs and its responses before the model sees them."""

    inputs: AffineMap
    responses: AffineMap

    @classmethod
    def of(cls, run: TrainingRun) -> "Rescaling | None":
        """None if the run's inputs were not recognised, or no rescaling of y explains its calls or its gradients."""
        if (match := run.match) is None:
            return None
        y = _responses(run.rows)
        if y.size and run.calls[0].y is not None:
            responses = _map_of_seen_responses(run, match, y)
        elif gradients := OutputGradients.of(run, match):
            responses = gradients.explaining_map(y)
        else:
            responses = AffineMap.identity(y.shape[1])
        return None if responses is None else cls(match.map, responses)

    @property
    def undone(self) -> "Rescaling":
        """The rescaling of the same columns that changes nothing."""
        return Rescaling(*(AffineMap.identity(len(part.shift)) for part in (self.inputs, self.responses)))

    @property
    def is_identity(self) -> bool:
        return self.inputs.is_identity and self.responses.is_identity

    def __call__(self, rows: Rows) -> Rows:
        y = None if rows.y is None else self.responses(_responses(rows)).reshape(rows.y.shape)
        return Rows(self.inputs(rows.z), y)


@dataclass(frozen=True)
class OutputGradients:
    """What a PyTorch module returned in some calls, on the rows that were recognised, and those rows' responses.

    ``seen`` are the gradients that the loop sent back into those outputs, a row for each input. Those of each call are
    scaled to length 1, since it may take a sum or a mean.
    """

    model: Any
    outputs: Sequence[Any]
    responses: Sequence[Array]
    seen: Array

    @classmethod
    def of(cls, run: TrainingRun, match: Match) -> "OutputGradients | None":
        """None unless some outputs were seen, with their gradients."""
        y, found = _responses(run.rows), []
        for call, start in zip(run.calls, run.bounds, strict=False):
            if call.output and call.gradient is not None and np.isfinite(call.gradient).all():
                rows = np.flatnonzero(match.certain[start : start + len(call.q)])
                if len(rows):
                    found.append((call.output.of_rows(rows), y[match.positions[start + rows]], call.gradient[rows]))
        if not found:
            return None
        outputs, responses, gradients = zip(*(found[k] for k in evenly_spaced(len(found), MOST_CALLS)), strict=True)
        return cls(run.model, outputs, responses, _unit_lengths(gradients))

    def explaining_map(self, y: Array) -> AffineMap | None:
        """The rescaling of all the responses y under which these are the loss's gradients, if there is one."""
        width = y.shape[1]
        if self._is_explained_by(identity := AffineMap.identity(width)):
            return identity

        def rescaling(moments: Array) -> AffineMap:
            return AffineMap.by_moments(y, moments[:width], np.abs(moments[width:]))

        def fitted(start: Array) -> Any:
            return least_squares(lambda moments: self._gaps(rescaling(moments)), start, max_nfev=15).x

        usual = np.repeat([0.0, 1.0], width), np.append(np.zeros(width), y.std(axis=0))  # standardised, and centred
        guesses = map(rescaling, chain(usual, map(fitted, usual if 0 < width <= MOST_FITTED_COLUMNS else ())))
        try:
            return next(filter(self._is_explained_by, guesses), None)
        except (RuntimeError, IndexError, ValueError):  # the loss takes labels, which cannot be rescaled
            return None

    def _is_explained_by(self, response_map: AffineMap) -> bool:
        return bool(np.linalg.norm(self._gaps(response_map)) < MOST_GAP)

    def _gaps(self, response_map: AffineMap) -> Array:
        """The correction lies in the imaginary parts, however small they are, so they are held to their own size."""
        expected = _unit_lengths(map(self.model.output_gradients, self.outputs, map(response_map, self.responses)))
        gaps = self.seen - expected
        real = gaps.real / len(self.outputs) ** 0.5
        imaginary = IMAGINARY_WEIGHT * ratio(gaps.imag, np.asarray(np.linalg.norm(expected.imag)))
        return np.append(real, imaginary)


def _unit_lengths(by_call: Iterable[Array]) -> Array:
    return np.concatenate([gradients / (np.linalg.norm(gradients) or 1) for gradients in by_call])


def _responses(rows: Rows) -> Array:
    """As columns (n, k), of which there are none if the rows have no responses."""
    return rows.z[:, :0] if rows.y is None else rows.y.reshape(len(rows), -1)


def _map_of_seen_responses(run: TrainingRun, match: Match, y: Array) -> AffineMap | None:
    """Where the watched function takes y: how that was rescaled, or None if it is not the y of the same rows."""
    identity = AffineMap.identity(y.shape[1])
    if not match.certain.any():
        return identity
    seen = np.concatenate([_seen_responses(call, y.shape[1]) for call in run.calls])[match.certain]
    known = y[match.positions[match.certain]]
    guesses = identity, AffineMap.by_column(known, seen)
    return next((guess for guess in guesses if (np.abs(guess(known) - seen) <= guess.rounding(known)).all()), None)


def _seen_responses(call: Call, width: int) -> Array:
    """A row for each input, or NaN if they do not go together. One y may serve several draws of V, by broadcasting."""
    given = np.asarray(call.y, complex).real.reshape(-1, width)
    return np.resize(np.nan if len(call.q) % len(given) else given, (len(call.q), width))
