"""What is worked out once for each problem, and shared by all of its cases."""

from dataclasses import dataclass, replace

import numpy as np

from .._util.arrays import Array, take
from .._util.streams import complex_normal
from ..method.adapter import Score
from ..method.form_detection import adapt
from ..method.noise.base import Noise
from ..problems.problem import DataRows, Problem
from .admission import adapt_with_or_without_response, admit
from .optimum import BLOCKS, CleanEquation, Optimum
from .parameter_scale import parameter_units
from .roots import nan_outside_domain
from .score_at import ScoreAt
from .stability import Stability

PILOT_ROWS = 1024
OPTIMUM_ROWS = 8192  # good to a hundredth of the score's spread; the convergence check refines it
MOST_DATA_ROWS = 100_000  # a data set up to this size is used whole, so that its optimum is exact
UNIT_ROWS = 128
SEARCHED_ROWS = 2048  # at each of several θ, so that one row in a thousand is rarely missed
# How far θ is probed from a centre, in parameter units. The origin is no estimate of anything, and most
# scores are trivial there, so the probes go further from it.
SPREAD, ORIGIN_SPREAD = 0.25, 1.0


@dataclass(frozen=True)
class Centre:
    """A value of θ that matters, with the size of a natural step in each parameter."""

    theta: Array
    units: Array
    spread: float

    def near(self, rng: np.random.Generator, further: float = 1.0) -> Array:
        direction = rng.standard_normal(len(self.theta))
        length = further * self.spread * rng.uniform(0.6, 1)
        return np.asarray(self.theta + self.units * direction * (length / np.linalg.norm(direction)))


@dataclass(frozen=True)
class Pilot:
    """A problem whose score keeps the contract. ``centres`` are θ0 and then the optimum, if that is known.

    ``optimum`` is None without a sample, or if none was found.
    """

    problem: Problem
    score: Score
    precision: float
    z: Array
    y: Array | None
    centres: tuple[Centre, ...]
    optimum: Optimum | None = None
    overparameterised: bool = False  # and not convex, so that no optimum was looked for

    @property
    def width(self) -> int:
        """The numbers that one row adds to the score's input or to its output, whichever is more."""
        return max(self.problem.dim, self.score.n_params)

    def scope(self, thetas: str, noise: Noise, *, every_row: bool = False) -> str:
        """In a line, what a check covered, given the values of θ in words and whether it saw every row of a data set."""
        problem = self.problem
        if isinstance(problem.sample, DataRows):
            rows = f"{'all' if every_row else 'rows drawn from the'} {len(problem.sample.z):,} rows of the data"
        else:
            rows = "invented rows" if problem.sample is None else "rows drawn from the sample"
        return f"θ {thetas}; {rows}; {noise!r}; d = {problem.dim}, p = {problem.n_params}"

    def draw(self, rng: np.random.Generator, n: int) -> tuple[Array, Array | None]:
        z, y = self.problem.draw(rng, n)
        return z, None if self.y is None else y

    def draw_batches(self, rng: np.random.Generator, count: int, n: int) -> tuple[Array, Array | None]:
        """z (count, n, d) and its responses."""
        z, y = self.draw(rng, count * n)
        return z.reshape(count, n, -1), None if y is None else y.reshape(count, n, *y.shape[1:])

    def score_at(self, theta: Array, rng: np.random.Generator, rows: int = 256) -> ScoreAt:
        return ScoreAt.of(self.score, theta, *self.draw(rng, rows), self.precision)

    def at_unusual_rows(self, rng: np.random.Generator, count: int, rows: int) -> list[ScoreAt]:
        """Probes for the exact checks, in which every other row is among the most unusual of many."""
        return [
            score_at.interleave_extremes().rows(slice(rows))
            for score_at in self.near_centres(rng, count, SEARCHED_ROWS)
        ]

    def near_centres(self, rng: np.random.Generator, count: int, rows: int = 256) -> list[ScoreAt]:
        """Each centre itself, but for the origin, and then points near them, the optimum's first."""
        thetas = [centre.theta for centre in reversed(self.centres) if centre.theta.any()]
        thetas += [self.centres[~(k % len(self.centres))].near(rng) for k in range(count)]
        return [self.score_at(theta, rng, rows) for theta in thetas[:count]]


def pilot_study(problem: Problem, rng: np.random.Generator) -> Pilot:
    """Raises ScoreError if the score breaks the contract."""
    z, y = problem.draw(rng, PILOT_ROWS)
    if problem.sample is None and y is not None:
        score, takes_response = adapt_with_or_without_response(problem.score, problem.theta0, z, y)
        y = y if takes_response else None
    else:
        score = adapt(problem.score, problem.theta0, z, y)

    offsets = complex_normal(rng, z.shape) * noise_scales(problem, z) / 4
    # Before any step is tried, so that the score is blamed for θ0 itself and not for a neighbour.
    admit(score, problem.theta0[None], z, y, offsets)
    start = _centre(score, problem.theta0, z, y)
    score, precision = admit(score, np.array([start.near(rng) for _ in range(2)]), z, y, offsets)
    return _with_optimum(Pilot(problem, score, precision, z, y, (start,)), rng)


def noise_scales(problem: Problem, z: Array) -> Array:
    """The noise's sd in each column or, for random Ω, the largest that is tried: the column's own."""
    if problem.noise is not None:
        return np.asarray(np.sqrt(np.diag(problem.noise.cov)))
    varies = np.ptp(z, axis=0) > 0
    return np.asarray(z.std(axis=0) * varies if varies.any() else np.ones(problem.dim))


def _centre(score: Score, theta: Array, z: Array, y: Array | None) -> Centre:
    units = parameter_units(score, theta, z[:UNIT_ROWS], take(y, slice(UNIT_ROWS)))
    return Centre(theta, units, SPREAD if theta.any() else ORIGIN_SPREAD)


def _with_optimum(pilot: Pilot, rng: np.random.Generator) -> Pilot:
    """An optimum that the user gave is kept, whatever is found there."""
    problem, (start,) = pilot.problem, pilot.centres
    if problem.sample is not None:
        equation = _clean_equation(pilot, rng)
        if problem.optimum is None and equation.is_overparameterised(start.units):
            return replace(pilot, overparameterised=True)
        pilot = replace(pilot, optimum=equation.search() if problem.optimum is None else equation.at(problem.optimum))
    found = pilot.optimum is not None and pilot.optimum.stability is Stability.STABLE
    end = pilot.optimum.theta if pilot.optimum and found else problem.optimum
    if end is None or np.array_equal(end, start.theta):
        return pilot
    centres = start, _centre(pilot.score, end, pilot.z, pilot.y)
    return replace(pilot, centres=tuple(replace(centre, spread=SPREAD) for centre in centres))


def _clean_equation(pilot: Pilot, rng: np.random.Generator) -> CleanEquation:
    sample, p, (start,) = pilot.problem.sample, pilot.problem.n_params, pilot.centres
    whole = sample if isinstance(sample, DataRows) and len(sample.z) <= MOST_DATA_ROWS else None
    z, y = (whole.z, whole.y) if whole else pilot.draw(rng, BLOCKS * max(OPTIMUM_ROWS // BLOCKS, 3 * p))
    rows = nan_outside_domain(lambda theta: pilot.score(theta, z, y), (len(z), p))
    # At θ0 itself the Jacobian may be singular, or a penalty may have its kink.
    starts = np.array([start.theta, start.near(rng, 0.1)])
    return CleanEquation(rows, whole is not None, pilot.precision, starts)
