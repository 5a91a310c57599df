"""The factors of a formula: which variables each one reads, and its value where those are complex.

A factor is one of the expressions that a term multiplies together, such as ``x`` or ``np.exp(x)``. One that reads a
noisy variable can be corrected only if it is computed row by row, and is analytic as far as the noise reaches.
Both are judged as for a score, so the user's own functions are held to the same rule as formulaic's.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS
from formulaic.utils.cast import as_columns
from formulaic.utils.layered_mapping import LayeredMapping
from formulaic.utils.stateful_transforms import stateful_eval

from ..._util.arrays import Array
from ..._util.streams import named_stream
from ...method.adapter import Form, Score
from ...method.noise.base import Noise
from ...results.causes import GROWS_TOO_FAST
from ...validity.examination import examine
from ...validity.samples import sample_of
from ...validity.trace.numpy import trace_score
from ..rows import Rows
from .table import FormulaError

EXACT = 1e-9  # a departure under this share of a factor's size, or of its change, moves no estimate
FEW_ROWS = 5  # so few that any summary of them differs from that of the data

CORRECTED_TRANSFORMS = {"exp10": lambda power: 10.0**power}  # formulaic's is the tenth power

NOT_ANALYTIC = (
    "it has a jump, a kink, a pole or a branch cut within the noise's reach, or it does not carry complex numbers. "
    "Products, whole powers such as I(x**2) or poly(x, 2, raw=True), np.exp, np.sin, center and scale are exact. "
    "If the error is additive on another scale, such as the logarithm's, make that a column and give its noise"
)
TOO_STEEP = "off the real axis it grows so fast that at this noise its square has no mean"
NOT_BY_ROW = (
    "its value on a row depends on more than that row of the data. Use center() or scale() in place of a mean or "
    "an sd, and make any other array a column of the data"
)


@dataclass(frozen=True)
class BoundFactor:
    """A factor with everything that it reads, so that it can be evaluated again on any rows.

    Attributes
    ----------
    variables
        The noisy variables that it reads, each with its position among the columns of z.
    columns, constants
        The error-free columns that it reads, and the caller's other names.
    state
        What transforms such as ``center`` learnt from the observed data. It stays fixed.
    """

    expression: str
    is_name: bool
    variables: dict[str, int]
    columns: dict[str, Any]
    constants: dict[str, Any]
    state: dict[str, Any]

    def __call__(self, q: Array, rows: Array) -> Array:
        """The factor's columns (n, width) on those ``rows`` of the data, with q (n, k) as the noisy variables."""
        if self.is_name:
            return q[:, list(self.variables.values())]
        return as_matrix(self.on_rows(q, rows))

    def on_rows(self, q: Array, rows: Array) -> Any:
        """What the expression returns on those rows, from columns without the table's row labels."""
        data = {
            name: column[rows] if isinstance(column, np.ndarray) else pd.Series(column.array.take(rows))
            for name, column in self.columns.items()
        }
        as_column = pd.Series if type(q) is np.ndarray else np.asarray  # pandas would hide a traced array's steps
        data |= {name: as_column(q[:, position]) for name, position in self.variables.items()}
        return evaluate(self, data | self.constants)

    def require_exact(self, observed: Array, z: Array, noise: Noise) -> None:
        """Refuses the factor unless it can be corrected. It is ``observed`` at z (n, k), which have this ``noise``."""
        if self.is_name:
            return
        try:
            self._compare_parts(observed, z)
        except Exception as error:
            raise self.refusal(NOT_BY_ROW) from error
        try:
            self._examine(observed.mean(axis=0), Rows.numbered(z, np.arange(len(z)), noise))
        except Exception as error:
            raise self.refusal(TOO_STEEP if getattr(error, "cause", "") == GROWS_TOO_FAST else NOT_ANALYTIC) from error

    def refusal(self, reason: str) -> FormulaError:
        variables = " and ".join(map(repr, self.variables))
        return FormulaError(f"The term {self.expression} cannot be corrected for the noise in {variables}: {reason}.")

    def _compare_parts(self, observed: Array, z: Array) -> None:
        """Raises unless the factor keeps its values without the table's row labels, and on parts of the table.

        The parts are a few rows, and for each binary digit the rows whose position has it set, so any two rows are
        parted at least once. The noisy values are shuffled first, or a group's mean could equal each of them.
        """
        rows, tolerance = np.arange(len(z)), EXACT * np.abs(observed).max(axis=0)

        def compare(values: Array, q: Array, part: Array) -> None:
            found, expected = self(q.take(part, axis=0), part), values.take(part, axis=0)
            if not np.array_equal(found, expected) and not np.allclose(found, expected, 0, tolerance, equal_nan=True):
                raise ValueError("The value of a row changes with the other rows.")

        compare(observed, z, rows)
        shuffled = named_stream("by row").permutation(z)
        whole = self(shuffled, rows)
        compare(whole, shuffled, rows[-FEW_ROWS:])
        for digit in range((len(z) - 1).bit_length()):
            compare(whole, shuffled, np.flatnonzero(rows & (1 << digit) > 0))

    def _examine(self, mean: Array, every_row: Rows) -> None:
        """As a score made of the factor, its square and its product with its variable, which least squares needs."""

        def moments(centre: Array, q: Array, positions: Array) -> Array:
            centred = self(q, positions) - centre
            return np.hstack([centred, centred**2, centred * q[:, list(self.variables.values())[:1]]])

        score, rows = Score(moments, Form.BATCH, 3 * len(mean)), sample_of(every_row)
        score(mean, rows.z + rows.offsets(named_stream("term")), rows.y)  # one that raises there needs no search
        trace = trace_score(score, mean, rows.z, rows.y, rows.noise.largest_sd, [FEW_ROWS])
        examine(score, mean, rows, trace, len(every_row), "")


def as_matrix(values: Any) -> Array:
    """A factor's value, which is a column, a matrix or a dictionary of columns, as a matrix."""
    columns = as_columns(values)
    return np.column_stack(
        [np.asarray(part) for part in (columns.values() if isinstance(columns, dict) else [columns])]
    )


def evaluate(factor: BoundFactor, names: Mapping[str, Any]) -> Any:
    """The factor's expression, with the ``names`` looked up before formulaic's own."""
    known = LayeredMapping(LayeredMapping(names, name="data"), CORRECTED_TRANSFORMS, TRANSFORMS)
    if not factor.is_name:
        return stateful_eval(factor.expression, known, None, factor.state, None)
    if factor.expression not in known:
        raise NameError(f"the table has no column {factor.expression!r}")
    return known[factor.expression]
