"""Noise estimated from people whose true values are known."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..._util.arrays import Array, ratio, with_responses
from ..._util.precision import NEGLIGIBLE
from ..._util.text import vector
from ..errors import FitError
from .study import (
    BY_CHANCE,
    FEWEST_ERRORS,
    ErrorModel,
    EstimatedNoise,
    Readings,
    Usage,
    are_related,
    common_labels,
    counted_once,
    stacked,
)


class Validation(EstimatedNoise):
    """Gaussian noise that is estimated from people whose true values are known.

    The measurement is fitted as W = a + bZ + U, and (W − a) / b then has a classical error. That serves an instrument
    with a bias or a slope, and a true value that scatters about the recorded one (Berkson error). If the people are
    rows of the data, a is linear in the error-free columns, as long as that leaves 10 degrees of freedom. With several
    noisy columns b is a matrix. The standard errors of a fit allow for the uncertainty in a, b and Ω.

    People are matched with rows by label, or by position if there are none.

    ``fit`` refuses where the study shows a U that is not Gaussian and independent of Z, or that rows were validated
    because of their measurement, if that moves an estimate.

    Parameters
    ----------
    measured
        Maps each noisy column, by name or position, to the measured value of each person in the study. Without
        ``true``, give the measured minus the true value instead. Such errors alone cannot show b, which is then taken
        to be 1, unless the people are rows of the data.
    true
        Maps the same columns to the true values. If the people are rows of the data, give a value for every row, with
        NaN for the others.

    Attributes
    ----------
    cov
        The covariance of the measured minus the true values.

    Examples
    --------
    >>> Validation({"sbp": [117, 143] * 5}, true={"sbp": [120, 140] * 5}).cov.round(6)
    array([[10.]])
    >>> Validation({"sbp": [-3, 3] * 5})
    Validation of 10 people
    """

    def __init__(self, measured: Mapping[Any, ArrayLike], *, true: Mapping[Any, ArrayLike] | None = None) -> None:
        super().__init__(measured, "measurements", '{"sbp": study.measured}, true={"sbp": study.true}')
        values = stacked(self.tables)
        if values.shape[1] != 1:
            raise ValueError(f"Give validated measurements one for each person; got shape {values.shape[:2]}.")
        self._errors, self._true = values[:, 0], None
        if true is not None:
            if not isinstance(true, Mapping) or set(true) != set(measured):
                raise ValueError(f"true must map the same columns, {list(measured)}, to their true values.")
            of_true = {f"the true values of {column!r}": true[column] for column in self.columns}
            if (known := stacked(of_true)).shape != values.shape:
                raise ValueError(f"true must have one value for each of the {len(values)} measurements, or NaN.")
            self._errors, self._true = (values - known)[:, 0], known[:, 0]
            self.tables |= of_true
        self._labels, self._shown = common_labels(self.tables), np.isfinite(self._errors[:, 0])
        count = self._shown.sum()
        self.cov = _regression(self._errors, self._shown, np.ones((count, 1)) / np.sqrt(count)).cov

    def __repr__(self) -> str:
        return f"Validation of {self._shown.sum():,} people"

    def _usage(self, data: Readings) -> Usage:
        if (errors := self._errors_of_rows(data)) is None:
            return _linear(self._errors, self._true, data, of_rows=False)
        return _linear(errors, data.values - errors, data, data.covariates)

    def _errors_of_rows(self, data: Readings) -> Array | None:
        """The error (n, k) of each row of the data, or NaN; None if the study is of other people.

        Another table's labels may be those of the data by accident, as 0, 1, 2, … are. So unless the study has an entry
        for every row, with NaN for some, its people count as those rows only if the data bear that out.
        """
        n, labels = len(data.values), common_labels(data.tables)
        places = np.arange(n) if len(self._errors) == n else np.full(n, -1)
        is_declared = len(self._errors) == n and not self._shown.all()
        if labels is not None and self._labels is not None and not labels.equals(self._labels):
            places = self._labels.get_indexer(labels) if labels.is_unique and self._labels.is_unique else np.full(n, -1)
            if self._true is None and labels.has_duplicates and type(self._labels) is not pd.RangeIndex:
                raise ValueError(
                    "The data's row labels repeat, so the study cannot be matched with them. Give an error for every "
                    "row, with NaN for the others or, if these are other people's, give an array."
                )
            if is_declared and places.min() < 0:
                raise ValueError("The study and the data have different row labels; take both from one table.")
        errors = np.where(places[:, None] < 0, np.nan, self._errors[places])
        if (shown := np.isfinite(errors[:, 0])).sum() < FEWEST_ERRORS:
            return None
        if self._true is None:
            observed = with_responses(data.values, data.y)[shown]
            return errors if is_declared or are_related(errors[shown], observed, BY_CHANCE**2) else None
        if self._is_near(self._true[places] + errors, data.values)[shown].all():
            return errors
        if is_declared:
            raise ValueError(
                "The validation study has an entry for each row, but its measurements are not those of the data. "
                "Transform them as the column was or, if they are other people's, drop those without a true value."
            )
        return None


def _regression(errors: Array, present: Array, regressors: Array) -> ErrorModel:
    """Of the ``errors`` (N, k) that are ``present``, on orthonormal ``regressors`` with a row for each of those."""
    contrasts = np.zeros((len(errors), 1, regressors.shape[1]))
    contrasts[present, 0] = regressors
    return ErrorModel(np.where(present[:, None], errors, 0)[:, None], contrasts, present)


def _linear(
    errors: Array, true: Array | None, data: Readings, covariates: Array | None = None, of_rows: bool = True
) -> Usage:
    """Regresses the errors on any true values and covariates, and solves that for the data's measured values.

    With f the fitted error, W* = W − f(W*) is the true value plus U / b. The model that is returned is that of W*.
    """
    present, values, k = counted_once(errors, data.groups), data.values, errors.shape[1]
    others = [] if covariates is None else [covariates]
    known = np.hstack([np.zeros_like(errors) if true is None else true, *others])[present]
    centre, scale = known.mean(axis=0), ratio(np.ones(1), np.ptp(known, axis=0))

    def with_constant(columns: Array) -> Array:
        return np.column_stack([(columns - centre) * scale, np.ones(len(columns))])

    regressors, sizes, directions = np.linalg.svd(with_constant(known), full_matrices=False)
    rank = np.count_nonzero(sizes > NEGLIGIBLE * sizes[0])
    if others and len(known) - rank < FEWEST_ERRORS:
        return _linear(errors, true, data)
    if true is not None and np.square(directions[:rank, :k]).sum(axis=0).min() < 1 - NEGLIGIBLE:
        raise FitError("The validation study cannot show b: its true values are constant, or follow other columns.")
    to_contrasts = directions[:rank].T / sizes[:rank]
    by_true = scale[:k, None] * to_contrasts[:k]

    def loadings(true: Array) -> Array:
        return with_constant(np.hstack([true, *others])) @ to_contrasts

    measured = _regression(errors, present, regressors[:, :rank])
    slope = np.eye(k) + by_true @ measured.shifts
    undo = np.linalg.inv(slope)
    rescaled = values - loadings(values) @ measured.shifts @ undo
    offset = (values - rescaled @ slope).mean(axis=0)
    of_others = " on average, linear in the error-free columns," if rank > k + 1 else ","
    who = "rows of the data" if of_rows else "other people"
    in_words = (
        f"Validation on {len(known):,} {who}: W = a + bZ + U, with a = {vector(offset)}{of_others} "
        f"b = {vector(np.diag(slope))} and U of sd {vector(measured.sd)}"
    )
    model = ErrorModel(measured.residuals @ undo, measured.contrasts, present)
    return Usage(model, rescaled, loadings(rescaled), in_words, levels=true, of_rows=of_rows, by_true=by_true)
