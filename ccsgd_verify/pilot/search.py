"""Where to look for a counterexample: the values of θ that training may visit, and the most unusual rows.

Each parameter is moved on its own scale: by a step that changes the score appreciably, and over which it is roughly
linear.
"""

from functools import partial

import numpy as np

from .._util.arrays import Array
from ..subjects.rows import Rows
from ..validity.budget import CLOSE_ROWS, SAMPLE_ROWS
from ..validity.score_at import ScoreAt
from .pilot import Pilot
from .training import train_on_clean_rows

FACTORS = (4, 16, 64)  # by which θ is moved, when nothing bounds it


def visited_thetas(pilot: Pilot, rng: np.random.Generator, count: int) -> list[Array]:
    """``count`` values at and near the centres, and then the end of a run on clean rows and the point halfway to it."""
    thetas = pilot.thetas_near_centres(rng, count)
    if len(pilot.centres) > 1:
        end = pilot.centre.theta
    elif not pilot.invented and pilot.optimum is None:
        end = pilot.once("training", partial(train_on_clean_rows, pilot))
        thetas.append(end)
    else:
        return thetas
    halfway = (pilot.centres[0].theta + end) / 2
    return [*thetas, halfway] if len(where_defined(pilot, halfway, pilot.rows)) == len(pilot.rows) else thetas


def moved_thetas(pilot: Pilot, factor: float) -> list[Array]:
    """θ in each way that it may grow, or shrink as a bandwidth does. There are none if something bounds it."""
    if pilot.knows_where_training_ends:
        return []
    centre = pilot.centre
    signs = pilot.stream("signs").choice([-1.0, 1.0], len(centre.theta))
    shifted = [centre.theta + (factor - 1) * centre.units * way for way in (signs, 1, -signs)]
    scaled = [centre.theta * float(factor) ** powers for powers in (1, -1, signs)]
    return shifted + scaled if centre.theta.any() else shifted


def at_unusual_rows(pilot: Pilot, theta: Array, rng: np.random.Generator, count: int = CLOSE_ROWS) -> ScoreAt:
    """The score at θ on ``count`` rows, every other one of which is among the most unusual of many."""
    pool = pilot.draw(rng, 2 * SAMPLE_ROWS)
    if pilot.data is not None and pilot.unusual is not None:
        pool = pilot.data[np.append(np.asarray(pool.position), pilot.unusual.extremes)]
    return pilot.at(theta, pool).with_unusual(count)


def where_defined(pilot: Pilot, theta: Array, rows: Rows) -> ScoreAt:
    """The score at θ on those of the rows where it is finite, which may be none."""
    return ScoreAt.of(pilot.score.tolerant, theta, rows, pilot.precision).where_finite()
