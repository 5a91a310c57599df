"""The pilot study: what is worked out once for each problem, and shared by all of its cases."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar, cast

import numpy as np

from .._util.arrays import Array, take
from .._util.streams import complex_normal, named_stream
from ..calling.form import adapt
from ..method.adapter import Score
from ..method.noise.base import Noise
from ..solving.scales import Centre, parameter_units
from ..subjects.noise_words import noise_by_name
from ..subjects.problem import DataRows, Problem
from ..validity.rows import ByPosition, shared_noise
from ..validity.score_at import ScoreAt
from ..validity.trace.dependence import Suspect, Trace
from ..validity.trace.numpy import trace_score
from ..validity.unusual_rows import Unusual
from .admission import FULL_SIZE, admit
from .invented_rows import InventedRows, invent_rows
from .optimum import BLOCKS, CleanEquation, Optimum

T = TypeVar("T")

PILOT_ROWS = 1024
UNIT_ROWS = 128
OPTIMUM_ROWS = 8192  # good to a hundredth of the score's spread; the convergence check refines it
MOST_DATA_ROWS = 100_000  # a data set up to this size is used whole, so that its optimum is exact
# How far θ is probed from a centre, in parameter units. The origin is no estimate of anything, and most
# scores are trivial there, so the probes go further from it.
SPREAD, ORIGIN_SPREAD = 0.25, 1.0
NOT_TRACED = Trace((Suspect("the score"),))


@dataclass(frozen=True)
class Pilot:
    """A problem whose score keeps the contract, with what the checks need to know of it.

    Attributes
    ----------
    score, noise
        The problem's. Where each row has its own noise, they are an equivalent pair with one noise for all rows.
    precision
        The score's relative rounding error.
    z, y
        Some clean rows.
    centres
        θ0, and then the optimum if that is known.
    seed
        Of what is worked out later, on demand.
    data, unusual
        The user's data set, if there is one.
    invented
        If there is no sample, the kinds of row that suit the score. The first is the one that is drawn.
    optimum
        None without a sample, or if no root was found.
    overparameterised
        Whether the objective is not convex and has redundant parameters, so that no optimum was looked for.
    trace
        What the operations of the score prove of it.
    """

    problem: Problem
    score: Score
    noise: Noise | None
    precision: float
    z: Array
    y: Array | None
    centres: tuple[Centre, ...]
    seed: int
    data: DataRows | None = None
    unusual: Unusual | None = None
    invented: tuple[InventedRows, ...] = ()
    optimum: Optimum | None = None
    overparameterised: bool = False
    trace: Trace = NOT_TRACED

    @property
    def width(self) -> int:
        """The numbers that one row adds to the score's input or to its output, whichever is more."""
        return max(self.problem.dim, self.score.n_params)

    @property
    def is_network(self) -> bool:
        """Whether it is a model, or a score like one's. Tails are then often too heavy for Monte Carlo to settle."""
        return self.score.is_model or self.overparameterised

    @property
    def knows_where_training_ends(self) -> bool:
        """Whether θ is bounded, by an optimum that was given or by a stable one that was found."""
        found = self.optimum is not None and self.optimum.attracts
        return found or self.problem.optimum is not None

    @property
    def solves_on_every_row(self) -> bool:
        """Whether the optimum is looked for on a whole data set."""
        return self.data is not None and len(self.data) <= MOST_DATA_ROWS

    @property
    def optimum_has_sampling_error(self) -> bool:
        """Whether the optimum was found on a sample of rows, so that a check must refine it before relying on it."""
        return self.problem.optimum is None and not self.solves_on_every_row

    def stream(self, purpose: str) -> np.random.Generator:
        """Random numbers that are the same whichever case asks for them."""
        return named_stream(self.seed, purpose)

    def draw(self, rng: np.random.Generator, n: int) -> tuple[Array, Array | None]:
        """n clean rows and their responses."""
        if self.data is not None:
            return self.data(rng, n)
        return self.invented[0](rng, n) if self.invented else self.problem.draw(rng, n)

    def draw_batches(self, rng: np.random.Generator, count: int, n: int) -> tuple[Array, Array | None]:
        """z (count, n, d) and its responses."""
        z, y = self.draw(rng, count * n)
        return z.reshape(count, n, -1), None if y is None else y.reshape(count, n, *y.shape[1:])

    def score_at(self, theta: Array, rng: np.random.Generator, rows: int = 256) -> ScoreAt:
        """The score at θ on so many random rows."""
        if self.data is not None:
            return self.at_positions(theta, self.data.draw_positions(rng, rows))
        return ScoreAt.of(self.score, theta, *self.draw(rng, rows), self.precision, invented=bool(self.invented))

    def at_positions(self, theta: Array, positions: Array) -> ScoreAt:
        """The score at θ on some rows of the data set."""
        assert self.data is not None
        return ScoreAt.of(self.score, theta, *self.data.rows(positions), self.precision, positions)

    def at_every_row(self, theta: Array, rng: np.random.Generator, rows: int) -> ScoreAt:
        """The score at θ on the whole data set, in a random order, or else on so many rows of the sample."""
        if self.data is not None:
            return self.at_positions(theta, rng.permutation(len(self.data)))
        return self.score_at(theta, rng, rows)

    def thetas_near_centres(self, rng: np.random.Generator, count: int) -> list[Array]:
        """Each centre itself, but for the origin, and then points near them in turn, the optimum's first."""
        last_first = self.centres[::-1]
        thetas = [centre.theta for centre in last_first if centre.theta.any()]
        thetas += [last_first[k % len(last_first)].near(rng) for k in range(count)]
        return thetas[:count]

    def near_centres(self, rng: np.random.Generator, count: int, rows: int = 256) -> list[ScoreAt]:
        """The score at ``thetas_near_centres``, on random rows."""
        return [self.score_at(theta, rng, rows) for theta in self.thetas_near_centres(rng, count)]

    def once(self, key: object, work_out: Callable[[], T]) -> T:
        """What the first case to ask works out, kept for the others. It must take its randomness from ``stream``."""
        if key not in self._worked_out:
            self._worked_out[key] = work_out()
        return cast(T, self._worked_out[key])

    @cached_property
    def _worked_out(self) -> dict[object, Any]:
        return {}

    @cached_property
    def balanced(self) -> Self:
        """The same objective, with rare rows drawn more often and weighted down to match (importance sampling).

        A level that one row in 500 has would otherwise be missing from most batches, and wild in the rest.
        """
        if self.data is None or self.unusual is None or (copies := self.unusual.copies) is None:
            return self
        positions = np.arange(len(self.data))
        data = replace(self.data, y=positions.astype(float), table=np.repeat(positions, copies))
        weighted = ByPosition(self.score.function, self.data.y, weights=copies.mean() / copies)
        z, y = data(self.stream("balanced"), PILOT_ROWS)
        return replace(self, score=replace(self.score, function=weighted), data=data, unusual=None, z=z, y=y)

    def scope(self, thetas: str, noise: Noise | None, *, searched_rows: int = 0) -> str:
        """What a check covered, in a line.

        ``thetas`` is in words. A check that searches rows one by one sees a whole data set, and otherwise so many.
        """
        count = f"{searched_rows:,} " if searched_rows else ""
        if self.data is not None:
            rows = f"{'all' if searched_rows else 'draws from the'} {len(self.data):,} rows of the data"
        elif self.invented:
            rows = f"{count}invented rows"
        else:
            rows = f"{count}rows of the sample"
        return f"θ {thetas}; {rows}; {self.noise_and_sizes(noise)}"

    def noise_and_sizes(self, noise: Noise | None) -> str:
        return f"{self.noise_in_words(noise)}; d = {self.problem.dim}, p = {self.problem.n_params:,}"

    def noise_in_words(self, noise: Noise | None) -> str:
        """A case's noise by the names of its columns. One that differs by row is told as the user gave it."""
        if (stated := self.problem.noise) is not None and stated.per_row:
            noise = stated
        return "random Ω" if noise is None else noise_by_name(noise, self.problem.column_names)

    @property
    def centres_in_words(self) -> str:
        if self.score.is_model:
            return "near the starting and the trained weights" if len(self.centres) > 1 else "near the starting weights"
        if len(self.centres) > 1:
            return "near theta0 and the optimum"
        return "near the optimum" if self.knows_where_training_ends else "near theta0"


