"""The public ``fit`` function: checks the arguments, solves the uncorrected equation, and then corrects it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from formulaic.utils.context import capture_context
from numpy.typing import ArrayLike

from .._util.arrays import Array
from .._util.labels import in_column_order
from .._util.quiet import quietly
from .._util.streams import Seed, named_stream, spawn
from .._util.validation import MAX_DIM, parameters, whole_number
from ..analysis.admission import admit
from ..method import scores
from ..method.adapter import Score, ScoreError, ScoreFunction
from ..method.form_detection import adapt
from ..method.noise.base import Noise
from .builtin import PLAINLY, WithOffset, method_for, response_and_offset
from .correction import Correction
from .data import require_independent_columns
from .equation import Equation
from .errors import FitError
from .estimated_noise import EstimatedNoise
from .inference import Estimates, with_known_noise
from .inputs import Inputs, from_formula, from_matrix
from .leverage import leverage
from .naive import naive_fit
from .quadrature import by_quadrature
from .result import Fit

ENTIRE = (scores.least_squares, scores.poisson, scores.exponential_loss)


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
        Where the search starts; zero by default. The index of a Series names the parameters.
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
    require_independent_columns(inputs.sampling.weighted(inputs.matrix), inputs.labels)

    try:
        with quietly():
            naive, correction, in_words = _prepared(score, inputs, start, seed)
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


def _prepared(score: ScoreFunction, inputs: Inputs, start: Array, seed: int) -> tuple[Estimates, Correction, str]:
    """The naive estimates, the corrected equation with a root to follow, and that equation's name."""
    is_regression = isinstance(score, scores.IndexScore) and inputs.design is None
    as_observed = _equation(score, inputs, start)
    if not is_regression:
        _require_contract(as_observed, start)
    root = naive_fit(as_observed, start)
    if not is_regression:
        _require_contract(as_observed, root.theta)  # again, because θ = 0 hides most mistakes
    leverages = leverage(as_observed.naive, root, inputs.sampling)
    naive = with_known_noise(root.linearisation, leverages, inputs.sampling)

    equation, in_words = _to_correct(score, inputs, as_observed, root.theta)
    if equation.score is not as_observed.score or not np.array_equal(equation.w, as_observed.w):
        root = naive_fit(equation, root.theta)
        leverages = leverage(equation.naive, root, inputs.sampling)
    correction = Correction(
        equation,
        inputs.uncertainty,
        root.preconditioner,
        root.linearisation,
        leverages,
        inputs.observed_labels,
        is_regression,
        seed,
    )
    return naive, correction, in_words


def _equation(score: ScoreFunction, inputs: Inputs, start: Array) -> Equation:
    """The equation of ``score`` on the rows as they were observed."""
    y = inputs.y
    if isinstance(score, scores.IndexScore):
        y = response_and_offset(score, y, inputs.offset)
        score = WithOffset(score)
    elif inputs.offset is not None:
        raise ValueError("offset is for the built-in scores; give your own its offset as a column of y.")
    if inputs.design is not None:
        score, y = inputs.design.compose(score, y), inputs.design.error_free_data(y)
    adapted = _adapted(score, start, inputs.observed, y)
    return Equation(adapted, inputs.observed, y, inputs.measured.noise, inputs.sampling)


def _to_correct(score: ScoreFunction, inputs: Inputs, as_observed: Equation, theta: Array) -> tuple[Equation, str]:
    """The equation whose root is the corrected estimate, and its name."""
    if not isinstance(score, scores.IndexScore) or inputs.y is None:
        return as_observed.on(inputs.measured), PLAINLY
    additive = inputs.design is None
    method = method_for(score, inputs.y, inputs.measured.noise, additive=additive)
    equation = as_observed if method.score is score else _equation(method.score, inputs, theta)
    equation = equation.on(inputs.measured)
    entire = method.score in ENTIRE
    if entire and not additive:
        mean = by_quadrature(equation, theta, linear=score == scores.least_squares)
        return replace(equation, exact_mean=mean), method.in_words
    return replace(equation, exact_mean=method.exact_mean, known_entire=entire), method.in_words


def _adapted(function: ScoreFunction, start: Array, w: Array, y: Array | None) -> Score:
    try:
        score = adapt(function, start, w, y)
    except ScoreError as error:
        raise ScoreError(str(error), f"θ was given {len(start)} entries; n_params sets that.") from error
    if broken := np.count_nonzero(~np.isfinite(score(start, w, y)).all(axis=1)):
        raise FitError(f"The score is not finite on {broken} rows at θ = {start}; pass a theta0 where it is.")
    return score


def _require_contract(equation: Equation, theta: Array) -> None:
    offsets = 1j * equation.noise.draw_v(named_stream("contract"), (len(equation.w),))
    admit(equation.score, theta[None], equation.w, equation.y, offsets, np.arange(len(equation.w)))
