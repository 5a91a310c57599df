"""Where training on clean rows takes θ, for a problem whose optimum Newton's method does not find."""

from collections.abc import Callable

import numpy as np

from .._util.arrays import Array, column_means, ratio
from ..solving.scales import Centre
from .pilot import Pilot

STEPS, BATCH = 2000, 32
FIRST_STEP = 0.03  # in parameter units; the steps then fall linearly to zero
MOMENTUM, SMOOTHING = 0.9, 0.99


def train_on_clean_rows(pilot: Pilot, rng: np.random.Generator) -> Array:
    """The last θ at which the score was finite, in a run of Adam from θ0."""
    return adam(
        pilot.centres[0], lambda theta: column_means(pilot.draw(rng, BATCH).scores(pilot.score.tolerant, theta))
    )


def adam(start: Centre, gradient_at: Callable[[Array], Array]) -> Array:
    """The last θ at which a stochastic gradient was finite.

    Adam is used because its steps need no tuning: each parameter moves by about the step size, in its own units.
    """
    theta = reached = start.theta
    mean, mean_square = np.zeros((2, len(theta)))
    for done, step_size in enumerate(np.linspace(FIRST_STEP, 0, STEPS), start=1):
        gradient = gradient_at(theta)
        if np.isfinite(gradient**2).all():
            mean = MOMENTUM * mean + (1 - MOMENTUM) * gradient
            mean_square = SMOOTHING * mean_square + (1 - SMOOTHING) * gradient**2
            spread = np.sqrt(mean_square / (1 - SMOOTHING**done))
            theta, reached = theta - step_size * start.units * ratio(mean, spread), theta
    return reached
