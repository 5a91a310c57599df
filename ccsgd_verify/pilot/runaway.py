"""Whether descent on clean rows runs off without bound, for a problem that has no isolated root to judge by."""

from functools import partial

import numpy as np

from .._util.arrays import column_means, root_mean_square
from ..solving.descent import descend
from .pilot import Pilot

ROWS = 256
RUNAWAY = 1e10  # times the size of the score at the start
OFF_THE_START = 0.1  # of the usual spread of θ, since the start itself may be a saddle point


def runs_away(pilot: Pilot, rng: np.random.Generator, *, negated: bool = False) -> bool:
    """Whether the mean score on some rows keeps growing as θ moves against it, or with it if ``negated``."""
    start, rows = pilot.centres[0], partial(pilot.draw(rng, ROWS).scores, pilot.score.tolerant)
    theta = start.near(rng, OFF_THE_START)
    first_size = np.max(start.units * root_mean_square(rows(theta)))
    end, _ = descend(lambda at: -rows(at) if negated else rows(at), theta, start.units)
    return bool(np.max(start.units * np.abs(column_means(rows(end)))) > RUNAWAY * first_size)
