"""Refuses a data set from which no score could give an estimate."""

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


def require_signal(w: Array, noise: Noise, labels: Sequence[Any]) -> None:
    """Cov Z = Cov W − Ω must be a covariance matrix, or the data contradict the noise."""
    factor = noise.factor.reshape(len(w) if noise.per_row else 1, noise.dim, noise.rank)
    omega = np.einsum("ndr,ner->de", factor, factor) / len(factor)
    noisy = np.diag(omega) > 0
    centred = w - w.mean(axis=0)
    variances = centred.var(axis=0)
    for column in np.flatnonzero(noisy & (np.diag(omega) >= variances)).tolist():
        raise FitError(
            f"The noise is larger than the variance of column {labels[column]!r}: "
            f"{omega[column, column]:.4g} against {variances[column]:.4g}. "
            f"Check its units, and that sd= was not given a variance."
        )
    if not noisy.any():
        return
    # The same for combinations of the noisy columns, once the error-free ones are regressed out.
    varying = ~noisy & (np.ptp(w, axis=0) > 0)
    error_free = centred[:, varying] / np.sqrt(variances[varying])
    sd = np.sqrt(variances[noisy])
    residuals = centred[:, noisy] / sd
    residuals -= error_free @ np.linalg.lstsq(error_free, residuals)[0]
    scaled_omega = omega[np.ix_(noisy, noisy)] / np.outer(sd, sd)
    values, vectors = np.linalg.eigh(residuals.T @ residuals / len(w) - scaled_omega)
    if values[0] <= 0:
        names = _named(vectors[:, 0], [labels[column] for column in np.flatnonzero(noisy).tolist()])
        raise FitError(
            f"The noise is larger than the variance that the other columns leave in {names}, so the "
            f"corrected equation has no root to trust. Check the noise, or drop a nearly collinear column."
        )


def _named(weights: Array, labels: Sequence[Any]) -> str:
    """The labels of the columns that take part in a combination."""
    sizes = np.abs(weights)
    return ", ".join(repr(labels[index]) for index in np.flatnonzero(sizes > WORTH_NAMING * sizes.max()).tolist())
