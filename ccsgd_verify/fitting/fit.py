"""The public ``fit`` function: checks the arguments, solves the uncorrected equation, and then corrects it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.utils.context import capture_context
from numpy.typing import ArrayLike

from .._util.arrays import Array
from .._util.blocks import MEMORY_VALUES
from .._util.labels import in_column_order
from .._util.quiet import quietly
from .._util.streams import Seed, named_stream, spawn
from .._util.validation import MAX_DIM, parameters, whole_number
from ..calling.form import adapt
from ..method import scores
from ..method.adapter import Form, Score, ScoreError, ScoreFunction
from ..method.noise.base import Noise
from ..pilot.admission import CLOSE_ROWS, FULL_SIZE, admit
from .builtin import MODELS, PLAINLY, WithOffset, method_for, response_and_offset
from .correction import Correction
from .data import Columns
from .equation import Equation
from .errors import FitError
from .estimated_noise import EstimatedNoise
from .inference import Estimates, with_known_noise
from .inputs import Inputs, from_formula, from_matrix
from .naive import NaiveFit, naive_fit
from .regression import fit_own_regression, fit_regression
from .result import Fit


def fit(
    score: ScoreFunction,
    w: Any,
    y: ArrayLike | None = None,
    *,
    noise: Noise | EstimatedNoise,
    formula: str | None = None,
    groups: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    offset: ArrayLike | None = None,
    n_params: int | None = None,
    theta0: ArrayLike | None = None,
    rng: Seed = 0,
) -> Fit:
    """Solve Σ_i E_V Re g(θ; w_i + iV, y_i) = 0 for θ, with sandwich standard errors.

    Parameters
    ----------
    score
        A built-in score, or your own g(θ, z) or g(θ, z, y), for one row or for a batch. Either sign will do.
    w
        (n, d): the observed rows, as an array or a table, with their own constant column. With a ``formula``, the
        table of the variables that it uses.
    y
        The responses, and any further error-free data that your score needs. Omit it if the score takes none, or
        if the formula has a left side.
    noise
        The law of the error in ``w``, which may differ by row, or ``Replicates`` or ``Validation`` to estimate it
        from. With a formula it goes by the names of the variables.
    formula
        Such as ``"y ~ x * g + I(x**2)"``. Its terms are computed after iV is added, and the score gets them as z.
    groups
        (n,): labels such that rows are independent unless they share one, as those of one person do.
    weights
        (n,): multiply each row's score, as sampling or precision weights do. Their scale has no effect.
    offset
        (n,): added to θ'z in a built-in score. With a formula, these three may each be the name of a column.
    n_params
        The length of θ. By default, that of ``theta0``, or else the number of columns of z.
    theta0
        Where the search starts; zero by default. A built-in score finds its own start. The index of a Series names
        the parameters.
    rng
        The seed or generator for the draws of V.

    Returns
    -------
    Fit
        The corrected and the naive estimates, with their standard errors.

    Raises
    ------
    FitError
        If there is no estimate that can be trusted.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise, scores
    >>> fit(scores.least_squares, [[-2], [-2], [2], [2]], [-4, -2, 2, 4], noise=GaussianNoise(sd=[1])).params
    array([2.])
    """
    by_row = {"offset": offset, "groups": groups, "weights": weights}
    if formula is None:
        inputs = from_matrix(w, y, noise, by_row)
    else:
        inputs = from_formula(formula, capture_context(1) or {}, w, y, noise, by_row)
    theta0 = in_column_order(theta0, inputs.columns, len(inputs.labels))
    start = _start(theta0, n_params, inputs.matrix.shape)
    if isinstance(score, scores.IndexScore) and len(start) != len(inputs.labels):
        raise ValueError(f"{score!r} has one parameter per column of w, {len(inputs.labels)}; got {len(start)}.")
    seed = int(spawn(rng, 1)[0].integers(2**63))
    columns = Columns(inputs.matrix, inputs.sampling.weights, inputs.labels)
    columns.require_independent()

    try:
        with quietly():
            if isinstance(score, scores.IndexScore) and score in MODELS:
                naive, correction, in_words = _prepare_built_in(score, inputs, columns, seed)
            else:
                naive, correction, in_words = _prepare_own(score, inputs, columns, start, seed)
            solution = correction.solve()
    except ScoreError as error:
        raise FitError(f"The score fails the contract. {error}") from error
    names = tuple(theta0.index) if isinstance(theta0, pd.Series) else inputs.columns
    names = names if names and len(names) == len(start) else None
    heading = {
        "Score": getattr(score, "__name__", repr(score)),
        "Formula": formula,
        "Equation": in_words,
        "Noise": inputs.noise_in_words,
        "Note": correction.excess_noise(),
        "Observations": inputs.sampling.in_words(len(inputs.matrix)),
    }
    return Fit(len(inputs.matrix), solution, naive, names, heading, correction.refit)


def _start(theta0: ArrayLike | None, n_params: int | None, shape: tuple[int, ...]) -> Array:
    size = None if n_params is None else whole_number("n_params", n_params, most=MAX_DIM)
    start = np.zeros(size or shape[1]) if theta0 is None else parameters("theta0", theta0, size)
    if shape[0] <= max(len(start), shape[1]):
        raise FitError(f"w has {shape[0]} rows, too few for {shape[1]} columns and {len(start)} parameters.")
    return start


def _prepare_built_in(
    score: scores.IndexScore, inputs: Inputs, columns: Columns, seed: int
) -> tuple[Estimates, Correction, str]:
    """The naive estimates, the corrected equation with a root to follow, and that equation's name."""
    y, sampling, additive = response_and_offset(score, inputs.y, inputs.offset), inputs.sampling, inputs.design is None
    start = fit_regression(MODELS[score], columns, y, sampling)
    naive = with_known_noise(start.linearisation, start.leverage, sampling)

    w, noise = inputs.measured
    method, measured = method_for(score, y[:, 0], noise, additive=additive), _measured_columns(inputs, columns)
    if inputs.shifted:
        columns = measured if inputs.design is None else Columns(inputs.design.at(w), sampling.weights, inputs.labels)
    if inputs.shifted or method.score is not score:
        start = fit_regression(MODELS[method.score], columns, y, sampling)
    function, data = _on_observed(method.score, inputs)
    adapted = Score(function, Form.BATCH, len(inputs.labels))
    equation = Equation(adapted, w, data, noise, sampling, MODELS[method.score], method.has_closed_form)
    return naive, Correction(equation, inputs.uncertainty, start, measured, additive, seed), method.in_words


