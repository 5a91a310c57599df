"""Turns the data arguments of ``fit``, with or without a formula, into rows with the law of their errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from .._util.arrays import Array
from .._util.frames import column_names
from .._util.labels import require_aligned
from .._util.tables import complete
from .._util.validation import observations
from ..method.noise.base import Noise, if_labelled, noise_for
from ..subjects.formula.design import Design, read_formula, response_of
from ..subjects.formula.table import as_pandas, columns_named, noisy_variables
from ..subjects.rows import Rows
from .data.columns import Columns
from .data.derived import require_underived
from .data.sampling import UNGROUPED, Groups, numbers_by_row, scaled_weights, weights_of
from .equation.rules import Fixed
from .errors import FitError
from .noise_studies.study import EstimatedNoise, NoiseUncertainty
from .noise_studies.validation import Validation


@dataclass(frozen=True)
class DataSet:
    """The data as the estimating equation needs them.

    Attributes
    ----------
    rows
        Those to which iV is added: of the design matrix or, if there is a ``design``, of the noisy variables.
    observed
        Their z as it was given. From ``rows``, any systematic shift that a study of the noise found is taken out.
    names
        Of the columns of the design matrix, if they have any.
    has_error
        Marks those of its columns that are noisy.
    design
        A formula that is not linear in the noisy ``variables``, and so is evaluated at each value of V.
    copies
        The rows that carry one measurement, and so one error: the ``groups`` if no noisy column varies within them.
    rule
        The values of V, where the rows bring their own.
    """

    rows: Rows
    observed: Array
    names: tuple[Any, ...] | None
    has_error: Array
    offset: Array | None
    groups: Groups
    copies: Groups
    uncertainty: NoiseUncertainty | None
    noise_in_words: str
    design: Design | None = None
    variables: Sequence[Any] = ()
    rule: Fixed | None = None

    @property
    def width(self) -> int:
        """The number of columns of the design matrix."""
        return len(self.names or self.rows.z.T)

    @cached_property
    def columns(self) -> Columns:
        """Those of the design matrix."""
        matrix = self.rows if self.design is None else replace(self.rows, z=self.design.at(self.rows.z))
        return Columns(matrix, self.names or range(self.width))

    @cached_property
    def noisy_columns(self) -> Columns:
        """Those to which iV is added."""
        return self.columns if self.design is None else Columns(self.rows, self.variables)

    def as_observed(self) -> "DataSet":
        """With any systematic shift left in."""
        if np.array_equal(self.rows.z, self.observed):
            return self
        return replace(self, rows=replace(self.rows, z=self.observed))


def from_matrix(w: Any, y: Any, noise: Noise | EstimatedNoise, by_row: Mapping[str, Any]) -> DataSet:
    """``by_row`` holds the offset, the groups and the weights."""
    if named := [name for name, value in by_row.items() if isinstance(value, str)]:
        raise ValueError(f"{named[0]} may name a column only with a formula; pass its values instead.")
    require_aligned(tables := {"w": w, "y": y, **by_row, "noise": if_labelled(noise)})
    z, responses = observations(complete("w", w, FitError), None if y is None else complete("y", y, FitError))
    data = _data_set(z, responses, column_names(w), noise, tables)
    _require_underived(data, {})
    return data


def from_formula(
    formula: str, scope: Mapping[str, Any], table: Any, y: Any, noise: Noise | EstimatedNoise, by_row: Mapping[str, Any]
) -> DataSet:
    """``scope`` holds the caller's names. The entries of ``by_row`` may be names of columns."""
    frame, variables = as_pandas(table), getattr(noise, "columns", None)
    by_row = {
        name: columns_named(frame, name, [value]).to_numpy() if isinstance(value, str) else value
        for name, value in by_row.items()
    }
    require_aligned(tables := {"data": table, "y": y, **by_row, "noise": if_labelled(noise)})
    data = _data_set(noisy_variables(frame, variables), None, variables, noise, tables)
    assert variables is not None
    design = read_formula(formula, frame, scope, variables, data.rows.z, data.rows.noise)
    y = response_of(design, y)
    matrix, y = observations(design.at(data.observed), None if y is None else complete("y", y, FitError), name="data")
    has_error = np.isin(range(len(design.names)), [target for use in design.uses for target in use.targets])
    if isinstance(noise, Validation):  # its model takes in the error-free terms, which only the formula could give
        data = _data_set(data.observed, y, variables, noise, tables, matrix[:, ~has_error])
    _require_underived(data, dict(zip(design.names, design.error_free.T, strict=True)))

    rows, law, study = data.rows, data.rows.noise, data.uncertainty
    in_words = f"in {', '.join(map(str, variables))}: {data.noise_in_words}"
    data = replace(data, rows=replace(rows, y=y), names=design.names, has_error=has_error, noise_in_words=in_words)
    if (slopes := design.slopes(rows.z, law)) is None:
        return replace(data, design=design, variables=variables)
    # Every column is linear in the noisy variables, as x:g is in x, and so has an additive error of its own. The
    # formula can then be dropped, for a noise that may differ by row.
    additive = Rows(design.at(rows.z), y, law.with_factor(slopes @ law.factor), rows.weight)
    study = study and replace(study, placement=study.placement.with_factor(slopes @ study.placement.factor))
    return replace(data, rows=additive, observed=matrix, uncertainty=study)


def _data_set(
    z: Array,
    y: Array | None,
    names: tuple[Any, ...] | None,
    noise: Noise | EstimatedNoise,
    tables: Mapping[str, Any],
    covariates: Array | None = None,
) -> DataSet:
    n, dim = z.shape
    offset, groups = numbers_by_row("offset", tables["offset"], n), Groups(tables["groups"], n)
    rows = Rows(z, y, weight=scaled_weights(tables["weights"], n))
    if groups.codes is not None and np.count_nonzero(groups.totals(weights_of(rows))) < 2:
        raise FitError("groups puts every row in one group, and a standard error takes at least two.")
    if isinstance(noise, EstimatedNoise):
        rows, study = noise.for_data(rows, names, tables, groups, covariates)
    else:
        rows, study = replace(rows, noise=noise_for(noise, dim, names, n)), None
    has_error, in_words = rows.noise.largest_sd > 0, study.usage.in_words if study else repr(rows.noise)
    copies = groups if groups.share(z[:, has_error]) else UNGROUPED
    return DataSet(rows, z, names, has_error, offset, groups, copies, study, in_words)


def _require_underived(data: DataSet, terms: dict[str, Array]) -> None:
    """Of the observed columns, and of all else that is taken as error-free: those ``terms``, offset and weights."""
    others = terms | {"offset": data.offset, "weights": data.rows.weight}
    given = {name: column for name, column in others.items() if column is not None}
    labels = [*(data.names or range(data.width)), *given]
    require_underived(data.observed, data.rows.noise, labels, list(given.values()))
