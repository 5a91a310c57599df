"""What only the built-in scores have: an offset, a range for the response, and closed forms."""

from dataclasses import dataclass

import numpy as np

from .._util.arrays import Array
from ..method import scores
from ..method.noise.base import Noise
from .equation import ExactMean

ENTIRE = (scores.least_squares, scores.poisson)
RESPONSE_RANGES = {"poisson": (0, np.inf), "logistic": (0, 1)}


@dataclass(frozen=True)
class WithOffset:
    """A built-in score whose y has two columns, the response and the offset."""

    score: scores.SingleIndexScore

    def __call__(self, theta: Array, z: Array, y: Array) -> Array:
        response, offset = y[..., 0], y[..., 1]
        residual = self.score.mean(z @ theta + offset) - response
        return np.asarray(residual[..., None] * z)


def response_and_offset(score: scores.SingleIndexScore, y: Array | None, offset: Array | None) -> Array:
    """The two columns (n, 2) that ``WithOffset`` takes as y, once both are checked."""
    if y is None or y.ndim != 1:
        raise ValueError(f"y must be one column for {score!r}, got {None if y is None else y.shape}.")
    low, high = RESPONSE_RANGES.get(score.name, (-np.inf, np.inf))
    if y.min() < low or y.max() > high:
        raise ValueError(f"y must lie in [{low}, {high}] for {score!r}, got {y.min():g} to {y.max():g}.")
    if offset is not None and offset.shape not in (y.shape, (len(y), 1)):
        raise ValueError(f"offset must have shape {y.shape}, one per row, got {offset.shape}.")
    return np.column_stack([y, np.zeros_like(y) if offset is None else offset])


def exact_mean(score: object, noise: Noise) -> ExactMean | None:
    """The limit of the corrected score as m → ∞, where it has a closed form."""
    if score == scores.least_squares:  # quadratic in V, so of any law only Ω matters
        return _least_squares
    return _poisson if score == scores.poisson and noise.is_gaussian else None


def _least_squares(theta: Array, w: Array, y: Array, noise: Noise) -> Array:
    """(θ'w + offset − y) w − Ωθ."""
    response, offset = y.T
    residual = w @ theta + offset - response
    return np.asarray(residual[:, None] * w - _omega_times(theta, noise))


def _poisson(theta: Array, w: Array, y: Array, noise: Noise) -> Array:
    """(μ − y) w − μ Ωθ, where μ = exp(θ'w + offset − θ'Ωθ / 2)."""
    response, offset = y.T
    shift = _omega_times(theta, noise)
    mean = np.exp(w @ theta + offset - shift @ theta / 2)
    return np.asarray((mean - response)[:, None] * w - mean[:, None] * shift)


def _omega_times(theta: Array, noise: Noise) -> Array:
    return np.asarray(np.einsum("...dr,...r->...d", noise.factor, theta @ noise.factor))
