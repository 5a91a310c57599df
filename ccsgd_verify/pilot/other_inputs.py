"""Invented z of other kinds than the plain one, on which a score may take a branch that it otherwise never takes."""

from collections.abc import Iterator

import numpy as np

from .._util.arrays import Array
from ..method.noise.base import Noise
from ..validity.score_at import ScoreAt
from .pilot import Pilot
from .search import where_defined

CODES = np.array([-1.0, 0.0, 1.0, 2.0, 3.0, 4.0])
LARGEST_POWER = 4  # of ten, which is beyond the knot of a spline in an age, a blood pressure or a year


def at_other_inputs(pilot: Pilot, noise: Noise, rng: np.random.Generator, rows: int) -> Iterator[tuple[str, ScoreAt]]:
    """Each kind in words, and the score on those of so many rows where it is finite."""
    for kind, change in (("has a large value", _one_large_column), ("holds codes such as 0 and 1", _codes)):
        z, y = pilot.draw(rng, rows)
        changed = change(z, noise, rng)
        if np.array_equal(changed, z):
            continue
        if (score_at := where_defined(pilot, pilot.centres[-1].near(rng), changed, y)) is not None:
            yield kind, score_at


def _one_large_column(z: Array, noise: Noise, rng: np.random.Generator) -> Array:
    """In one column only, so that few rows overflow. Large values are more often positive."""
    sizes = rng.choice([-1, 1, 1, 1], len(z)) * 10 ** rng.uniform(0, LARGEST_POWER, len(z))
    chosen = rng.integers(noise.dim, size=(len(z), 1)) == np.arange(noise.dim)
    return np.where(chosen, sizes[:, None], z)


def _codes(z: Array, noise: Noise, rng: np.random.Generator) -> Array:
    """In the error-free columns, since a noisy one never equals a code."""
    return np.where(noise.factor.any(axis=1), z, rng.choice(CODES, z.shape))
