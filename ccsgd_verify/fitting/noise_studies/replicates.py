"""Noise estimated from repeated measurements."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._util.arrays import Array, ratio
from ..._util.labels import require_aligned
from ..._util.precision import NEGLIGIBLE
from ..._util.text import vector
from ..data.sampling import UNGROUPED, Groups
from .study import ErrorModel, EstimatedNoise, Readings, Usage, counted_once, stacked


class Replicates(EstimatedNoise):
    """Gaussian noise whose covariance is estimated from repeated measurements.

    A measurement is the row's true value, plus a shift that belongs to the occasion, plus noise. The standard errors
    of the fit allow for the uncertainty in the shifts and in Ω. Errors in different columns on one occasion may be
    correlated.

    Where the spread differs between rows by enough to move an estimate, ``fit`` takes each row's V from its own
    replicates. If those cannot serve, it refuses, or allows for a trend that the data only suggest.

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
        super().__init__(measurements, "replicates", '{"sbp": frame[["sbp1", "sbp2"]]}')
        self._values = stacked(self.tables)
        if self._values.shape[1] < 2:
            raise ValueError("Give the replicates two or more to a row, with a column for each occasion.")
        present = counted_once(self._values, UNGROUPED)
        self._counts = present.sum(axis=1, keepdims=True)
        self._weights = ratio(present, self._counts)  # of each occasion in a row's mean
        self._means = np.einsum("no,nok->nk", self._weights, np.nan_to_num(self._values))
        self.cov = self._model(UNGROUPED)[0].cov

    def __repr__(self) -> str:
        return f"Replicates with sd {vector(np.sqrt(np.diag(self.cov)))} in one measurement"

    def _usage(self, data: Readings) -> Usage:
        require_aligned({**data.tables, **self.tables})
        if len(data.values) != len(self._values):
            raise ValueError(f"The replicates have {len(self._values)} rows, but w has {len(data.values)}.")
        model, to_occasions = self._model(data.groups)
        if self._counts.all() and self._is_near(self._means, data.values).all():
            # Rows that were measured on different occasions are brought to one level, and the column keeps its mean.
            mix, counts = self._weights - self._weights[0], self._counts if np.ptp(self._counts) else self._counts[0]
            loadings = (mix - mix.mean(axis=0)) @ to_occasions
        elif self._is_near(self._values, data.values[:, None]).all(axis=(0, 2)).any():
            counts, loadings = np.ones(1), np.zeros((len(self._values), len(model.shifts)))
        else:
            raise ValueError(
                f"In w, {', '.join(map(repr, self.columns))} must be the mean of the replicates in every row, or "
                f"one occasion's measurement in every row; transform the replicates as the column was."
            )
        in_words = f"Replicates with sd {vector(model.sd)} in one measurement, on {model.dof:,} degrees of freedom"
        values, occasions = data.values - loadings @ model.shifts, to_occasions @ model.shifts
        levels = np.nanmean(self._values - occasions, axis=1)
        return Usage(
            model, values, loadings, in_words, counts**-0.5, levels, replicates=self._values, occasions=occasions
        )

    def _model(self, groups: Groups) -> tuple[ErrorModel, Array]:
        """The two-way analysis of variance, and the matrix that takes its shifts to each occasion's effect.

        Each row's mean is subtracted from its measurements and from the occasions' indicators, which removes the
        true values.
        """
        present = counted_once(self._values, groups)
        deviations = np.where(present[..., None], self._values - self._means[:, None], 0)
        information = np.diag(present.sum(axis=0)) - present.T @ self._weights
        values, vectors = np.linalg.eigh(information)
        estimable = values > NEGLIGIBLE * values[-1]
        to_occasions = vectors[:, estimable] / np.sqrt(values[estimable])
        contrasts = present[..., None] * (to_occasions - (self._weights @ to_occasions)[:, None])
        return ErrorModel(deviations, contrasts, np.maximum(present.sum(axis=1) - 1, 0)), to_occasions