def pilot_study(problem: Problem, rng: np.random.Generator) -> Pilot:
    """Admits the score, and finds the scale of θ and the optimum. Raises ScoreError if the contract is broken."""
    pilot = first_pilot(problem, rng)
    # Before any step is tried, so that the score is blamed for θ0 itself and not for a neighbour.
    admit_on_rows(pilot, problem.theta0[None], rng)
    start = centre_at(pilot, problem.theta0)
    score, precision = admit_on_rows(pilot, np.array([start.near(rng) for _ in range(2)]), rng)
    if problem.has_named_parameters:
        score = replace(score, names=problem.parameter_names)
    as_written, sizes = replace(score, function=problem.score), (1, PILOT_ROWS)
    trace = trace_score(as_written, start.near(rng), *own_rows(pilot), moving_columns(pilot), sizes)

    pilot = _with_optimum(replace(pilot, score=score, precision=precision, centres=(start,), trace=trace), rng)
    if len(pilot.centres) > 1:
        admit_on_rows(pilot, pilot.centres[-1].theta[None], rng)
    return pilot


def own_rows(pilot: Pilot) -> tuple[Array, Array | None]:
    """Some rows with the responses that the user's own function takes, and not their positions."""
    if isinstance(data := pilot.problem.sample, DataRows):
        return data.z[:PILOT_ROWS], take(data.y, slice(PILOT_ROWS))
    return pilot.z, pilot.y


