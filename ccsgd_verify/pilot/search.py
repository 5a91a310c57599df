"""Where to look for a counterexample: the values of θ, and the rows, on which a fault is likeliest to show.

What training is known to visit is searched first: θ0, the optimum and the way between them, or the end of a run on
clean rows. Beyond that lies what training may visit, for all that the problem says: a larger or a smaller θ if
nothing bounds it, and other kinds of response if the rows are invented.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._util.arrays import Array
from .._util.location import Location
from ..validity.score_at import ScoreAt
from .pilot import Pilot
from .training import train_on_clean_rows

POOL_ROWS = 2048  # from which the most unusual are taken, at each θ
FACTORS = (4, 16, 64)  # by which θ is moved, when nothing bounds it
BISECTIONS = 5  # which find the factor at which a fault sets in, to 4%
BEYOND_ROWS = 64

Ray = Callable[[float], Array]  # from a factor to θ; the factor 1 gives a θ that is known to be visited
# Puts a fault into words, and finds its place. A search meets many, and only the one that it reports is worth that.
Fault = Callable[[], tuple[str, tuple[Location, ...]]]


def visited_thetas(pilot: Pilot, rng: np.random.Generator, count: int) -> list[Array]:
    """``count`` values at and near the centres, and then any others that training passes through."""
    thetas = pilot.thetas_near_centres(rng, count)
    start = pilot.centres[0].theta
    if len(pilot.centres) > 1:
        end = pilot.centres[-1].theta
    elif pilot.problem.sample is not None and pilot.optimum is None:
        end = pilot.once("training", lambda: train_on_clean_rows(pilot, pilot.stream("training")))
        thetas.append(end)
    else:
        return thetas
    halfway = _on_some_rows(pilot, (start + end) / 2, rng)
    return thetas if halfway is None or len(halfway) < BEYOND_ROWS else [*thetas, halfway.theta]


def at_unusual_rows(pilot: Pilot, theta: Array, rng: np.random.Generator, rows: int) -> ScoreAt:
    """The score at θ on ``rows`` rows, every other one of which is among the most unusual of many."""
    if pilot.data is None or pilot.unusual is None:
        return pilot.score_at(theta, rng, POOL_ROWS).with_unusual(rows)
    landmarks = pilot.unusual.landmarks
    pool = pilot.at_positions(theta, np.concatenate([pilot.data.draw_positions(rng, POOL_ROWS), landmarks]))
    # The rarest levels are among the first, although a level need not be an extreme of its column.
    chosen = np.asarray(pool.with_unusual(rows).positions)
    slots = np.arange(2, rows, 4)[: len(landmarks)]
    chosen[slots] = landmarks[: len(slots)]
    return replace(pilot.at_positions(theta, chosen), size=pool.size)


@dataclass(frozen=True)
class Beyond:
    """A fault at a θ, or for a kind of response, that may or may not occur.

    ``safe`` is the last θ without it on the way there, and ``response`` the kind, in words.
    """

    fault: Fault
    safe: Array | None = None
    response: str | None = None


def search_beyond(pilot: Pilot, find: Callable[[ScoreAt], Fault | None], rng: np.random.Generator) -> Beyond | None:
    """The nearest fault that ``find`` sees outside what training is known to visit."""
    centre, all_rays = pilot.centres[-1], list(rays(pilot, rng))

    def find_at(source: Pilot, theta: Array) -> Fault | None:
        score_at = _on_some_rows(source, theta, rng)
        return None if score_at is None else find(score_at)

    on_rays = [found for ray in all_rays if (found := _first_on(ray, partial(find_at, pilot))) is not None]
    if on_rays:
        fault, safe = min(on_rays, key=lambda found: float(np.linalg.norm(found[1] - centre.theta)))
        return Beyond(fault, safe=safe)
    # A large response may be matched only by a large θ.
    far_thetas = [ray(factor) for ray, factor in zip(all_rays, FACTORS[1:], strict=False)]
    for kind in pilot.invented[1:]:
        for theta in (centre.near(rng), *far_thetas):
            if (fault_of_kind := find_at(replace(pilot, invented=(kind,)), theta)) is not None:
                return Beyond(fault_of_kind, response=kind.response)
    return None


def rays(pilot: Pilot, rng: np.random.Generator) -> Iterator[Ray]:
    """Ways in which θ may grow, or shrink as a bandwidth does. There are none if it is known where training ends."""
    if pilot.knows_where_training_ends:
        return
    centre = pilot.centres[-1]
    signs = rng.choice([-1.0, 1.0], len(centre.theta))
    for step in (centre.units * signs, centre.units * np.abs(signs), -centre.units * signs):
        yield partial(_shifted, centre.theta, step)
    if centre.theta.any():
        for powers in (1, -1, signs):
            yield partial(_scaled, centre.theta, powers)


def _shifted(theta: Array, step: Array, factor: float) -> Array:
    return np.asarray(theta + (factor - 1) * step)


def _scaled(theta: Array, powers: Array | int, factor: float) -> Array:
    return np.asarray(theta * float(factor) ** powers)


def _first_on(ray: Ray, find_at: Callable[[Array], Fault | None]) -> tuple[Fault, Array] | None:
    """The first fault along a ray, and the last θ before it sets in."""
    safe = 1.0
    for unsafe in map(float, FACTORS):
        if (fault := find_at(ray(unsafe))) is not None:
            break
        safe = unsafe
    else:
        return None
    for _ in range(BISECTIONS):
        middle = (safe * unsafe) ** 0.5
        if find_at(ray(middle)) is None:
            safe = middle
        else:
            unsafe = middle
    return fault, ray(safe)


def _on_some_rows(pilot: Pilot, theta: Array, rng: np.random.Generator) -> ScoreAt | None:
    if pilot.data is None:
        return where_defined(pilot, theta, *pilot.draw(rng, BEYOND_ROWS))
    positions = pilot.data.draw_positions(rng, BEYOND_ROWS)
    return where_defined(pilot, theta, *pilot.data.rows(positions), positions)


def where_defined(
    pilot: Pilot, theta: Array, z: Array, y: Array | None, positions: Array | None = None
) -> ScoreAt | None:
    """The score at θ on those of the rows where it is finite, if there are any."""
    tolerant = pilot.score.tolerant
    score_at = ScoreAt.of(tolerant, theta, z, y, pilot.precision, positions, bool(pilot.invented)).where_finite()
    return score_at if len(score_at) else None
