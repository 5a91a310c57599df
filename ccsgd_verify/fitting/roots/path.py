"""The path from the naive root to the corrected one, along which the share of Ω that is corrected for grows to 1.

A corrected equation can have several roots, or only far ones that estimate nothing: the corrected Poisson loss has no
lower bound. The one at the end of this path is the estimate.
"""

from dataclasses import dataclass, replace
from typing import TypeVar

from ..._util.arrays import Array
from ...solving.continuation import follow_root
from ...solving.linearisation import Linearisation
from ...subjects.rows import Rows
from ..equation.general import GeneralEquation
from ..equation.index import IndexEquation

Equation = IndexEquation | GeneralEquation
Either = TypeVar("Either", bound=Equation)


@dataclass(frozen=True)
class CorrectedRoot:
    """The corrected equation linearised about its root. ``equation`` is near enough to it to be differenced."""

    equation: Equation
    linearisation: Linearisation
    draws: int = 0  # per row in the last round; 0 where nothing was simulated
    monte_carlo_error: float = 0.0  # in standard errors

    def step_on(self, rows: Rows) -> Array:
        """Newton's step (p,) from the root, if the equation had those ``rows`` in place of its own."""
        at = self.linearisation
        return at.basis @ at.step_for(replace(self.equation, rows=rows).mean(at.root))


def scaled(equation: Either, factor: float) -> Either:
    """The equation that corrects for ``factor`` times Ω."""
    return replace(equation, rows=replace(equation.rows, noise=equation.rows.noise.scaled(factor**0.5)))


def follow_from_naive(equation: Equation, naive: Linearisation) -> Linearisation:
    """Raises ``LostRootError`` if the path ends early."""
    return follow_root(lambda share: scaled(equation, share), naive)
