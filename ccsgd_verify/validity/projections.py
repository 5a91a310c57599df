"""A few random projections of a model's gradient, in place of all its components.

Each is a difference quotient of the loss along one direction of θ, and costs one more forward pass. The step adds no
error to any claim: a correction that is exact for the loss at two values of θ is exact for their difference. A bias
in any component shows in a random direction with probability one.
"""

from dataclasses import replace

import numpy as np

from .._util.arrays import Array
from ..method.adapter import Score

DIRECTIONS = 2
STEP = 1e-3  # of each weight's natural step; the quotient keeps all but three of the loss's digits
LABELS = ("the loss", *(f"projection {k + 1} of the gradient" for k in range(DIRECTIONS)))


def with_projections(loss: Score, units: Array, rng: np.random.Generator) -> Score:
    """A score whose components are those of ``LABELS``."""
    directions = units * rng.standard_normal((DIRECTIONS, len(units)))

    def components(theta: Array, *data: Array) -> Array:
        here, *moved = (np.ravel(loss.function(at, *data)) for at in (theta, *(theta + STEP * directions)))
        return np.column_stack([here, *((there - here) / STEP for there in moved)])

    return replace(loss, function=components, n_params=len(LABELS), names=LABELS)
