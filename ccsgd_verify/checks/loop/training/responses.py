"""Whether each row met its own response and the problem's loss, given that the loop may standardise y."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import least_squares

from ...._util.arrays import Array, ratio
from ....analysis.row_matching import AffineMap, Match
from ....models.model import Model
from .runs import Run

MOST_GAP = 1e-2  # of the gradient's size: single precision loses digits where the model nearly fits
MOST_ROWS, MOST_FITTED_COLUMNS = 4096, 16


def map_of_seen_responses(run: Run, match: Match) -> AffineMap | None:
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
    """Outputs of a PyTorch module, the gradients that the loop sent back into them, and the true responses.

    ``batches`` numbers the call that each row came from. A call's gradient may have any positive scale, as a sum and
    a mean do.
    """

    model: Any
    outputs: Array
    gradients: Array
    y: Array | None
    batches: Array

    @classmethod
    def of(cls, model: Model, run: Run, match: Match) -> "OutputGradients | None":
        """None unless some outputs were seen, with a row for each input."""
        parts, start = [], 0
        for number, call in enumerate(run.calls):
            rows = np.arange(start, start := start + len(call.q))
            if call.output is not None and call.gradient is not None and call.output.shape[:1] == (len(rows),):
                finite = np.isfinite(_columns(call.output) + _columns(call.gradient)).all(axis=1)
                kept = match.certain[rows] & finite
                parts.append((call.output[kept], call.gradient[kept], rows[kept], np.full(kept.sum(), number)))
        if not sum(len(part[0]) for part in parts):
            return None
        outputs, gradients, rows, batches = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
        some = np.linspace(0, len(rows) - 1, min(MOST_ROWS, len(rows))).astype(int)
        y = None if run.rows.y is None else _columns(run.rows.y)[match.positions[rows[some]]]
        double = complex if np.iscomplexobj(outputs) else float
        return cls(model, outputs[some].astype(double), gradients[some].astype(double), y, batches[some])

    def explaining_map(self) -> AffineMap | None:
        """The rescaling of y under which these are the loss's gradients, or None if there is none."""
        width = 0 if self.y is None else self.y.shape[1]

        def gaps(response_map: AffineMap) -> Array:
            y = None if self.y is None else response_map(self.y)
            return self._gaps(self.model.output_gradients(self.outputs, y))

        if np.linalg.norm(gaps(identity := AffineMap.identity(width))) < MOST_GAP:
            return identity
        if self.y is None or width > MOST_FITTED_COLUMNS or not np.isfinite(gaps(identity)).all():
            return None
        y = self.y

        def rescaling(moments: Array) -> AffineMap:
            return AffineMap.by_moments(y, moments[:width], np.abs(moments[width:]))

        starts = np.repeat([0.0, 1.0], width), np.append(np.zeros(width), y.std(axis=0))  # standardised, and centred
        try:
            fits = [least_squares(lambda moments: gaps(rescaling(moments)), start, max_nfev=30) for start in starts]
        except (RuntimeError, IndexError, ValueError):  # the loss takes labels, which cannot be rescaled
            return None
        best = min(fits, key=lambda fit: fit.cost)
        return rescaling(best.x) if np.linalg.norm(best.fun) < MOST_GAP else None

    def _gaps(self, expected: Array) -> Array:
        """Between the two gradients of each call, both of length 1, scaled so that the norm is their mean gap."""

        def unit_length(gradients: Array) -> Array:
            flat = _columns(gradients)
            parts = np.hstack([flat.real, flat.imag])
            lengths = np.sqrt(np.bincount(self.batches, (parts**2).sum(axis=1)))
            return ratio(parts, lengths[self.batches, None])

        calls = len(np.unique(self.batches))
        return np.ravel((unit_length(self.gradients) - unit_length(expected)) / calls**0.5)


def response_map(model: Model | None, run: Run, match: Match) -> AffineMap | None:
    """How the loop rescaled y, however that can be seen. None if no rescaling explains what was seen."""
    identity = AffineMap.identity(0 if run.rows.y is None else _columns(run.rows.y).shape[1])
    if run.rows.y is not None and run.calls[0].y is not None:
        return map_of_seen_responses(run, match)
    gradients = None if model is None else OutputGradients.of(model, run, match)
    return identity if gradients is None else gradients.explaining_map()


def _columns(values: Array) -> Array:
    return values.reshape(len(values), -1)


def _columns_like(y: Array | None, rows: int, known: Array) -> Array:
    """A call's responses as (rows, columns). One y may serve several draws of V, by broadcasting."""
    flat = np.real(np.asarray(y, complex)).reshape(-1, known.shape[1])
    return np.tile(flat, (rows // len(flat), 1)) if rows % len(flat) == 0 else np.full((rows, known.shape[1]), np.nan)
