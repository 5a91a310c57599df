"""The uncorrected fit, from which the corrected root is followed."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..._util.arrays import Array
from ..._util.blocks import MEMORY_VALUES
from ..._util.precision import DOUBLE
from ..._util.streams import named_stream
from ...calling.form import adapt, off_zero
from ...method.adapter import Form, Score, ScoreError, ScoreFunction
from ...pilot.admission import FULL_SIZE, admit
from ...solving.continuation import root_on_same_branch
from ...solving.linearisation import CONVERGED, same_branch
from ...solving.preconditioner import FORWARD_SHARE, SingularError
from ...solving.roots import Root, roots_from
from ...subjects.rows import Rows
from ...validity.budget import SAMPLE_ROWS
from ..data.sampling import some_of
from ..equation.built_in import BuiltIn
from ..equation.general import GeneralEquation
from ..equation.index import IndexForm
from ..equation.residual import Residual
from ..errors import DIVERGED, FitError
from ..inference.leverage import Leverage, general_leverage
from ..inputs import DataSet
from .regression import regression

# With this many rows to each of a subsample's, the search is made on the subsample, and only finished on them all.
WORTH_A_SUBSAMPLE = 3
# A subsample has so many rows, or so many for each parameter if that is more. Its Jacobian is then near that of all.
SUBSAMPLE, ROWS_PER_PARAMETER = 2048, 100
FAR = 30  # standard errors: an equation that is still linear so far out has no other root that matters


@dataclass(frozen=True)
class NaiveFit:
    """The uncorrected equation with its root.

    Attributes
    ----------
    model
        The same score in its index form, if it has one in the columns to which iV is added.
    precision
        The score's relative rounding error.
    """

    equation: GeneralEquation
    root: Root
    leverage: Leverage
    model: IndexForm | None
    precision: float = DOUBLE


def fit_built_in(score: BuiltIn, data: DataSet) -> NaiveFit:
    """Raises ``FitError`` if there is no root."""
    y = score.with_offset(data.rows.y, data.offset)
    # The first index saves steps, and suits any level of the response. But it can put a far row's mean out of range.
    found = regression(score, data, y, score.first_index(y)) or regression(score, data, y, np.zeros(len(y)))
    if found is None:
        raise FitError(DIVERGED)
    function, rows = _on_noisy_columns(score, y, data)
    equation = GeneralEquation(Score(function, Form.BATCH, data.width), rows)
    return NaiveFit(equation, *found, None if data.design else score)


def fit_own(score: ScoreFunction, data: DataSet, theta0: Array) -> NaiveFit:
    """The same for a score of which nothing is known. Raises ``ScoreError`` if it breaks the contract."""
    if data.offset is not None:
        raise ValueError("offset is for the built-in scores; give your own its offset as a column of y.")
    function, rows = _on_noisy_columns(score, data.rows.y, data)
    equation = GeneralEquation(_adapted(function, theta0, rows), rows)
    _require_contract(equation, theta0)

    residual = Residual(equation.score, rows.y)
    is_index = data.design is None and residual.explains(off_zero(theta0, rows.z), some_of(rows))
    found = regression(residual, data, rows.y, rows.z @ theta0) if is_index else None
    if found and _is_confirmed(residual, equation, found[0]):
        root, leverage = found
    else:
        root = _root(equation, theta0)
        leverage = general_leverage(equation, root, data.groups)
    precision = _require_contract(equation, root.theta)  # again, because θ = 0 hides most mistakes
    return NaiveFit(equation, root, leverage, residual if is_index else None, precision)


def _on_noisy_columns(score: ScoreFunction, y: Array | None, data: DataSet) -> tuple[ScoreFunction, Rows]:
    """The score as a function of the rows to which iV is added, and those rows with the y that it then takes."""
    if data.design is None:
        return score, replace(data.rows, y=y)
    return data.design.compose(score, y), replace(data.rows, y=data.design.error_free_data(y))


def _adapted(score: ScoreFunction, theta0: Array, rows: Rows) -> Score:
    try:
        adapted = adapt(score, theta0, rows.z, rows.y)
    except ScoreError as error:
        raise ScoreError(str(error), f"θ was given {len(theta0)} entries; n_params sets that.") from error
    if broken := np.count_nonzero(~np.isfinite(adapted(theta0, rows.z, rows.y)).all(axis=1)):
        raise FitError(f"The score is not finite on {broken} rows at θ = {theta0}; pass a theta0 where it is.")
    return adapted


def _require_contract(equation: GeneralEquation, theta: Array) -> float:
    """Returns the relative precision of the score's arithmetic."""
    precisions, rows = [], equation.rows
    for positions in np.array_split(np.arange(len(rows)), 1 + rows.z.size // MEMORY_VALUES):
        some = replace(rows[positions], weight=None, position=positions)
        first = some[:SAMPLE_ROWS]
        offsets = 1j * first.noise.draw_v(named_stream("contract"), (len(first),)) / FULL_SIZE
        precisions.append(admit(equation.score, theta[None], some, offsets)[1])
    return max(precisions)


def _is_confirmed(residual: Residual, equation: GeneralEquation, root: Root) -> bool:
    """Whether the score itself has the rows and the Jacobian that a regression found from its ``residual``.

    That Jacobian came from a complex step, which is wrong if r is not analytic.
    """
    frame = root.preconditioner
    move = FORWARD_SHARE * frame.steps * named_stream("confirmation").standard_normal(len(frame.steps))
    change = equation.mean(root.theta + frame.basis @ move) - equation.mean(root.theta - frame.basis @ move)
    error = np.linalg.norm(change @ frame.left / 2 - move)
    return bool(error < CONVERGED * np.linalg.norm(move)) and residual.explains(root.theta, equation.rows)


def _root(equation: GeneralEquation, theta0: Array) -> Root:
    size = max(SUBSAMPLE, ROWS_PER_PARAMETER * len(theta0))
    if len(equation.rows) >= WORTH_A_SUBSAMPLE * size:
        with suppress(FitError, SingularError):  # as where the subsample lacks a rare level
            near = _search(replace(equation, rows=some_of(equation.rows, size)), theta0)
            if found := root_on_same_branch(equation, near.preconditioner, near.linearisation):
                theta, found = found.root, None  # frees its rows
                return Root(*near.preconditioner.refined(equation, theta))
    return _search(equation, theta0)


def _search(equation: GeneralEquation, theta0: Array) -> Root:
    """A minimum of the loss whose gradient the score is; failing that, any root that is not a spurious saddle."""
    try:
        root = next(roots_from(equation, theta0), None)
    except SingularError:
        raise FitError(
            "The parameters are not identified at the start: some combination of them has no effect on the "
            "score there. Remove a redundant parameter, or pass a theta0 at which each one matters."
        ) from None
    if root is None:
        raise FitError(DIVERGED)
    if root.is_saddle and not (_is_linear(equation, root, theta0) or _is_signed_minimum(root)):
        raise FitError(
            "The only root found is spurious: a saddle point of the loss, not a minimum. Pass a theta0 near "
            "the answer, and check that every component of the score has the sign of a gradient."
        )
    return root


def _is_linear(equation: GeneralEquation, root: Root, theta0: Array) -> bool:
    """A linear equation has one root, whichever way it curves. A regression with a Lagrange multiplier is one."""
    here = root.linearisation
    move = FAR * here.basis @ np.sqrt(np.diag(here.sandwich))
    points = (theta0, root.theta + move, root.theta - move)
    tolerant = replace(equation, score=equation.score.tolerant)
    return all(same_branch(here, tolerant.linearise(root.preconditioner, theta)) for theta in points)


def _is_signed_minimum(root: Root) -> bool:
    """Whether the root is a minimum once some components change sign, as for two models that are stacked.

    A component's sign does not affect the root. A true saddle couples its directions, and then the score with
    changed signs is no longer a gradient.
    """
    signs = np.sign(np.diag(root.preconditioner.raw_jacobian))
    signed = replace(root.preconditioner, left=signs[:, None] * root.preconditioner.left)
    return signed.curvatures is not None and bool(signed.curvatures[0].min() > 0)
