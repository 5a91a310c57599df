"""Descent on fixed rows that needs no derivative and no root.

Rprop's steps grow for as long as a component of the mean score keeps its sign, and shrink when it turns. It so settles
at any finite distance, at a kink too. Where there is nothing to settle at, it goes many orders of magnitude.
"""

import numpy as np

from .._util.arrays import Array, column_means
from .derivatives import SMALL_STEP, RowScores

STEPS = 200
SETTLED = 1e-4  # in natural steps
LONGER, SHORTER = 1.2, 0.5  # Riedmiller and Braun's factors, for a sign that stays and for one that turns


def descend(rows: RowScores, theta: Array, units: Array) -> tuple[Array, bool]:
    """Where descent from θ ends, and whether it has settled there. ``units`` are the parameters' natural steps."""
    gradient, steps = column_means(rows(theta)), np.full(len(theta), SMALL_STEP)
    for _ in range(STEPS):
        trial = theta - np.sign(gradient) * steps * units
        trial_gradient = column_means(rows(trial))
        if np.isfinite(trial_gradient).all():
            kept_sign = np.sign(trial_gradient) * np.sign(gradient) > 0
            steps *= np.where(kept_sign, LONGER, SHORTER)
            theta, gradient = trial, trial_gradient
        else:
            steps *= SHORTER
        if steps.max() < SETTLED:
            return theta, bool(np.isfinite(trial_gradient).all())  # or else it has met the edge of a domain
    return theta, False
