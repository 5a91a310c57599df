"""Whether rows that lie beyond any sample make the variance infinite, although it is finite on each one.

A score that grows exponentially does that on a column whose tail is heavier than exponential. So does a column without
bound that multiplies the noise inside an exponential, as t does in exp(−θtz): a row's variance then grows as exp(t²).
Each tail is extended by a generalised Pareto law, and the size of the corrected score is read at two far quantiles.
"""

import numpy as np

from .._util.arrays import Array, ratio, with_responses
from .._util.blocks import MEMORY_VALUES
from ..method.noise.base import Noise
from ..subjects.rows import Rows
from ..validity.envelope import envelope_along
from .clean_tails import FAR_DEPTHS, column_tails, many_rows
from .pilot import Pilot
from .search import where_defined

# Fewer rows than the most leave the shape of a tail so uncertain that an exponential one is sometimes taken for short.
LEAST_ROWS, MOST_ROWS = 50_000, 250_000


def far_tail(pilot: Pilot, noise: Noise, rng: np.random.Generator, *, is_polynomial: bool) -> str | None:
    """In words, the first column of z or of y whose far rows outweigh their rarity.

    The variance is infinite if the score's size rises half as fast as the rows get rarer. Twice that is asked for,
    since this is an extrapolation.
    """
    dim = pilot.problem.dim
    sample = many_rows(pilot, rng, min(max(MEMORY_VALUES // dim, LEAST_ROWS), MOST_ROWS))
    theta = pilot.centre.near(rng)

    def size(rows: Rows) -> Array:
        """That of each component (p,), times the factor by which the noise inflates it on the first row."""
        if not (clean := where_defined(pilot, theta, rows)):  # past the end of a short tail, that is no overflow
            return np.full(1, np.inf if tail.shape > 0 else np.nan)
        if is_polynomial:
            return clean.size
        found = envelope_along(clean[[0]], noise, clean.leading_axis(noise))
        terms = found.log_peak + found.log_density / 2
        return clean.size * np.exp(terms.max() - terms[0] if found.decays(2) else np.inf)

    # A score that oscillates may pass through zero at the nearer quantile, and a rise from there means nothing.
    typical = where_defined(pilot, theta, pilot.rows).size
    for tail in column_tails(with_responses(sample.z, sample.y)):
        nearer, further = map(size, tail.far_rows(sample))
        if np.isinf(further).any() or (ratio(further, np.maximum(nearer, typical)) > np.exp(np.ptp(FAR_DEPTHS))).any():
            column = f"column {tail.column} of z" if tail.column < dim else "y"
            return f"far out in the tail of {column}, the corrected score is so large that rows outweigh their rarity"
    return None
