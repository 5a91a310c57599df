"""Whether descent on clean rows runs off without bound, for a problem that has no isolated root to judge by.

Rprop is used because its steps grow for as long as a component of the mean score keeps its sign. It so settles at
any finite distance, and where there is nothing to settle at, it goes many orders of magnitude in a few hundred steps.
"""

import numpy as np

from .._util.arrays import Array, column_means, root_mean_square
from .pilot import Pilot
from .roots import nan_outside_domain

ROWS, STEPS = 256, 200
FIRST_STEP, SETTLED = 1e-2, 1e-4  # in parameter units
LONGER, SHORTER = 1.2, 0.5  # Riedmiller and Braun's factors, for a sign that stays and for one that turns
RUNAWAY = 1e10  # times the size of the score at the start
OFF_THE_START = 0.1  # of the usual spread of θ, since the start itself may be a saddle point


def runs_away(pilot: Pilot, rng: np.random.Generator, *, negated: bool = False) -> bool:
    """Whether the mean score on some rows keeps growing as θ moves against it, or with it if ``negated``."""
    start, (z, y) = pilot.centres[0], pilot.draw(rng, ROWS)
    rows = nan_outside_domain(lambda theta: pilot.score(theta, z, y), (ROWS, pilot.score.n_params))
    theta = start.near(rng, OFF_THE_START)
    first_size = _largest(start.units * root_mean_square(rows(theta)))
    gradient, steps = column_means(rows(theta)), np.full(len(theta), FIRST_STEP)
    for _ in range(STEPS):
        trial = theta + (1 if negated else -1) * np.sign(gradient) * steps * start.units
        trial_gradient = column_means(rows(trial))
        if np.isfinite(trial_gradient).all():
            kept_sign = np.sign(trial_gradient) * np.sign(gradient) > 0
            steps *= np.where(kept_sign, LONGER, SHORTER)
            theta, gradient = trial, trial_gradient
        else:
            steps *= SHORTER
        if steps.max() < SETTLED:
            break
    return _largest(start.units * gradient) > RUNAWAY * first_size


def _largest(values: Array) -> float:
    return float(np.abs(values).max())
