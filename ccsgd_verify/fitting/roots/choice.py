"""The one table that picks the equation, and the rule by which its mean over V is taken.

The first way that applies and converges gives the root. What none of them solves is left to ``epochs``.
"""

from collections.abc import Callable
from dataclasses import replace

from ...solving.continuation import LostRootError
from ...subjects.formula.design import OnDesign
from ..equation.built_in import BuiltIn
from ..equation.index import IndexEquation
from ..equation.laws import law_of
from ..equation.residual import Residual
from ..equation.rules import gaussian_quadrature
from .naive import NaiveFit
from .path import CorrectedRoot, follow_from_naive
from .quadrature import root_by_quadrature

NODES = (3, 4, 6, 9, 14, 21, 32)  # along each coordinate of the noise; k of them integrate the powers below 2k
# In all; beyond that, simulation is cheaper. A formula's terms, such as powers, take more draws and so may have more.
MOST_NODES, MOST_NODES_OF_A_FORMULA = 216, 1024
FEWEST_ALONG_INDEX = 9  # there the Jacobian rests on a third derivative, which takes more nodes than the rows do
CHEAP_TO_DIFFERENCE = 8  # parameters; up to so many, differences on few nodes cost less than those further nodes


def is_exact(naive: NaiveFit) -> bool:
    """Whether the correction needs no values of V, and so leaves no bias."""
    model, noise = naive.model, naive.equation.rows.noise
    return not noise.rank or (isinstance(model, BuiltIn) and law_of(noise) is not None)


def _in_closed_form(naive: NaiveFit) -> CorrectedRoot | None:
    """No noise, or a built-in score on terms that are linear in the noisy variables."""
    if not is_exact(naive):
        return None
    rows, start = naive.equation.rows, naive.linearisation
    if naive.model is None or not rows.noise.rank:
        return CorrectedRoot(naive.equation, start)
    equation = IndexEquation(naive.model, rows)
    if naive.model.is_linear:  # its path is whole unless the data lack signal, and one step reaches the end
        theta = equation.linearise(start.preconditioner, start.root).root
        return CorrectedRoot(equation, equation.linearise(start.preconditioner, theta))
    return CorrectedRoot(equation, follow_from_naive(equation, start))


def _along_the_index(naive: NaiveFit) -> CorrectedRoot | None:
    """A user's single-index score under a spherical law of any rank, if it keeps that form where the path ends."""
    model, rows = naive.model, naive.equation.rows
    law, rank = law_of(rows.noise), rows.noise.rank
    if not (isinstance(model, Residual) and law and law.is_spherical):
        return None
    if rank == 1 and model.score.n_params <= CHEAP_TO_DIFFERENCE:
        return None
    counts = [count for count in NODES if count >= FEWEST_ALONG_INDEX]
    try:
        root = root_by_quadrature(
            lambda count: IndexEquation(replace(model, nodes=count), rows), counts, naive.linearisation
        )
    except LostRootError as lost:
        if model.explains(lost.last.theta, rows, off_the_axis=True):
            raise
        return None
    return root if root and model.explains(root.linearisation.theta, rows, off_the_axis=True) else None


def _on_a_grid(naive: NaiveFit) -> CorrectedRoot | None:
    """Any score, under a noise of low rank."""
    equation, noise = naive.equation, naive.equation.rows.noise
    law = law_of(noise)
    most = MOST_NODES_OF_A_FORMULA if isinstance(equation.score.function, OnDesign) else MOST_NODES
    counts = [count for count in NODES if law and count**noise.rank <= most]
    return root_by_quadrature(
        lambda count: replace(equation, rule=gaussian_quadrature(law, count, noise.rank)), counts, naive.linearisation
    )


WAYS: tuple[Callable[[NaiveFit], CorrectedRoot | None], ...] = (_in_closed_form, _along_the_index, _on_a_grid)


def root_without_draws(naive: NaiveFit) -> CorrectedRoot | None:
    """Raises ``LostRootError`` if the way that applies finds that there is no root."""
    return next(filter(None, (way(naive) for way in WAYS)), None)
