"""The value that a simulation study measures errors from: the root of the mean clean score."""

import numpy as np

from .._util.arrays import Array
from .._util.text import vector
from ..fitting.errors import FitError
from ..fitting.roots.naive import ROWS_PER_PARAMETER, NaiveFit
from ..pilot.pilot import SIZING_ROWS, Pilot
from ..solving.stability import BLOCKS
from .estimators import as_if_clean

TRUTH_ROWS = 2**20  # its error is then a thirtieth of a standard error at n = 1,000, for a fraction of a second
IMPLAUSIBLE = 6  # standard errors: a normal estimate is so far from the truth twice in 10⁹


def true_value(pilot: Pilot) -> tuple[Array, Array, str]:
    """θ*, the Monte Carlo standard error of each entry, and where it comes from in words.

    A data set is the population that is resampled, so the root on all its rows is exact. An optimum that was given is
    exact too, unless a sample refutes it. Otherwise a sample's root is refined by two Newton steps on fresh rows. The
    first leaves so little that the error of its Jacobian does not matter to the second. Nothing here depends on the
    study's sizes, noises or methods.
    """
    given, exact, rng = pilot.problem.optimum, np.zeros(pilot.problem.n_params), pilot.stream("truth")
    count = TRUTH_ROWS // BLOCKS if pilot.score.is_slow else TRUTH_ROWS
    try:
        found = _first_fit(pilot, rng, count)
    except FitError as error:
        if given is None or pilot.data is not None:
            raise ValueError(f"problem has no true value to measure from, even on clean rows. {error}") from error
        return given, exact, "the problem's optimum"
    at, rows = found.linearisation, found.equation.rows
    if pilot.data is not None:
        return at.root, exact, f"the root on all {len(rows):,} rows of the data"
    if given is not None:
        if (np.abs(at.root - given) > IMPLAUSIBLE * at.bse + found.precision**0.5 * (1 + np.abs(given))).any():
            raise ValueError(
                f"optimum is {vector(given)}, but the clean score's root on {len(rows):,} rows of the sample is "
                f"{vector(at.root)}. One of the score, the sample and the optimum is wrong."
            )
        return given, exact, "the problem's optimum"
    theta = at.root
    for size in (count // BLOCKS, count):
        theta = theta + at.basis @ at.step_for(pilot.mean_score(theta, rng, size))
    return theta, at.bse * np.sqrt(len(rows) / count), f"the root on {count:,} clean rows"


def _first_fit(pilot: Pilot, rng: np.random.Generator, most_rows: int) -> NaiveFit:
    """On a whole data set, or on enough rows of the sample for a good Jacobian. A rare level takes more.

    Its relative error is about 1 / √dof, and the last step is √BLOCKS errors of the truth long. So with BLOCKS²
    degrees of freedom it adds a sixteenth to the truth's variance.
    """
    size = max(SIZING_ROWS, ROWS_PER_PARAMETER * pilot.problem.n_params)
    while True:
        rows = pilot.every_row(rng, size)
        found, size = as_if_clean(pilot, rows.z, rows.y), 4 * size
        if pilot.data is not None or found.leverage.dof.min() >= BLOCKS**2 or size > most_rows:
            return found
