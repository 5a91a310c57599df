"""Noise estimated from people whose true values are known."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._util.arrays import Array, ratio
from ..._util.text import vector
from .study import ErrorModel, EstimatedNoise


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
        super().__init__(errors, "validation errors", '{"sbp": study.measured - study.true}')
        if self._values.shape[1] != 1:
            raise ValueError(f"Give validation errors one for each person; got shape {self._values.shape[:2]}.")
        self.cov = self._model(None).cov

    def __repr__(self) -> str:
        bias, sd = np.nanmean(self._values[:, 0], axis=0), np.sqrt(np.diag(self.cov))
        return f"Validation with mean {vector(bias)}, which is subtracted, and sd {vector(sd)}"

    def _usage(self, used: Array, groups: Array | None) -> tuple[ErrorModel, Array, Array]:
        model = self._model(groups)
        return model, np.ones(1), np.full((len(used), 1), model.contrasts.max())

    def _model(self, groups: Array | None) -> ErrorModel:
        """A mean, which is its only shift."""
        present = self._present(groups)[..., None]
        return ErrorModel(np.where(present, self._values, 0), ratio(present, np.sqrt(present.sum())), present.ravel())
