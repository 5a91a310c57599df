"""The pilot study: what is worked out once for each problem, and shared by all of its cases."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar, cast

import numpy as np

from .._util.arrays import Array, column_means, evenly_spaced
from .._util.blocks import block_length
from .._util.precision import DOUBLE, ROUNDING_ALLOWANCE
from .._util.streams import complex_normal, named_stream
from ..calling.form import adapt
from ..method.adapter import Score
from ..method.noise.base import Noise
from ..solving.scales import Centre, parameter_units
from ..solving.stability import BLOCKS
from ..subjects.noise_words import noise_by_name, typical_sd
from ..subjects.problem import DataRows, Problem
from ..subjects.rows import NO_NOISE, Rows
from ..validity.budget import CLOSE_ROWS, FEW_ROWS, SAMPLE_ROWS
from ..validity.score_at import ScoreAt
from ..validity.trace.dependence import Suspect, Trace
from ..validity.trace.numpy import trace_score
from ..validity.unusual_rows import Unusual
from .admission import FULL_SIZE, admit
from .invented_rows import InventedRows, invent_rows
from .optimum import CleanEquation, Optimum

T = TypeVar("T")

# The optimum is found, and a check measures the gradient before it simulates, on so many rows. They give a mean to a
# hundredth of the spread, and a normal's variance to 1.6%. Several θ are tried, since a component may vanish at one.
SIZING_ROWS, SIZING_THETAS = 8192, 8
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
        The problem's.
    precision
        The score's relative rounding error.
    centres
        θ0, and then the optimum if that is known.
    seed
        Of what is worked out later, on demand.
    data, unusual
        The user's data set, if there is one.
    table
        The positions that rows are drawn from, if those are not all alike.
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
    seed: int
    data: Rows | None = None
    unusual: Unusual | None = None
    invented: tuple[InventedRows, ...] = ()
    table: Array | None = None
    precision: float = DOUBLE
    centres: tuple[Centre, ...] = ()
    optimum: Optimum | None = None
    overparameterised: bool = False
    trace: Trace = NOT_TRACED

    @property
    def centre(self) -> Centre:
        """Where training ends if that is known, and otherwise θ0."""
        return self.centres[-1]

    @property
    def rounding(self) -> float:
        """The share of the score's size that its arithmetic may be off by."""
        return ROUNDING_ALLOWANCE * self.precision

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

    def draw(self, rng: np.random.Generator, n: int) -> Rows:
        """n clean rows."""
        if self.data is not None:
            return self.data[rng.choice(len(self.data) if self.table is None else self.table, n)]
        return Rows(*self.invented[0](rng, n), invented=True) if self.invented else Rows(*self.problem.draw(rng, n))

    def mean_score(self, theta: Array, rng: np.random.Generator, n: int) -> Array:
        """That of n fresh rows or a few more, which are drawn in blocks."""
        block = block_length(self.width)
        means = [column_means(self.draw(rng, block).scores(self.score, theta)) for _ in range(0, n, block)]
        return np.mean(means, axis=0)

    @cached_property
    def rows(self) -> Rows:
        """Some clean rows, which are the same for every case."""
        return self.draw(self.stream("rows"), SAMPLE_ROWS)

    def every_row(self, rng: np.random.Generator, n: int) -> Rows:
        """The whole data set, in a random order, or else n rows of the sample."""
        return self.draw(rng, n) if self.data is None else self.data[rng.permutation(len(self.data))]

    def at(self, theta: Array, rows: Rows) -> ScoreAt:
        return ScoreAt.of(self.score, theta, rows, self.precision)

    def score_at(self, theta: Array, rng: np.random.Generator, rows: int = 256) -> ScoreAt:
        """The score at θ on so many random rows."""
        return self.at(theta, self.draw(rng, rows))

    def thetas_near_centres(self, rng: np.random.Generator, count: int) -> list[Array]:
        """Each centre itself, but for the origin, and then points near them in turn, the optimum's first."""
        last_first = self.centres[::-1]
        thetas = [centre.theta for centre in last_first if centre.theta.any()]
        thetas += [last_first[k % len(last_first)].near(rng) for k in range(count)]
        return thetas[:count]

    def once(self, purpose: str, work_out: Callable[[np.random.Generator], T], *depends_on: object) -> T:
        """What the first case to ask works out, on the ``stream`` for that purpose. It is kept for the others."""
        key = purpose, depends_on
        if key not in self._worked_out:
            self._worked_out[key] = work_out(self.stream(purpose))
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
        data, table = replace(self.data, weight=copies.mean() / copies), np.repeat(np.arange(len(copies)), copies)
        return replace(self, data=data, table=table, unusual=None)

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
        """A case's noise by the names of its columns."""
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
    trace = trace_score(score, start.near(rng), pilot.rows.z, pilot.rows.y, noise_scales(pilot), (1, SAMPLE_ROWS))

    pilot = _with_optimum(replace(pilot, score=score, precision=precision, centres=(start,), trace=trace), rng)
    if len(pilot.centres) > 1:
        admit_on_rows(pilot, pilot.centre.theta[None], rng)
    return pilot


