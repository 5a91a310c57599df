"""Reads a data set, and refuses one from which no score could give an estimate."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..method.arguments import Array
from ..method.noise import Noise
from .errors import FitError

# A column that the others predict to this share of its length keeps under seven digits of its own.
COLLINEAR = 1e-9
# A column with less than this share of the largest weight in a combination is not worth naming.
WORTH_NAMING = 1e-3


def numbers(name: str, table: ArrayLike) -> Array:
    """``table`` as doubles, with NaN for every kind of missing value, masked entries among them."""
    try:
        frame = pd.DataFrame(np.atleast_1d(table) if np.ndim(table) == 0 else table)
    except ValueError as error:
        raise ValueError(f"{name} must be a column or a table of numbers: {error}.") from None
    values = np.empty(frame.shape)
    for index, (label, column) in enumerate(frame.items()):
        try:
            if column.dtype.kind in "cmM":
                raise TypeError(f"it has the type {column.dtype}")
            values[:, index] = column.to_numpy(dtype=float, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise ValueError(f"Column {label!r} of {name} must hold real numbers: {error}.") from None
    return values if np.ndim(table) == 2 else values[:, 0]


def complete(name: str, table: ArrayLike) -> Array:
    """``numbers``, none of which may be missing."""
    values = numbers(name, table)
    counts = np.atleast_1d(np.count_nonzero(~np.isfinite(values), axis=0))
    if counts.any():
        labels = pd.DataFrame(table).columns
        places = [
            f"{count} in column {label!r}" if values.ndim == 2 or label != 0 else f"{count}"
            for label, count in zip(labels, counts, strict=True)
            if count
        ]
        raise FitError(
            f"{name} has missing or infinite values: {', '.join(places)} of {len(values)} rows; "
            f"drop or impute those rows."
        )
    return values


def require_aligned(tables: dict[str, object]) -> None:
    """Rows are matched by position, so labels that disagree mean that the wrong rows would meet."""
    labelled = {name: t.index for name, t in tables.items() if isinstance(t, pd.Series | pd.DataFrame)}
    for name, index in labelled.items():
        first = next(iter(labelled))
        if not index.equals(labelled[first]):
            raise ValueError(f"{name} and {first} have different row labels; take both from one table.")


def require_independent_columns(w: Array, labels: Sequence[Any]) -> None:
    lengths = np.linalg.norm(w, axis=0)
    triangle = np.asarray(np.linalg.qr(w / np.where(lengths > 0, lengths, 1), mode="r"))
    for column in np.flatnonzero(np.abs(np.diag(triangle)) < COLLINEAR).tolist():
        weights = np.linalg.solve(triangle[:column, :column], triangle[:column, column])
        relation = f"a combination of {_named(weights, labels)}" if weights.any() else "zero in every row"
        raise FitError(f"The columns of w are collinear: {labels[column]!r} is {relation}; drop it.")


def require_signal(w: Array, noise: Noise, labels: Sequence[Any]) -> None:
    """Cov Z = Cov W − Ω must be a covariance matrix, or the data contradict the noise."""
    factor = noise.factor.reshape(len(w) if noise.per_row else 1, noise.dim, noise.rank)
    omega = np.einsum("ndr,ner->de", factor, factor) / len(factor)
    noisy, centred = np.diag(omega) > 0, w - w.mean(axis=0)
    variances = centred.var(axis=0)
    for column in np.flatnonzero(noisy & (np.diag(omega) >= variances)).tolist():
        raise FitError(
            f"The noise is larger than the variance of column {labels[column]!r}: "
            f"{omega[column, column]:.4g} against {variances[column]:.4g}. "
            f"Check its units, and that sd= was not given a variance."
        )
    if not noisy.any():
        return
    varying = ~noisy & (np.ptp(w, axis=0) > 0)
    others = centred[:, varying] / np.sqrt(variances[varying])
    sd = np.sqrt(variances[noisy])
    own = centred[:, noisy] / sd
    own -= others @ np.linalg.lstsq(others, own)[0]
    values, vectors = np.linalg.eigh(own.T @ own / len(w) - omega[np.ix_(noisy, noisy)] / np.outer(sd, sd))
    if values[0] <= 0:
        names = _named(vectors[:, 0], [labels[column] for column in np.flatnonzero(noisy).tolist()])
        raise FitError(
            f"The noise is larger than the variance that the other columns leave in {names}, so the "
            f"corrected equation has no root to trust. Check the noise, or drop a nearly collinear column."
        )


def _named(weights: Array, labels: Sequence[Any]) -> str:
    sizes = np.abs(weights)
    return ", ".join(repr(labels[index]) for index in np.flatnonzero(sizes > WORTH_NAMING * sizes.max()).tolist())