def _prepare_own(
    score: ScoreFunction, inputs: Inputs, columns: Columns, theta0: Array, seed: int
) -> tuple[Estimates, Correction, str]:
    """The same for a score of which nothing is known."""
    function, y = _on_observed(score, inputs)
    adapted = _adapted(function, theta0, inputs.observed, y)
    equation = Equation(adapted, inputs.observed, y, inputs.measured.noise, inputs.sampling)
    _require_contract(equation, theta0)
    on_matrix = inputs.design is None
    equation, start = _uncorrected(equation, columns if on_matrix else None, theta0)
    theta = start.linearisation.root
    precision = _require_contract(equation, theta)  # again, because θ = 0 hides most mistakes
    naive = with_known_noise(start.linearisation, start.leverage, inputs.sampling)

    equation, measured = replace(equation.on(inputs.measured), precision=precision), _measured_columns(inputs, columns)
    if inputs.shifted:
        equation, start = _uncorrected(equation, measured if on_matrix else None, theta)
    return naive, Correction(equation, inputs.uncertainty, start, measured, False, seed), PLAINLY


def _uncorrected(equation: Equation, columns: Columns | None, theta0: Array) -> tuple[Equation, NaiveFit]:
    """The equation, marked if it is single-index, and its naive fit. ``columns`` is None under a nonlinear formula."""
    regression = None if columns is None else fit_own_regression(equation, columns, theta0)
    start = regression or naive_fit(equation, theta0)
    single_index = (
        columns is not None
        and equation.noise.is_gaussian
        and (regression is not None or equation.is_single_index_at(start.linearisation.theta))
    )
    return replace(equation, single_index=single_index), start


def _on_observed(score: ScoreFunction, inputs: Inputs) -> tuple[ScoreFunction, Array | None]:
    """``score`` as a function of the rows to which iV is added, and the y that it then takes."""
    y = inputs.y
    if isinstance(score, scores.IndexScore):
        y = response_and_offset(score, y, inputs.offset)
        score = WithOffset(score)
    elif inputs.offset is not None:
        raise ValueError("offset is for the built-in scores; give your own its offset as a column of y.")
    if inputs.design is None:
        return score, y
    return inputs.design.compose(score, y), inputs.design.error_free_data(y)


def _measured_columns(inputs: Inputs, of_matrix: Columns) -> Columns:
    if inputs.design is None and not inputs.shifted:
        return of_matrix
    return Columns(inputs.measured.w, inputs.sampling.weights, inputs.observed_labels)


def _adapted(function: ScoreFunction, start: Array, w: Array, y: Array | None) -> Score:
    try:
        score = adapt(function, start, w, y)
    except ScoreError as error:
        raise ScoreError(str(error), f"θ was given {len(start)} entries; n_params sets that.") from error
    if broken := np.count_nonzero(~np.isfinite(score(start, w, y)).all(axis=1)):
        raise FitError(f"The score is not finite on {broken} rows at θ = {start}; pass a theta0 where it is.")
    return score


def _require_contract(equation: Equation, theta: Array) -> float:
    """Returns the relative precision of the score's arithmetic."""
    precisions = []
    for positions in np.array_split(np.arange(len(equation.w)), 1 + equation.w.size // MEMORY_VALUES):
        some = equation.on_rows(positions)
        first = some.noise.rows(slice(CLOSE_ROWS))
        offsets = 1j * first.draw_v(named_stream("contract"), (len(some.w[:CLOSE_ROWS]),)) / FULL_SIZE
        precisions.append(admit(some.score, theta[None], some.w, some.y, offsets, positions)[1])
    return max(precisions)
