"""One side of a formula: its factors as they were read, and the columns that formulaic multiplies out of them."""

from math import prod
from typing import Any

from formulaic.errors import FormulaicError
from formulaic.materializers import FactorValues, PandasMaterializer
from formulaic.materializers.types import EvaluatedFactor
from formulaic.parser.types import Factor

from ..._util.arrays import Array
from ..._util.tables import complete
from ..._util.validation import MAX_DIM
from .factors import BoundFactor
from .reading import Names, has_levels, read_factor
from .table import FormulaError, require_distinct


class Side:
    """The ``terms`` on one side of the ``~``.

    Attributes
    ----------
    evaluated, levels
        By a factor's expression: its value, and the levels that occur if it is categorical.
    """

    def __init__(self, terms: Any, source: Names) -> None:
        self.terms, self.frame = terms, source.frame
        self.evaluated: dict[str, Any] = {}
        self.levels: dict[str, Any] = {}
        self.noisy_factors: list[BoundFactor] = []
        width = 0
        for term in terms:
            for factor in term.factors:
                if factor not in self.evaluated and factor.eval_method is not Factor.EvalMethod.LITERAL:
                    bound, values = read_factor(factor, source)
                    self.evaluated[factor.expr] = EvaluatedFactor(factor, values)
                    if has_levels(values):
                        self.levels[factor.expr] = values.cat.categories
                    if bound.variables:
                        self.noisy_factors.append(bound)
            # The fewest columns that the term can have, counted before any dummy is made.
            width += prod(len(self.levels[factor]) - 1 for factor in term.factors if factor in self.levels)
            if width > MAX_DIM:
                raise FormulaError(f"The term {term} takes the formula to {width:,} columns; the limit is {MAX_DIM:,}.")

    def multiplied_out(self, numbered: BoundFactor | None = None) -> tuple[Array, Any]:
        """The columns (n, p) with ones for the noisy factors, and formulaic's description of them.

        The columns of a ``numbered`` factor are not ones, but 0, 1, 2 and so on.
        """
        materializer = PandasMaterializer(self.frame)
        materializer.factor_cache.update(self.evaluated)
        for factor in self.noisy_factors:
            found = self.evaluated[factor.expression]
            values = 0 * found.values + (range(found.values.shape[1]) if factor is numbered else 1)
            materializer.factor_cache[factor.expression] = found.replace(values=FactorValues(values, found.metadata))
        try:
            matrix = materializer.get_model_matrix(self.terms, na_action="ignore")
        except (FormulaicError, TypeError, ValueError) as error:
            raise FormulaError(f"The formula cannot be evaluated: {error}") from error
        require_distinct("The formula", matrix.model_spec.column_names)
        self._require_every_level(matrix.model_spec)
        return complete("The formula", matrix, FormulaError), matrix.model_spec

    def _require_every_level(self, spec: Any) -> None:
        """Formulaic gives no dummy to a value that ``levels=`` leaves out, nor to one that starts with "__"."""
        for expression, levels in self.levels.items():
            listed = spec.encoder_state[expression][1].get("categories", levels)
            for level in levels[~levels.isin(listed) | levels.astype(str).str.startswith("__")]:
                raise FormulaError(
                    f"In the term {expression}, the value {level!r} would join the reference level; "
                    f"list it in levels=, or recode it."
                )
