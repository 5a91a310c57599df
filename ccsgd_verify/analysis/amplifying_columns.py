"""Whether a column without bound multiplies the noise inside an exponential, as t does in exp(−θtz).

Each row then has a finite variance, but it grows as exp(t²), and its mean over t may be infinite. So each tail is
extended beyond the sample, and the factor by which the noise inflates the squared score is read at two far quantiles.
"""

import numpy as np

from .._util.arrays import Array, take, with_responses
from ..method.noise.base import Noise
from ..validity.envelope import envelope_along
from .clean_tails import FAR_DEPTHS, column_tails, many_rows
from .pilot import Pilot
from .search import where_defined

# Fewer rows than the most leave the shape of a tail so uncertain that an exponential one is sometimes taken for short.
LEAST_ROWS, MOST_ROWS, MOST_VALUES = 50_000, 250_000, 2_000_000
ROUGHNESS = 2  # the inflation must rise this many times as fast as the rows get rarer, since this is an extrapolation


def amplifying_column(pilot: Pilot, noise: Noise, rng: np.random.Generator) -> str | None:
    """The first such column of z or of y, in words."""
    dim = pilot.problem.dim
    z, y = many_rows(pilot, rng, min(max(MOST_VALUES // dim, LEAST_ROWS), MOST_ROWS))
    theta = pilot.centres[-1].near(rng)
    for tail in column_tails(with_responses(z, y)):
        nearer, further = (
            _log_inflation(pilot, theta, z[:1], take(y, slice(1)), noise) for z, y in tail.far_rows(z, y)
        )
        if further == np.inf or further - nearer > ROUGHNESS * np.ptp(FAR_DEPTHS):
            return f"column {tail.column} of z" if tail.column < dim else "y"
    return None


def _log_inflation(pilot: Pilot, theta: Array, z: Array, y: Array | None, noise: Noise) -> float:
    """The log of the largest term of E G² at one row, over the term nearest to the row.

    It is infinite if the score overflows before the terms fall, and NaN if the score is not finite at the row.
    """
    if (row := where_defined(pilot, theta, z, y)) is None:
        return np.nan
    found = envelope_along(row, noise, row.leading_axis(noise))
    terms = 2 * found.log_peak + found.log_density
    return float(terms.max() - terms[0]) if found.decays(2) else np.inf