def noise_scales(pilot: Pilot) -> Array:
    """The noise's sd in each column or, for random Ω, the largest that is tried: the column's own."""
    if pilot.noise is not None:
        return typical_sd(pilot.noise)
    z = (pilot.data or pilot.rows).z
    varies = np.ptp(z, axis=0) > 0
    return np.asarray(z.std(axis=0) * varies if varies.any() else np.ones(pilot.problem.dim))


def centre_at(pilot: Pilot, theta: Array) -> Centre:
    """θ with its natural steps. They are measured on a few rows, among them extreme ones and rare levels."""
    rows = pilot.data or pilot.rows
    typical = evenly_spaced(len(rows), 2 * CLOSE_ROWS)
    few = rows[np.union1d(typical, (pilot.unusual or Unusual.among(rows)).extremes)]
    units = parameter_units(pilot.score, theta, few.z, few.y)
    return Centre(theta, units, SPREAD if theta.any() else ORIGIN_SPREAD)


def first_pilot(problem: Problem, rng: np.random.Generator) -> Pilot:
    """A first pilot, which has the score's form and a source of rows, and nothing else yet."""
    invented: list[InventedRows] = []
    data = None
    if problem.sample is None:
        score, invented = invent_rows(problem.score, problem.theta0, problem.dim, problem.noise, rng)
    else:
        score = adapt(problem.score, problem.theta0, *problem.draw(rng, SAMPLE_ROWS))
    if isinstance(sample := problem.sample, DataRows):
        data = Rows.numbered(sample.z, sample.y, problem.noise or NO_NOISE)
    seed, unusual = int(rng.integers(2**63)), None if data is None else Unusual.among(data)
    return Pilot(problem, score, problem.noise, seed, data, unusual, tuple(invented))


def admit_on_rows(pilot: Pilot, thetas: Array, rng: np.random.Generator) -> tuple[Score, float]:
    """On every row of a data set. The costly rules see the first rows only, so the unusual ones go there."""
    rows = pilot.rows
    if pilot.data is not None and pilot.unusual is not None:
        typical, extremes = rng.permutation(len(pilot.data)), pilot.unusual.extremes[:FEW_ROWS]
        rows = pilot.data[np.append(extremes, typical[~np.isin(typical, extremes)])]
    offsets = complex_normal(rng, rows.z[:SAMPLE_ROWS].shape) * noise_scales(pilot) / FULL_SIZE
    return admit(pilot.score, thetas, rows, offsets)


def _with_optimum(pilot: Pilot, rng: np.random.Generator) -> Pilot:
    """An optimum that the user gave is kept, whatever is found there."""
    start, end = pilot.centre, pilot.problem.optimum
    if not pilot.invented:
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
    start, rows, whole = pilot.centre, pilot.data, pilot.solves_on_every_row
    if rows is None or not whole:
        rows = pilot.balanced.draw(rng, BLOCKS * max(SIZING_ROWS // BLOCKS, 3 * pilot.problem.n_params))

    # At θ0 itself the Jacobian may be singular, or a penalty may have its kink.
    starts = np.array([start.theta, start.near(rng, 0.1)])
    return CleanEquation(partial(rows.scores, pilot.score.tolerant), whole, pilot.precision, starts)
