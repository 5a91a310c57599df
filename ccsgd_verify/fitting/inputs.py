"""Turns the data arguments of ``fit``, with or without a formula, into rows and the law of their errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from .._util.arrays import Array
from .._util.frames import column_names
from .._util.labels import require_aligned
from .._util.tables import complete
from .._util.validation import observations
from ..method.noise.base import Noise, if_labelled, noise_for
from ..subjects.formula.design import Design, read_formula, response_of
from ..subjects.formula.table import FormulaError, as_pandas, noisy_variables
from .derived import require_underived
from .errors import FitError
from .estimated_noise import EstimatedNoise, Measured, NoiseUncertainty
from .sampling import Sampling, one_per_row


@dataclass(frozen=True)
class Inputs:
    """A data set as the estimating equation needs it.

    Attributes
    ----------
    matrix, columns
        The design matrix as it was observed, and the names of its columns if they have any.
    observed, observed_labels
        The rows to which iV is added: the design matrix or, if there is a ``design``, the noisy variables.
    measured
        Those rows without any systematic shift that was estimated, and their noise.
    design
        A formula that is not linear in the noisy variables, and so is evaluated at each draw.
    noise_in_words
        For the summary.
    """

    matrix: Array
    columns: tuple[Any, ...] | None
    observed: Array
    observed_labels: Sequence[Any]
    measured: Measured
    uncertainty: NoiseUncertainty | None
    design: Design | None
    y: Array | None
    offset: Array | None
    sampling: Sampling
    noise_in_words: str

    @property
    def labels(self) -> Sequence[Any]:
        return self.columns or range(self.matrix.shape[1])

    @cached_property
    def shifted(self) -> bool:
        """Whether a systematic shift was taken out of the rows."""
        return self.uncertainty is not None and not np.array_equal(self.measured.w, self.observed)


def from_matrix(w: Any, y: Any, noise: Noise | EstimatedNoise, by_row: Mapping[str, Any]) -> Inputs:
    """``by_row`` holds the offset, the groups and the weights."""
    if named := [name for name, value in by_row.items() if isinstance(value, str)]:
        raise ValueError(f"{named[0]} may name a column only with a formula; pass its values instead.")
    _require_same_rows({"w": w, "y": y, **by_row}, noise)
    rows, responses = observations(complete("w", w, FitError), None if y is None else complete("y", y, FitError))
    columns = column_names(w)
    labels = columns or range(rows.shape[1])
    offset, sampling = _offset_and_sampling(by_row, len(rows))
    measured, uncertainty = _measured(rows, labels, noise, sampling)
    _require_underived(rows, measured.noise, labels, {"offset": offset, "weights": sampling.weights})
    words = _in_words(noise, measured.noise, uncertainty)
    return Inputs(rows, columns, rows, labels, measured, uncertainty, None, responses, offset, sampling, words)


def from_formula(
    formula: str, scope: Mapping[str, Any], data: Any, y: Any, noise: Noise | EstimatedNoise, by_row: Mapping[str, Any]
) -> Inputs:
    """``scope`` holds the caller's names. The entries of ``by_row`` may be names of columns."""
    try:
        frame = as_pandas(data)
        by_row = {name: _column_or_values(frame, name, value) for name, value in by_row.items()}
        _require_same_rows({"data": data, "y": y, **by_row}, noise)
        variables = getattr(noise, "columns", None)
        z = noisy_variables(frame, variables)
        assert variables is not None
        offset, sampling = _offset_and_sampling(by_row, len(z))
        measured, uncertainty = _measured(z, variables, noise, sampling)
        design = read_formula(formula, frame, scope, variables, *measured)
    except FormulaError as error:
        raise FitError(str(error)) from error
    y = response_of(design, y)
    matrix, responses = observations(design.at(z), None if y is None else complete("y", y, FitError), name="data")
    others = dict(zip(design.names, design.error_free.T, strict=True)) | {"offset": offset, "weights": sampling.weights}
    _require_underived(z, measured.noise, variables, others)
    words = f"in {', '.join(map(str, variables))}: {_in_words(noise, measured.noise, uncertainty)}"
    inputs = Inputs(
        matrix, design.names, z, variables, measured, uncertainty, design, responses, offset, sampling, words
    )
    slopes = design.slopes(*measured)
    return inputs if slopes is None else _with_additive_errors(inputs, design, slopes)


def _with_additive_errors(inputs: Inputs, design: Design, slopes: Array) -> Inputs:
    """Where every column is linear in the noisy variables, as x:g is in x, it has an additive error of its own.

    The formula can then be dropped, for a noise that may differ by row, and the closed forms apply.
    """
    of_design = partial(_as_design, design, slopes)
    return replace(
        inputs,
        observed=inputs.matrix,
        observed_labels=inputs.labels,
        measured=of_design(inputs.measured),
        uncertainty=inputs.uncertainty and inputs.uncertainty.mapped(of_design),
        design=None,
    )


def _as_design(design: Design, slopes: Array, variables: Measured) -> Measured:
    return Measured(design.at(variables.w), variables.noise.with_factor(slopes @ variables.noise.factor))


def _column_or_values(frame: Any, name: str, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value not in frame.columns:
        raise ValueError(f"{name} names {value!r}, which is not one of the columns {list(frame.columns)}.")
    return frame[value].to_numpy()


def _require_same_rows(tables: Mapping[str, Any], noise: object) -> None:
    require_aligned(
        {**tables, **(noise.tables if isinstance(noise, EstimatedNoise) else {"noise": if_labelled(noise)})}
    )


def _offset_and_sampling(by_row: Mapping[str, Any], n: int) -> tuple[Array | None, Sampling]:
    if (offset := by_row["offset"]) is not None:
        offset = one_per_row("offset", complete("offset", offset, FitError), n)
    return offset, Sampling.of(by_row["groups"], by_row["weights"], n)


def _measured(
    w: Array, labels: Sequence[Any], noise: Noise | EstimatedNoise, sampling: Sampling
) -> tuple[Measured, NoiseUncertainty | None]:
    if isinstance(noise, EstimatedNoise):
        return noise.for_data(w, labels, sampling.groups)
    return Measured(w, noise_for(noise, w.shape[1], labels, len(w))), None


def _require_underived(w: Array, noise: Noise, labels: Sequence[Any], others: Mapping[str, Array | None]) -> None:
    """Of the columns of ``w``, and of ``others`` that are taken as error-free too."""
    given = {name: column for name, column in others.items() if column is not None}
    require_underived(np.vstack([w.T, *given.values()]).T if given else w, noise, [*labels, *given])


def _in_words(given: object, law: Noise, uncertainty: NoiseUncertainty | None) -> str:
    if isinstance(given, EstimatedNoise) and uncertainty is not None:
        return f"{given!r} on {uncertainty.dof:,} degrees of freedom"
    return repr(law)