def moving_columns(pilot: Pilot) -> Array:
    """The largest sd that the noise may have in each column, on any row."""
    return noise_scales(pilot) if pilot.problem.noise is None else pilot.problem.noise.largest_sd


def noise_scales(pilot: Pilot) -> Array:
    """The noise's sd in each column or, for random Ω, the largest that is tried: the column's own."""
    if pilot.noise is not None:
        return pilot.noise.sd
    z = pilot.z if pilot.data is None else pilot.data.z
    varies = np.ptp(z, axis=0) > 0
    return np.asarray(z.std(axis=0) * varies if varies.any() else np.ones(pilot.problem.dim))


def centre_at(pilot: Pilot, theta: Array) -> Centre:
    """θ with its natural steps. They are measured on a few rows, among them extreme ones and rare levels."""
    z, y = (pilot.z, pilot.y) if pilot.data is None else (pilot.data.z, pilot.data.y)
    rows = np.linspace(0, len(z) - 1, min(UNIT_ROWS, len(z))).astype(int)
    rows = np.union1d(rows, (pilot.unusual or Unusual.among(z, y, None)).landmarks)
    units = parameter_units(pilot.score, theta, z[rows], take(y, rows))
    return Centre(theta, units, SPREAD if theta.any() else ORIGIN_SPREAD)


def first_pilot(problem: Problem, rng: np.random.Generator) -> Pilot:
    """A first pilot, which has the score's form and a source of rows, and nothing else yet."""
    invented: list[InventedRows] = []
    if problem.sample is None:
        score, invented = invent_rows(problem.score, problem.theta0, problem.dim, problem.noise, rng)
        z, y = invented[0](rng, PILOT_ROWS)
    else:
        z, y = problem.draw(rng, PILOT_ROWS)
        score = adapt(problem.score, problem.theta0, z, y)
    pilot = Pilot(problem, score, problem.noise, 0.0, z, y, (), int(rng.integers(2**63)), invented=tuple(invented))
    if not isinstance(rows := problem.sample, DataRows):
        return pilot

    unusual = Unusual.among(rows.z, rows.y, problem.noise)
    if problem.noise is None or not problem.noise.per_row:
        return replace(pilot, data=rows, unusual=unusual)
    noise, remap = shared_noise(problem.noise, rows.z)
    data = replace(rows, y=np.arange(len(rows), dtype=float))
    score = replace(score, function=ByPosition(problem.score, rows.y, remap))
    z, y = data(rng, PILOT_ROWS)
    return replace(pilot, score=score, noise=noise, z=z, y=y, data=data, unusual=unusual)


def admit_on_rows(pilot: Pilot, thetas: Array, rng: np.random.Generator) -> tuple[Score, float]:
    """On every row of a data set. The costly rules see the first rows only, so the unusual ones go there."""
    z, y, positions = pilot.z, pilot.y, None
    if pilot.data is not None and pilot.unusual is not None:
        typical, landmarks = rng.permutation(len(pilot.data)), pilot.unusual.landmarks[:16]
        positions = np.insert(typical[~np.isin(typical, landmarks)], 0, landmarks)
        z, y = pilot.data.rows(positions)
    offsets = complex_normal(rng, z[:PILOT_ROWS].shape) * noise_scales(pilot) / FULL_SIZE
    return admit(pilot.score, thetas, z, y, offsets, positions, invented=bool(pilot.invented))


def _with_optimum(pilot: Pilot, rng: np.random.Generator) -> Pilot:
    """An optimum that the user gave is kept, whatever is found there."""
    problem, (start,) = pilot.problem, pilot.centres
    end = problem.optimum
    if problem.sample is not None:
        equation = _clean_equation(pilot, rng)
        if end is None and equation.is_overparameterised(start.units):
            return replace(pilot, overparameterised=True)
        optimum = equation.search(start.units) if end is None else equation.at(end)
        pilot = replace(pilot, optimum=optimum)
        if optimum is not None and optimum.attracts:
            end = optimum.theta
    if end is None or np.array_equal(end, start.theta):
        return pilot
    return replace(pilot, centres=tuple(replace(centre, spread=SPREAD) for centre in (start, centre_at(pilot, end))))


def _clean_equation(pilot: Pilot, rng: np.random.Generator) -> CleanEquation:
    p, (start,), data = pilot.problem.n_params, pilot.centres, pilot.data
    whole = pilot.solves_on_every_row
    if data is not None and whole:
        score, z, y = pilot.score, data.z, data.y
    else:
        score, (z, y) = pilot.balanced.score, pilot.balanced.draw(rng, BLOCKS * max(OPTIMUM_ROWS // BLOCKS, 3 * p))

    # At θ0 itself the Jacobian may be singular, or a penalty may have its kink.
    starts = np.array([start.theta, start.near(rng, 0.1)])
    return CleanEquation(partial(score.tolerant, z=z, y=y), whole, pilot.precision, starts)
