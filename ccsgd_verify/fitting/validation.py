"""Noise estimated from people whose true values are known."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import Array
from .._util.labels import require_aligned
from .._util.tables import numbers
from .._util.text import vector
from .errors import FitError
from .estimated_noise import FEWEST_ERRORS, ErrorModel, EstimatedNoise, Usage, first_copies


class Validation(EstimatedNoise):
    """Gaussian noise whose covariance is estimated from a validation study, for ``fit``.

    The mean error is a bias of the instrument, and is subtracted from the data. The standard errors of the fit allow
    for the uncertainty in that mean and in Ω. Errors in different columns may be correlated.

    Parameters
    ----------
    errors
        Maps each noisy column, by name or position, to its measured minus its true value, one for each person in
        the study. If those people are rows of the data, give a value for every row, with NaN for the others.

    Attributes
    ----------
    cov
        The estimated covariance of the errors.

    Examples
    --------
    >>> Validation({"sbp": [-3, 3] * 5}).cov.round(6)
    array([[10.]])
    """

    def __init__(self, errors: Mapping[Any, ArrayLike]) -> None:
        if not isinstance(errors, Mapping) or not errors:
            raise TypeError('Validation takes {column: errors}, such as {"sbp": study.measured - study.true}.')
        self.columns = tuple(errors)
        given = {f"the validation errors of {name!r}": column for name, column in errors.items()}
        require_aligned(given)
        columns = {name: numbers(name, column) for name, column in given.items()}
        first = next(iter(columns.values()))
        for name, column in columns.items():
            if column.size != len(column) or np.isinf(column).any():
                raise ValueError(f"Give {name} as finite numbers, one for each person; got shape {column.shape}.")
            if not np.array_equal(np.isnan(column).ravel(), np.isnan(first).ravel()):
                raise ValueError(f"Give {name} for the same people as the other columns' errors.")
        self._errors = np.column_stack(list(columns.values()))
        self.cov = self._model(None).cov

    def __repr__(self) -> str:
        bias, sd = np.nanmean(self._errors, axis=0), np.sqrt(np.diag(self.cov))
        return f"Validation with mean {vector(bias)}, which is subtracted, and sd {vector(sd)}"

    def _usage(self, used: Array, groups: Array | None) -> Usage:
        # Another study of just that size loses nothing by being matched with the rows: it is uncorrelated with them.
        internal = len(used) == len(self._errors)
        model = self._model(groups if internal else None)
        return Usage(model, np.ones(()), np.full((len(used), 1), model.contrasts.max()), internal)

    def _model(self, groups: Array | None) -> ErrorModel:
        counted = ~np.isnan(self._errors[:, 0]) & first_copies(self._errors, groups)
        if counted.sum() < FEWEST_ERRORS:
            raise FitError(
                f"The validation study has {counted.sum()} people, and estimating the noise takes at least "
                f"{FEWEST_ERRORS}; give a known noise with GaussianNoise."
            )
        errors = np.where(counted[:, None], self._errors, 0)
        return ErrorModel.fitted(errors[:, None], (counted / np.sqrt(counted.sum()))[:, None, None], counted)
