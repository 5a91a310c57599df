"""The public ``fit`` function: checks the arguments, solves the uncorrected equation, and then corrects it."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._util.arrays import Array
from .._util.frames import column_names
from .._util.labels import in_column_order, require_aligned
from .._util.quiet import quietly
from .._util.streams import Seed, named_stream, spawn
from .._util.tables import complete
from .._util.validation import MAX_DIM, observations, parameters, whole_number
from ..analysis.admission import admit
from ..method.adapter import Score, ScoreError, ScoreFunction
from ..method.form_detection import adapt
from ..method.noise.base import Noise, if_labelled, noise_for
from ..method.scores import SingleIndexScore
from .builtin import ENTIRE, WithOffset, exact_mean, response_and_offset
from .correction import Correction
from .data import require_independent_columns, require_signal
from .equation import Equation
from .errors import FitError
from .naive import naive_fit
from .replicates import Replicates
from .result import Fit


def fit(
    score: ScoreFunction,
    w: ArrayLike,
    y: ArrayLike | None = None,
    *,
    noise: Noise | Replicates,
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
        (n, d): the observed rows, as an array or a DataFrame. It must hold its own constant column.
    y
        The responses, and any further error-free data that your score needs. Omit it if the score takes none.
    noise
        The law of the error in ``w``, which may differ by row, or ``Replicates`` to estimate it from.
    offset
        (n,): added to θ'z in a built-in score.
    n_params
        The length of θ. By default, that of ``theta0``, or else the number of columns of ``w``.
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
    replicates = noise.tables if isinstance(noise, Replicates) else {}
    require_aligned({"w": w, "y": y, "offset": offset, "noise": if_labelled(noise), **replicates})
    rows, responses = observations(complete("w", w, FitError), None if y is None else complete("y", y, FitError))
    columns = column_names(w)
    labels = columns or range(rows.shape[1])
    theta0 = in_column_order(theta0, columns, rows.shape[1])
    start = _start(theta0, n_params, rows.shape)
    if isinstance(score, SingleIndexScore) and len(start) != len(labels):
        raise ValueError(f"{score!r} has one parameter per column of w, {len(labels)}; got {len(start)}.")
    function, responses = _with_offset(score, responses, offset)
    if isinstance(noise, Replicates):
        law, perturbations = noise.for_data(rows, labels)
    else:
        law, perturbations = noise_for(noise, rows.shape[1], labels, len(rows)), []
    seed = int(spawn(rng, 1)[0].integers(2**63))
    require_independent_columns(rows, labels)
    require_signal(rows, law, labels)

    try:
        with quietly():
            adapted = _adapted(function, start, rows, responses)
            equation = Equation(adapted, rows, responses, law, exact_mean(score, law), score in ENTIRE)
            _require_contract(equation, start)
            root = naive_fit(equation.naive, start)
            preconditioner, naive = root.preconditioner, root.linearisation
            _require_contract(equation, naive.root)  # again, because θ = 0 hides most mistakes
            correction = Correction(equation, perturbations, preconditioner, naive, seed)
            estimate, bias_bound = correction.solve()
    except ScoreError as error:
        raise FitError(f"The score fails the contract. {error}") from error
    names = tuple(theta0.index) if isinstance(theta0, pd.Series) else columns
    heading = {
        "Score": getattr(score, "__name__", repr(score)),
        "Noise": "estimated from replicates, which the standard errors allow for" if perturbations else repr(law),
    }
    names = names if names and len(names) == len(start) else None
    return Fit(len(rows), bias_bound, estimate, naive, names, heading, correction.refit)


def _start(theta0: ArrayLike | None, n_params: int | None, shape: tuple[int, ...]) -> Array:
    size = None if n_params is None else whole_number("n_params", n_params, most=MAX_DIM)
    start = np.zeros(size or shape[1]) if theta0 is None else parameters("theta0", theta0, size)
    if shape[0] <= max(len(start), shape[1]):
        raise FitError(f"w has {shape[0]} rows, too few for {shape[1]} columns and {len(start)} parameters.")
    return start


def _with_offset(score: ScoreFunction, y: Array | None, offset: ArrayLike | None) -> tuple[ScoreFunction, Array | None]:
    if isinstance(score, SingleIndexScore):
        offset = None if offset is None else complete("offset", offset, FitError)
        return WithOffset(score), response_and_offset(score, y, offset)
    if offset is not None:
        raise ValueError("offset is for the built-in scores; give your own its offset as a column of y.")
    return score, y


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
