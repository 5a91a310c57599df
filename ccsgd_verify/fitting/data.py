"""Faults of the data themselves: collinear columns, and a noise that is more than all their variation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._util.arrays import Array
from ..method.noise.base import Noise
from .errors import FitError

# A column that the others predict to this share of its length keeps under seven digits of its own.
COLLINEAR = 1e-9
# A column with less than this share of the largest weight in a combination is not worth naming.
WORTH_NAMING = 1e-3


def require_independent_columns(w: Array, labels: Sequence[Any]) -> None:
    """In the QR decomposition of unit columns, R's diagonal is the part of each that the earlier ones leave."""
    lengths = np.linalg.norm(w, axis=0)
    unit_columns = w / np.where(lengths > 0, lengths, 1)
    triangle = np.asarray(np.linalg.qr(unit_columns, mode="r"))
    for column in np.flatnonzero(np.abs(np.diag(triangle)) < COLLINEAR).tolist():
        weights = np.linalg.solve(triangle[:column, :column], triangle[:column, column])
        relation = f"a combination of {_named(weights, labels)}" if weights.any() else "zero in every row"
        raise FitError(f"The columns of w are collinear: {labels[column]!r} is {relation}; drop it.")


def lacks_signal(w: Array, noise: Noise, weights: Array | None) -> bool:
    """Whether E[ZZ'] = E[WW'] − Ω fails to be positive definite, as a regression on the columns needs it to be."""
    weights = np.ones(len(w)) if weights is None else weights
    triangle = np.asarray(np.linalg.qr(w * np.sqrt(weights / len(w))[:, None], mode="r"))
    relative = np.linalg.solve(triangle.T, np.linalg.solve(triangle.T, _mean_omega(noise, weights)).T)
    return bool(np.linalg.eigvalsh(relative)[-1] >= 1)


def excess_noise(w: Array, noise: Noise, weights: Array | None, labels: Sequence[Any]) -> str | None:
    """In words, where Cov W − Ω is no covariance matrix. Some equations have a root all the same."""
    weights = np.ones(len(w)) if weights is None else weights
    omega = _mean_omega(noise, weights)
    noisy = np.diag(omega) > 0
    centred = (w - np.average(w, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    variances = np.square(centred).mean(axis=0)
    for column in np.flatnonzero(noisy & (np.diag(omega) >= variances)).tolist():
        return (
            f"The noise is larger than the variance of column {labels[column]!r}: "
            f"{omega[column, column]:.4g} against {variances[column]:.4g}. "
            f"Check its units, and that sd= was not given a variance."
        )
    if not noisy.any():
        return None
    # The same for combinations of the noisy columns, once the error-free ones are regressed out.
    varying = ~noisy & (np.ptp(w[weights > 0], axis=0) > 0)
    error_free = centred[:, varying] / np.sqrt(variances[varying])
    sd = np.sqrt(variances[noisy])
    residuals = centred[:, noisy] / sd
    residuals -= error_free @ np.linalg.lstsq(error_free, residuals)[0]
    scaled_omega = omega[np.ix_(noisy, noisy)] / np.outer(sd, sd)
    values, vectors = np.linalg.eigh(residuals.T @ residuals / len(w) - scaled_omega)
    if values[0] > 0:
        return None
    names = _named(vectors[:, 0], [labels[column] for column in np.flatnonzero(noisy).tolist()])
    return (
        f"The noise is larger than the variance that the other columns leave in {names}. "
        f"Check the noise, and look for a nearly collinear column."
    )


def _mean_omega(noise: Noise, weights: Array) -> Array:
    if not noise.per_row:
        return noise.cov
    factor = noise.factor * np.sqrt(weights / len(weights))[:, None, None]
    return np.tensordot(factor, factor, ([0, 2], [0, 2]))


def _named(weights: Array, labels: Sequence[Any]) -> str:
    """The labels of the columns that take part in a combination."""
    sizes = np.abs(weights)
    return ", ".join(repr(labels[index]) for index in np.flatnonzero(sizes > WORTH_NAMING * sizes.max()).tolist())
