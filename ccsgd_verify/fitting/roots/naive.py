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
from ...solving.linearisation import CONVERGED, Linearisation, same_branch
from ...solving.preconditioner import Preconditioner, SingularError
from ...solving.roots import roots_from
from ...solving.stability import is_stable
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
# A subsample has so many rows, or so many for each parameter if that is more. Its Jacobian is then within 30% of that
# of all (Marchenko–Pastur), which is near enough to go on from.
SUBSAMPLE, ROWS_PER_PARAMETER = 2048, 50
FAR = 30  # standard errors: an equation that is still linear so far out has no other root that matters


@dataclass(frozen=True)
class NaiveFit:
    """The uncorrected equation, linearised about its root.

    Attributes
    ----------
    absorbed
        (n,): the share of each row's error that the parameters take up, as a dummy for two rows does half of theirs.
    model
        The same score in its index form, if it has one in the columns to which iV is added.
    precision
        The score's relative rounding error.
    """

    equation: GeneralEquation
    linearisation: Linearisation
    leverage: Leverage
    absorbed: Array
    model: IndexForm | None
    precision: float = DOUBLE

    @property
    def is_least_squares(self) -> bool:
        """Whether the score is r(θ'z, y) z for an r that is linear in θ'z."""
        if self.model is None:
            return False
        rows = self.equation.rows
        index = rows.z @ self.linearisation.root
        here, at_zero = (self.model.terms(at, 0.0, rows.y).a_by_index for at in (index, 0 * index))
        return np.allclose(here, at_zero, atol=0)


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
    if not (found and _is_confirmed(residual, equation, found[0])):
        at = _root(equation, theta0)
        leverage = general_leverage(equation, at, data.groups)
        # Which parameters belong to the noisy columns is not known, so each is taken to have an equal leverage.
        error_free = 1 - data.has_error.sum() / len(theta0)
        measurements = 1 if data.copies is data.groups else data.groups.totals(np.ones(len(rows)))
        found = at, leverage, data.groups.by_row(error_free * leverage.traces / measurements)
    precision = _require_contract(equation, found[0].root)  # again, because θ = 0 hides most mistakes
    return NaiveFit(equation, *found, residual if is_index else None, precision)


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


def _is_confirmed(residual: Residual, equation: GeneralEquation, at: Linearisation) -> bool:
    """Whether the score itself has the rows and the Jacobian that a regression found from its ``residual``.

    That Jacobian came from a complex step, which is wrong if r is not analytic.
    """
    has_jacobian = at.preconditioner.confirms(at.jacobian, equation.mean, at.root, CONVERGED)
    return has_jacobian and residual.explains(at.root, equation.rows)


def _root(equation: GeneralEquation, theta0: Array) -> Linearisation:
    size = max(SUBSAMPLE, ROWS_PER_PARAMETER * len(theta0))
    if len(equation.rows) >= WORTH_A_SUBSAMPLE * size:
        with suppress(FitError, SingularError):  # as where the subsample lacks a rare level
            near = _search(replace(equation, rows=some_of(equation.rows, size)), theta0)
            if found := root_on_same_branch(equation, near):
                theta, found = found.root, None  # frees its rows
                return Linearisation.refined(equation, theta, near.preconditioner)
    return _search(equation, theta0)


def _search(equation: GeneralEquation, theta0: Array) -> Linearisation:
    """A minimum of the loss whose gradient the score is; failing that, any root that is not a spurious saddle."""
    try:
        start = Linearisation.refined(equation, theta0, Preconditioner.unrefined(np.eye(len(theta0))))
    except SingularError:
        raise FitError(
            "The parameters are not identified at the start: some combination of them has no effect on the "
            "score there. Remove a redundant parameter, or pass a theta0 at which each one matters."
        ) from None
    found = next(roots_from(equation, start), None)
    if found is None:
        raise FitError(DIVERGED)
    is_gradient = start.preconditioner.curvatures is not None
    if is_gradient and _is_saddle(found.preconditioner) and not _is_linear(equation, found, theta0):
        raise FitError(
            "The only root found is spurious: a saddle point of the loss, not a minimum. Pass a theta0 near "
            "the answer, and check that every component of the score has the sign of a gradient."
        )
    return found


def _is_saddle(at: Preconditioner) -> bool:
    """Whether the loss curves both ways, whatever the signs of the score's components.

    Those signs do not affect the root, and may differ between two models that are stacked. But a true saddle couples
    its directions, and then the score with changed signs is no longer a gradient.
    """
    if at.curvatures is None or not at.curvatures[0].min() < 0 < at.curvatures[0].max():
        return False
    signed = at.negated(np.diag(at.raw_jacobian) < 0)
    return signed.curvatures is None or not is_stable(signed)


def _is_linear(equation: GeneralEquation, at: Linearisation, theta0: Array) -> bool:
    """A linear equation has one root, whichever way it curves. A regression with a Lagrange multiplier is one."""
    move = FAR * at.basis @ np.sqrt(np.diag(at.sandwich))
    tolerant = replace(equation, score=equation.score.tolerant)
    points = (theta0, at.root + move, at.root - move)
    return all(same_branch(at, tolerant.linearise(at.preconditioner, theta)) for theta in points)
