"""A formula's design matrix as a function of the noisy variables.

Each column is a product of factors. Those that read no noisy variable are multiplied out once, by formulaic, with
ones in the place of the others. Only the noisy factors are evaluated again at each draw of V.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.materializers import PandasMaterializer

from ..._util.arrays import Array, ratio
from ..._util.precision import DOUBLE, ROUNDING
from ..._util.quiet import quietly
from ..._util.streams import complex_normal, named_stream
from ...method.adapter import ScoreFunction
from ...method.noise.base import Noise
from ..subject import name_of, require_function
from .factors import EXACT, FEW_ROWS, BoundFactor, as_matrix
from .reading import Names
from .side import Side
from .table import FormulaError

IN_RESPONSE = (
    "it is the response. Least squares needs no correction for an independent error there, so leave it out of noise. "
    'Otherwise write a score that takes it as a column of z, with a formula like "~ x + y"'
)


class FactorUse(NamedTuple):
    """Column ``sources[j]`` of a noisy factor multiplies column ``targets[j]`` of the design."""

    factor: BoundFactor
    sources: Array
    targets: list[int]


@dataclass(frozen=True)
class Design:
    """A formula on a data set.

    Attributes
    ----------
    names
        Of the columns of the design matrix.
    error_free
        (n, p): each column without its noisy factors.
    response
        The left side of the formula, if it has one.
    """

    names: tuple[str, ...]
    error_free: Array
    uses: tuple[FactorUse, ...]
    response: Array | None

    def at(self, q: Array) -> Array:
        """The design matrix (n, p) on the first n rows, where the noisy variables are q (n, k)."""
        return _multiply(self.uses, self.error_free[: len(q)], q, np.arange(len(q)))

    def slopes(self, z: Array, noise: Noise) -> Array | None:
        """A such that the design at z + δ is that at z plus Aδ, or None if it is not linear in δ.

        A has the shape (n, p, k), or (p, k) if it is the same in every row.
        """
        steps = DOUBLE * np.where(noise.largest_sd, noise.largest_sd, 1)  # complex, so that none is too small
        reach = np.broadcast_to(noise.reach * noise.sd, z.shape)

        def slopes_at(q: Array) -> Array:
            return np.stack([self.at(q + 1j * move).imag for move in np.diag(steps)], axis=-1) / steps

        def is_linear(slopes: Array, q: Array) -> bool:
            moves = reach[: len(q)] * complex_normal(named_stream("linear"), q.shape)
            here, change = self.at(q), _times(slopes, moves)
            rounding = ROUNDING * (np.abs(here) + _times(np.abs(slopes), np.abs(q)))
            return bool(np.all(np.abs(self.at(q + moves) - here - change) <= EXACT * np.abs(change) + rounding))

        first = slopes_at(z[:FEW_ROWS])
        if not is_linear(first, z[:FEW_ROWS]):
            return None
        # Slopes that all rows share are tried first, since a set for each row takes k times the design's memory.
        if is_linear(first[0], z):
            return first[0]
        slopes = slopes_at(z)
        return slopes if is_linear(slopes, z) else None

    def compose(self, function: ScoreFunction, y: Array | None) -> "OnDesign":
        """A score or loss of the design matrix and y, as one of the noisy variables and ``error_free_data(y)``."""
        require_function("The score or loss", function, "(theta, z) or (theta, z, y)")
        return OnDesign(function, self.uses, len(self.names), None if y is None else y.shape[1:])

    def error_free_data(self, y: Array | None) -> Array:
        """For each row, side by side: the error-free part of the design, its position, and its responses."""
        return np.column_stack([self.error_free, np.arange(len(self.error_free)), *([] if y is None else [y])])


@dataclass(frozen=True)
class OnDesign:
    """Builds the design matrix, and calls ``function`` on it. It takes one row or a batch, as that does."""

    function: ScoreFunction
    uses: tuple[FactorUse, ...]
    width: int
    response_shape: tuple[int, ...] | None

    @property
    def name(self) -> str:
        return name_of(self.function)

    def __call__(self, theta: Array, q: Array, data: Array) -> Any:
        design, y = self.arguments(q, data)
        return self.function(theta, design) if y is None else self.function(theta, design, y)

    def arguments(self, q: Array, data: Array) -> tuple[Array, Array | None]:
        """The design matrix and the responses that ``function`` gets."""
        batch_shape = q.shape[:-1]
        error_free, positions, y = np.split(data.reshape(-1, data.shape[-1]), [self.width, self.width + 1], axis=1)
        design = _multiply(self.uses, error_free, q.reshape(-1, q.shape[-1]), positions[:, 0].astype(int))
        responses = None if self.response_shape is None else y.reshape((*batch_shape, *self.response_shape))[()]
        return design.reshape(*batch_shape, self.width), responses


def read_formula(
    formula: str, frame: pd.DataFrame, scope: Mapping[str, Any], variables: Sequence[Any], z: Array, noise: Noise
) -> Design:
    """The design of ``formula``. Raises ``FormulaError`` if a term cannot be corrected exactly.

    Parameters
    ----------
    frame, scope
        The data, and the caller's names, in which the formula's own are looked up in that order.
    variables, z, noise
        The names of the noisy variables, their values (n, k), and the law of their errors.
    """
    if not isinstance(formula, str):
        raise TypeError(f'formula must be text, such as "y ~ x * g"; got {type(formula).__name__}.')
    noisy = {variables[position]: position for position in np.flatnonzero(noise.largest_sd).tolist()}
    source = Names(frame, scope, noisy, z)
    with quietly():
        left, right = _sides(formula, frame)
        response = None
        if left is not None:
            for factor in (side := Side(left, source)).noisy_factors:
                raise factor.refusal(IN_RESPONSE)
            response, _ = side.multiplied_out()

        side = Side(right, source)
        if noisy and not side.noisy_factors:
            raise FormulaError(f"The formula uses none of the columns that noise names, {list(noisy)}.")
        for factor in side.noisy_factors:
            if factor.expression in side.levels:
                raise factor.refusal("it makes categories of a measurement, and so jumps from one to the next")
            factor.require_exact(as_matrix(side.evaluated[factor.expression].values), z, noise)

        error_free, spec = side.multiplied_out()
        uses = []
        for factor in side.noisy_factors:
            targets = [
                column
                for term, columns in spec.term_indices.items()
                if factor.expression in term.factors
                for column in columns
            ]
            sources = np.zeros(len(targets), int)
            if side.evaluated[factor.expression].values.ndim == 2:  # where does each of its columns go?
                numbered, _ = side.multiplied_out(factor)
                numbers = ratio(np.abs(numbered).sum(axis=0), np.abs(error_free).sum(axis=0))
                sources = np.rint(numbers[targets]).astype(int)
            uses.append(FactorUse(factor, sources, targets))
    return Design(spec.column_names, error_free, tuple(uses), response)


def response_of(design: Design, y: Any) -> Any:
    """The left side of the formula, or else ``y``."""
    if design.response is None:
        return y
    if y is not None:
        raise ValueError("The formula has a left side, which is the response; leave y out.")
    return design.response


def _multiply(uses: Sequence[FactorUse], error_free: Array, q: Array, rows: Array) -> Array:
    design = error_free.astype(np.result_type(q, float))
    for factor, sources, targets in uses:
        values = factor(q, rows)
        for source, target in zip(sources, targets, strict=True):
            design[:, target] *= values[:, source]
    return design


def _times(slopes: Array, moves: Array) -> Array:
    return np.einsum("...pk,...k->...p", slopes, moves, optimize=True)


def _sides(formula: str, frame: pd.DataFrame) -> tuple[Any, Any]:
    """The terms of the response, or None, and those of the design matrix."""
    try:
        parsed = Formula(formula, _context=PandasMaterializer(frame).layered_context)  # "." stands for its columns
    except (FormulaicError, SyntaxError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0]  # what follows is the formula in a terminal's colours
        raise FormulaError(f"The formula cannot be evaluated: {reason}") from error
    left, right = getattr(parsed, "lhs", None), getattr(parsed, "rhs", parsed)
    if not isinstance(right, SimpleFormula) or not isinstance(left, SimpleFormula | None) or not len(right):
        raise FormulaError('The formula must be "response ~ terms" or "~ terms", with at least one term and no "|".')
    return left, right
