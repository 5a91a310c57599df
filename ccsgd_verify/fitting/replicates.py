"""Noise estimated from repeated measurements."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import Array
from .._util.labels import require_aligned
from .._util.tables import numbers
from .._util.text import vector
from .data import COLLINEAR
from .errors import FitError
from .estimated_noise import FEWEST_ERRORS, ErrorModel, EstimatedNoise, Usage, first_copies

# A column is taken for the replicates' mean, or for one of them, within this many sd of the noise.
SAME_COLUMN = 0.05


class Replicates(EstimatedNoise):
    """Gaussian noise whose covariance is estimated from repeated measurements, for ``fit``.

    A measurement is the row's true value, plus a shift that belongs to the occasion, plus noise. The standard errors
    of the fit allow for the uncertainty in the shifts and in Ω. Errors in different columns on one occasion may be
    correlated.

    Parameters
    ----------
    measurements
        Maps each noisy column of w, by name or position, to a table with a row per observation, a column per
        occasion, and NaN where nothing was measured. That column of w must be the mean of each row of the table,
        or one of the occasions.

    Attributes
    ----------
    cov
        The estimated covariance of the error in one measurement.

    Examples
    --------
    >>> first = np.arange(10)
    >>> second = first - 20 + np.tile([-3, 3], 5)  # reads lower, which is not noise
    >>> Replicates({"sbp": np.column_stack([first, second])}).cov.round(6)
    array([[5.]])
    """

    def __init__(self, measurements: Mapping[Any, ArrayLike]) -> None:
        if not isinstance(measurements, Mapping) or not measurements:
            raise TypeError('Replicates takes {column of w: table}, such as {"sbp": frame[["sbp1", "sbp2"]]}.')
        self._tables = {f"the replicates of {name!r}": table for name, table in measurements.items()}
        self.columns = tuple(measurements)
        require_aligned(self.tables)
        self._values = _stacked({name: numbers(name, table) for name, table in self._tables.items()})
        self._present = ~np.isnan(self._values[..., 0])
        self._counts = self._present.sum(axis=1)
        self._weights = self._present / np.maximum(self._counts, 1)[:, None]  # of each occasion in a row's mean
        self._means = np.einsum("no,nok->nk", self._weights, np.nan_to_num(self._values))
        self.cov = self._model(None)[0].cov

    @property
    def tables(self) -> Mapping[str, object]:
        return self._tables

    def __repr__(self) -> str:
        return f"Replicates with sd {vector(np.sqrt(np.diag(self.cov)))} in one measurement"

    def _usage(self, used: Array, groups: Array | None) -> Usage:
        if len(used) != len(self._values):
            raise ValueError(f"The replicates have {len(self._values)} rows, but w has {len(used)}.")
        model, to_occasions = self._model(groups)
        near = SAME_COLUMN * np.sqrt(np.diag(self.cov))
        if self._counts.all() and (np.abs(used - self._means) <= near).all():
            # Rows that were measured on different occasions are brought to one level, and the column keeps its mean.
            mix = self._weights - self._weights[0]
            counts = self._counts[:, None, None] if np.ptp(self._counts) else self._counts[0]
            return Usage(model, counts**-0.5, (mix - mix.mean(axis=0)) @ to_occasions, True)
        if (np.abs(used[:, None] - self._values) <= near).all(axis=(0, 2)).any():
            return Usage(model, np.ones(()), np.zeros((len(used), len(model.shifts))), True)
        raise ValueError(
            f"In w, {', '.join(map(repr, self.columns))} must be the mean of the replicates in every row, or "
            f"one occasion's measurement in every row; transform the replicates as the column was."
        )

    def _model(self, groups: Array | None) -> tuple[ErrorModel, Array]:
        """The two-way analysis of variance, and the matrix that takes its shifts to each occasion's effect.

        Each row's mean is subtracted from its measurements and from the occasions' indicators, which removes the
        true values.
        """
        present = self._present & first_copies(self._values, groups)[:, None]
        repeats = np.maximum(present.sum(axis=1) - 1, 0)
        if repeats.sum() < FEWEST_ERRORS:
            raise FitError(
                f"The replicates hold {repeats.sum()} repeated measurements, and estimating the noise "
                f"takes at least {FEWEST_ERRORS}; give a known noise with GaussianNoise."
            )
        deviations = np.where(present[..., None], self._values - self._means[:, None], 0)
        information = np.diag(present.sum(axis=0)) - present.T @ self._weights
        values, vectors = np.linalg.eigh(information)
        estimable = values > COLLINEAR * values[-1]
        to_occasions = vectors[:, estimable] / np.sqrt(values[estimable])
        contrasts = present[..., None] * (to_occasions - (self._weights @ to_occasions)[:, None])
        return ErrorModel.fitted(deviations, contrasts, repeats), to_occasions


def _stacked(tables: dict[str, Array]) -> Array:
    """The measurements by row, occasion and column."""
    first = next(iter(tables.values()))
    for name, table in tables.items():
        if table.ndim != 2 or table.shape[1] < 2 or np.isinf(table).any():
            raise ValueError(f"Give {name} as finite numbers, two or more to a row; got shape {table.shape}.")
        if not np.array_equal(np.isnan(table), np.isnan(first)):
            raise ValueError(f"Give {name} for the same rows and occasions as the other columns' replicates.")
    return np.stack(list(tables.values()), axis=-1)
