"""A formula's design matrix as a function of the noisy variables.

Each column is a product of factors. Those that read no noisy variable are multiplied out once, by formulaic, with
ones in the place of the others. Only the noisy factors are evaluated again at each draw of V.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import ModelMatrices
from formulaic.errors import FormulaicError
from formulaic.materializers import FactorValues, PandasMaterializer
from formulaic.parser.types import Factor
from formulaic.utils.null_handling import find_nulls

from ..._util.arrays import Array, ratio
from ..._util.precision import DOUBLE, ROUNDING_ALLOWANCE
from ..._util.quiet import quietly
from ..._util.streams import complex_normal, named_stream
from ..._util.tables import complete
from ...method.adapter import ScoreFunction
from ...method.noise.base import Noise
from ..subject import require_function
from .factors import EXACT, FEW_ROWS, BoundFactor, as_matrix
from .table import FormulaError, require_present


class FactorUse(NamedTuple):
    """Column ``sources[j]`` of a noisy factor multiplies column ``targets[j]`` of the design."""

    factor: BoundFactor
    sources: Array
    targets: Array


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
        """The design matrix (n, p) where the noisy variables are q (n, k)."""
        return _multiply(self.uses, self.error_free, q, np.arange(len(q)))

    def slopes(self, z: Array, noise: Noise) -> Array | None:
        """A such that the design at z + δ is that at z plus Aδ, or None if it is not linear in δ.

        A has the shape (n, p, k), or (p, k) if it is the same in every row.
        """
        steps = DOUBLE * np.where(noise.largest_sd, noise.largest_sd, 1)  # complex, so that none is too small
        moves = noise.reach * noise.sd * complex_normal(named_stream("linear"), z.shape)
        here, moved = self.at(z), self.at(z + moves)

        def on_first(count: int) -> Array:
            part = replace(self, error_free=self.error_free[:count])
            return np.stack([part.at(z[:count] + 1j * move).imag for move in np.diag(steps)], axis=-1) / steps

        def is_linear(slopes: Array) -> bool:
            change = _times(slopes, moves)
            rounding = ROUNDING_ALLOWANCE * DOUBLE * (np.abs(here) + _times(np.abs(slopes), np.abs(z)))
            return bool(np.all(np.abs(moved - here - change) <= EXACT * np.abs(change) + rounding))

        # Slopes that all rows share are tried first, since a set for each row takes k times the design's memory.
        first = on_first(FEW_ROWS)
        if (first == first[0]).all() and is_linear(first[0]):
            return first[0]
        slopes = on_first(len(z))
        return slopes if is_linear(slopes) else None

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
    def name(self) -> object:
        return getattr(self.function, "__name__", None) or getattr(self.function, "name", None)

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
    frame = frame.copy(deep=False)
    for name, position in noisy.items():  # as doubles, and without any bias that was subtracted
        frame[name] = z[:, position]
    with quietly():
        materializer = PandasMaterializer(frame, context=scope)
        try:
            left_side, matrix = _sides(materializer, formula)
        finally:  # formulaic fails on a date without naming it, and counts a duration in units that nobody chose
            _refuse_times(materializer)
        factors = _bound_factors(materializer, frame, scope, noisy)
        complete("The formula's design matrix", matrix, FormulaError)
        response = None
        if left_side is not None:
            response = complete("The formula's response", left_side, FormulaError)
            _require_error_free(left_side, factors)
        noisy_factors = [factor for factor in factors.values() if factor.variables]
        if noisy and not noisy_factors:
            raise FormulaError(f"The formula uses none of the columns that noise names, {list(noisy)}.")

        ones = {}
        for factor in noisy_factors:
            evaluated = materializer.factor_cache[factor.expression]
            if evaluated.metadata.kind is Factor.Kind.CATEGORICAL:
                raise factor.refusal("it makes categories of a measurement, and so jumps from one to the next")
            observed = as_matrix(evaluated.values).astype(float)
            factor.require_exact(observed, z, noise)
            ones[factor.expression] = np.ones(observed.shape[1])

        error_free = _with_constants(materializer, formula, ones)
        uses = []
        for factor in noisy_factors:
            targets = _columns_with(matrix.model_spec, factor.expression)
            sources = np.zeros_like(targets)
            if (width := len(ones[factor.expression])) > 1:  # its columns are numbered, to see where each one goes
                numbered = _with_constants(materializer, formula, ones | {factor.expression: np.arange(width)})
                numbers = ratio(np.abs(numbered).sum(axis=0), np.abs(error_free).sum(axis=0))
                sources = np.rint(numbers[targets]).astype(int)
            uses.append(FactorUse(factor, sources, targets))
    return Design(tuple(matrix.columns), error_free, tuple(uses), response)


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
    return moves @ slopes.T if slopes.ndim == 2 else np.einsum("npk,nk->np", slopes, moves)


def _sides(materializer: PandasMaterializer, formula: str) -> tuple[Any, Any]:
    """The response, or None, and the design matrix."""
    try:
        matrices: Any = materializer.get_model_matrix(formula, na_action="ignore")
    except (FormulaicError, SyntaxError, TypeError, ValueError) as error:
        reason = str(error).partition("\n")[0]  # what follows is the formula in a terminal's colours
        raise FormulaError(f"The formula cannot be evaluated: {reason}") from error
    response, matrix = None, matrices
    if isinstance(matrices, ModelMatrices):
        response, matrix = getattr(matrices, "lhs", None), getattr(matrices, "rhs", None)
    if not isinstance(matrix, pd.DataFrame) or not isinstance(response, pd.DataFrame | None) or not matrix.shape[1]:
        raise FormulaError('The formula must be "response ~ terms" or "~ terms", with at least one term and no "|".')
    return response, matrix


def _refuse_times(materializer: PandasMaterializer) -> None:
    for expression, factor in materializer.factor_cache.items():
        is_time = getattr(getattr(factor.values, "dtype", None), "kind", None) in ("M", "m")
        if is_time and factor.metadata.kind is not Factor.Kind.CATEGORICAL:
            raise FormulaError(
                f"The term {expression} holds dates or times; convert them to numbers, such as days since the first."
            )


def _bound_factors(
    materializer: PandasMaterializer, frame: pd.DataFrame, scope: Mapping[str, Any], noisy: Mapping[str, int]
) -> dict[str, BoundFactor]:
    """The factors by their expressions. None of them may be missing on any row, nor any column that they read."""
    evaluated = {
        expression: factor
        for expression, factor in materializer.factor_cache.items()
        if factor.metadata.kind is not Factor.Kind.CONSTANT
    }
    factors = {expression: BoundFactor.of(found.factor, frame, scope, noisy) for expression, found in evaluated.items()}
    require_present(frame, dict.fromkeys(name for factor in factors.values() for name in factor.columns))
    for expression, found in evaluated.items():
        if missing := len(find_nulls(found.values)):
            raise FormulaError(f"The term {expression} is missing or undefined on {missing} of {len(frame)} rows.")
    return factors


def _require_error_free(response: Any, factors: Mapping[str, BoundFactor]) -> None:
    for expression, factor in factors.items():
        if factor.variables and len(_columns_with(response.model_spec, expression)):
            raise factor.refusal(
                "it is the response. Least squares needs no correction for an independent error there, so leave it "
                'out of noise. Otherwise write a score that takes it as a column of z, with a formula like "~ x + y"'
            )


def _columns_with(spec: Any, expression: str) -> Array:
    """The positions of the columns whose term has that factor."""
    terms = [term for term in spec.term_indices if any(factor.expr == expression for factor in term.factors)]
    return np.array([column for term in terms for column in spec.term_indices[term]], int)


def _with_constants(original: PandasMaterializer, formula: str, constants: Mapping[str, Array]) -> Array:
    """The design matrix if each of some factors had the same values in every row."""
    materializer = PandasMaterializer(original.data, context=original.context)
    materializer.factor_cache.update(original.factor_cache)
    for expression, row in constants.items():
        values = FactorValues(np.tile(row.astype(float), (original.nrows, 1)), kind="numerical")
        materializer.factor_cache[expression] = original.factor_cache[expression].replace(values=values)
    return np.array(_sides(materializer, formula)[1], float, order="C")
