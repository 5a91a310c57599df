"""Finds components of a score whose sign is reversed, so that SGD climbs where it should descend."""

from functools import partial

import numpy as np

from .._util.arrays import Array, column_means
from ..solving.derivatives import CLEAR, jacobian
from ..solving.preconditioner import Preconditioner
from ..solving.stability import is_stable
from .pilot import Pilot
from .search import FACTORS, moved_thetas

ROWS = 128


def reversed_at_root(preconditioner: Preconditioner) -> Array:
    """The components whose negation would make an unstable root stable; none if that would not help."""
    falling = np.diag(preconditioner.raw_jacobian) < 0
    for flipped in (np.ones_like(falling), falling):
        if is_stable(preconditioner.negated(flipped)):
            return np.flatnonzero(flipped)
    return np.empty(0, int)


def reversed_on_any_data(pilot: Pilot, rng: np.random.Generator) -> Array:
    """The components that fall as their own parameter rises, on every invented row and at every θ that is tried.

    No data set can then give a positive diagonal entry of the Jacobian. The whole Jacobian must be unstable too,
    since one that is not symmetric can be stable all the same.
    """
    centre = pilot.centre
    falling = np.ones(len(centre.theta), bool)
    thetas = [*pilot.thetas_near_centres(rng, 3), *moved_thetas(pilot, FACTORS[0])]
    seen = False
    for theta in thetas:
        for kind in pilot.invented:
            z, y = kind(rng, ROWS)
            rows = partial(pilot.score.tolerant, z=z, y=y)
            mean = jacobian(lambda at, rows=rows: column_means(rows(at)), theta, CLEAR * centre.units, central=True)  # type: ignore[misc]
            if not np.isfinite(mean).all():
                continue
            falling &= np.diag(mean) <= 0
            if not falling.any() or np.linalg.eigvals(mean).real.min() >= 0:
                return np.empty(0, int)
            for j in np.flatnonzero(falling):
                axis = np.eye(len(theta))[:, [j]]
                slopes = jacobian(rows, theta, CLEAR * centre.units[j], directions=axis, central=True)[:, j, 0]
                falling[j] = slopes.max() <= 0 and slopes.min() < 0
            seen = True
    return np.flatnonzero(falling & seen)
