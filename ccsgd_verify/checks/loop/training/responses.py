"""How a loop rescaled y, as its calls or its gradients show."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from ...._util.arrays import Array, evenly_spaced, ratio
from ....subjects.model_watch import Call
from ....subjects.rows import Rows
from .row_matching import AffineMap
from .runs import TrainingRun

MOST_GAP = 1e-2  # of the gradient's imaginary part: single precision loses digits where the model nearly fits
MOST_CALLS = 16  # whose gradients are compared, spread over the run
MOST_FITTED_COLUMNS = 8  # of y: beyond them only the usual rescalings are tried, and no other is searched for


def response_map(run: TrainingRun) -> AffineMap | None:
    """None if nothing was seen of the responses, or no rescaling of them explains what was."""
    y = response_columns(run.rows)
    if pairs := seen_responses(run):
        known, seen = pairs
        guesses = AffineMap.identity(y.shape[1]), AffineMap.by_column(known, seen)
        return next((guess for guess in guesses if (np.abs(guess(known) - seen) <= guess.rounding(known)).all()), None)
    if gradients := OutputGradients.of(run):
        return gradients.explaining_map(y)
    return None if y.size else AffineMap.identity(0)


@dataclass(frozen=True)
class OutputGradients:
    """What a PyTorch module returned in some calls, on the rows that were recognised, and those rows' responses.

    ``seen`` are the gradients that the loop sent back into those outputs, a row for each input.
    """

    model: Any
    outputs: Sequence[Any]
    responses: Sequence[Array]
    seen: Array

    @classmethod
    def of(cls, run: TrainingRun) -> "OutputGradients | None":
        """None unless some outputs were seen, with their gradients."""
        y, match, found = response_columns(run.rows), run.match, []
        for call, start in zip(run.calls, run.bounds, strict=False):
            if match and call.output and call.gradient is not None and np.isfinite(call.gradient).all():
                rows = np.flatnonzero(match.certain[start : start + len(call.q)])
                if len(rows):
                    found.append((call.output.of_rows(rows), y[match.positions[start + rows]], call.gradient[rows]))
        if not found:
            return None
        outputs, responses, gradients = zip(*(found[k] for k in evenly_spaced(len(found), MOST_CALLS)), strict=True)
        return cls(run.model, outputs, responses, np.concatenate(gradients))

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
        """A loop may weight its rows, so each row's gradient is compared with the nearest real multiple of its due.

        The correction lies in the imaginary parts, however small they are, so the gaps are held to their size.
        """
        due = np.concatenate(list(map(self.model.output_gradients, self.outputs, map(response_map, self.responses))))
        weighted = due * ratio(np.vecdot(due, self.seen).real, np.vecdot(due, due).real)[:, None]
        gaps = self.seen - weighted
        return np.append(gaps.real, gaps.imag) / (np.linalg.norm([self.seen.imag, weighted.imag]) or np.inf)


def response_columns(rows: Rows) -> Array:
    """As columns (n, k), of which there are none if the rows have no responses."""
    return rows.z[:, :0] if rows.y is None else rows.y.reshape(len(rows), -1).astype(float, copy=False)


def seen_responses(run: TrainingRun) -> tuple[Array, Array] | None:
    """Where the watched function takes y: the responses of the rows that were recognised, and those that it got."""
    y, match = response_columns(run.rows), run.match
    if not (y.size and match and match.certain.any()) or run.calls[0].y is None:
        return None
    seen = np.concatenate([_by_input(call, y.shape[1]) for call in run.calls])
    return y[match.positions[match.certain]], seen[match.certain]


def _by_input(call: Call, width: int) -> Array:
    """A row for each input, or NaN if they do not go together. One y may serve several draws of V, by broadcasting."""
    given = np.asarray(call.y, complex).real.reshape(-1, width)
    return np.resize(np.nan if len(call.q) % len(given) else given, (len(call.q), width))
