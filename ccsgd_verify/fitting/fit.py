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
from .._util.streams import Seed, spawn
from .._util.validation import MAX_DIM, parameters, whole_number
from ..method import scores
from ..method.adapter import ScoreError, ScoreFunction
from ..method.noise.base import Noise
from ..method.noise.laplace import LaplaceNoise
from ..subjects.formula.table import FormulaError
from .correction import Correction, Solution
from .data.sampling import scaled_weights, weights_of
from .departures import with_better_noise
from .equation.built_in import BUILT_IN, PLAINLY
from .errors import FitError
from .inference.estimates import with_known_noise
from .inputs import DataSet, from_formula, from_matrix
from .noise_studies.study import EstimatedNoise
from .result import Fit
from .roots.naive import NaiveFit, fit_built_in, fit_own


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

    Notes
    -----
    Newton's method solves the uncorrected equation in coordinates that make its Jacobian the identity, so a column's
    units and origin change nothing else. That root is followed as the corrected share of Ω grows to 1. The mean over V
    is a closed form for a built-in score on terms that are linear in the noisy variables. Otherwise it is a quadrature,
    along θ'V or on a grid for a noise of low rank, and failing that it is simulated. Only then does ``rng`` matter.

    To recognise the form r(θ'z, y) z, your score is also called on made-up rows: (θ'z, 1, 0, …) with θ = (1, 0, …), and
    zeros. A score with a pole or a kink is refused if that may move an estimate by a tenth of a standard error.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise, scores
    >>> fit(scores.least_squares, [[-2], [-2], [2], [2]], [-4, -2, 2, 4], noise=GaussianNoise(sd=[1])).params
    array([2.])
    """
    by_row = {"offset": offset, "groups": groups, "weights": weights}
    try:
        if formula is None:
            data = from_matrix(w, y, noise, by_row)
        else:
            data = from_formula(formula, capture_context(1) or {}, w, y, noise, by_row)
    except FormulaError as error:
        raise FitError(str(error)) from error
    theta0 = in_column_order(theta0, data.names, data.width)
    start, seed = _start(theta0, n_params, data), int(spawn(rng, 1)[0].integers(2**63))

    try:
        with quietly():
            naive, correction, in_words = _naive_fits(score, data, start, seed)
            solution = correction.solve()
            if better := with_better_noise(correction, solution):
                correction, solution, in_words = _refitted(score, better, start, seed)
    except ScoreError as error:
        raise FitError(f"The score fails the contract. {error}") from error
    corrected, root, monte_carlo_error, bias_bound, absorbed = solution
    names = tuple(theta0.index) if isinstance(theta0, pd.Series) else data.names
    names = names if names and len(names) == len(start) else None
    simulated = f"{monte_carlo_error:.2g} standard errors, at {root.draws:,} draws per row"
    heading = {
        "Score": getattr(score, "__name__", repr(score)),
        "Formula": formula,
        "Equation": in_words,
        "Noise": correction.data.noise_in_words,
        "Absorbed": f"{absorbed:.1%} of its variance, by the error-free columns" if absorbed else None,
        "Note": None if absorbed else correction.excess_noise(),
        "Observations": f"{len(data.rows):,}{data.groups}{'' if weights is None else ', weighted'}",
        "Monte Carlo error": simulated if root.draws else "none, nothing was simulated",
        "Bias bound": f"{bias_bound:.2g} standard errors",
    }
    uncorrected = with_known_noise(naive.linearisation, naive.leverage)
    return Fit(len(data.rows), monte_carlo_error, bias_bound, corrected, uncorrected, names, heading, correction.refit)


def _start(theta0: ArrayLike | None, n_params: int | None, data: DataSet) -> Array:
    size = None if n_params is None else whole_number("n_params", n_params, most=MAX_DIM)
    start = np.zeros(size or data.width) if theta0 is None else parameters("theta0", theta0, size)
    if len(data.rows) <= max(len(start), data.width):
        raise FitError(f"w has {len(data.rows)} rows, too few for {data.width} columns and {len(start)} parameters.")
    return start


def _naive_fits(score: ScoreFunction, data: DataSet, start: Array, seed: int) -> tuple[NaiveFit, Correction, str]:
    """The fit that ignores the noise, the correction that is to be solved, and its equation's name.

    The correction starts from another naive fit where a systematic shift is taken out of the data, or the logistic
    score gives way to another.
    """
    data.rows.noise.require_conjugate()
    observed = data.as_observed()
    observed.columns.require_independent()
    if not (isinstance(score, scores.IndexScore) and score in BUILT_IN):
        naive = fit_own(score, observed, start)
        shifted = naive if observed is data else fit_own(score, data, naive.linearisation.root)
        return naive, Correction(data, shifted, seed), PLAINLY
    if len(start) != data.width:
        raise ValueError(f"{score!r} has one parameter per column of w, {data.width}; got {len(start)}.")
    naive = fit_built_in(BUILT_IN[score], observed)
    if score == scores.logistic and isinstance(data.rows.noise, LaplaceNoise):
        # This V stays short of the poles, while the exponential loss would soon have no variance.
        return naive, Correction(data, replace(naive, model=None), seed), PLAINLY
    exact = BUILT_IN[score].without_poles(data.rows, additive=not (data.design or data.rule))
    other = naive if observed is data and exact.score == score else fit_built_in(exact, data)
    return naive, Correction(data, other, seed), exact.in_words


def _refitted(score: ScoreFunction, data: DataSet, start: Array, seed: int) -> tuple[Correction, Solution, str]:
    """The fit of rows that each have a noise of their own, and its equation's name.

    One row with a high level and a large V can take the Poisson equation's root away. Over exp(θ'z / 2) the score keeps
    its mean of zero, and such a row counts far less. That is the exponential loss of y / (1 + y), weighted by 1 + y.
    """
    _, correction, in_words = _naive_fits(score, data, start, seed)
    try:
        return correction, correction.solve(), in_words
    except FitError:
        if score is not scores.poisson or (y := data.rows.y) is None:
            raise
    weight = scaled_weights(weights_of(data.rows) * (1 + y), len(y))
    odds = replace(data, rows=replace(data.rows, y=y / (1 + y), weight=weight))
    correction, solution, _ = _refitted(scores.exponential_loss, odds, start, seed)
    return correction, solution, "the corrected score over exp(θ'z / 2), as the Poisson one has no root"
