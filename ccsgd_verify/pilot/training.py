"""Where training on clean rows takes θ, for a problem whose optimum Newton's method does not find."""

from collections.abc import Callable

import numpy as np

from .._util.arrays import Array, column_means, ratio
from ..solving.scales import Centre
from .pilot import Pilot
from .runs import simulate_runs

STEPS, BATCH = 2000, 32
FIRST_STEP = 0.03  # in parameter units; the steps then fall linearly to zero
MOMENTUM, SMOOTHING = 0.9, 0.99


def train_on_clean_rows(pilot: Pilot, rng: np.random.Generator) -> Array:
    """The last θ at which the score was finite, in a run of Adam from θ0."""
    return adam(pilot.centres[0], lambda theta: column_means(pilot.score.tolerant(theta, *pilot.draw(rng, BATCH))))


def adam(start: Centre, gradient_at: Callable[[Array], Array]) -> Array:
    """The last θ at which a stochastic gradient was finite.

    Adam is used because its steps need no tuning: each parameter moves by about the step size, in its own units.
    """
    p = len(start.theta)
    mean, mean_square, reached = np.zeros(p), np.zeros(p), start.theta

    def adam_direction(done: int, thetas: Array) -> Array:
        nonlocal mean, mean_square, reached
        gradient = gradient_at(thetas[0])
        if not np.isfinite(gradient**2).all():
            return np.zeros((1, 1, p))
        reached = thetas[0]
        mean = MOMENTUM * mean + (1 - MOMENTUM) * gradient
        mean_square = SMOOTHING * mean_square + (1 - SMOOTHING) * gradient**2
        spread = np.sqrt(mean_square / (1 - SMOOTHING ** (done + 1)))
        return np.asarray(start.units * ratio(mean, spread))[None, None]

    for _ in simulate_runs(start.theta[None], np.linspace(FIRST_STEP, 0, STEPS), adam_direction):
        pass
    return reached
