"""Runs the user's loop under watch, and works out which rows its model was shown."""

import sys
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress, pairwise
from typing import Any, Self

import numpy as np

from ...._util.arrays import Array
from ...._util.streams import named_stream
from ....method.adapter import ScoreError
from ....method.noise.base import Noise
from ....subjects.loops import Training
from ....subjects.model import Model
from ....subjects.model_watch import Call, Watch
from ....subjects.noise_words import noise_by_name
from ....subjects.problem import DataRows, Problem
from ....subjects.rows import Rows
from ..calling import SEEDS, as_weights, call, seeded_globals
from ..equal_rows import is_repeated
from .row_matching import Match, match_rows
from .validation import is_a_search, not_a_number, reversed_and_jittered
from .watched_score import Alteration, WatchedScore

SAMPLE_ROWS = 4096  # that a loop trains on, if the problem has a sample and no data set


@dataclass(frozen=True)
class TrainingRun:
    """One run of the loop, and the weights that it returned, which may be complex or not finite.

    ``rows`` and ``seed`` are what it was given. ``model`` is the problem's, with anything else that training changed.
    """

    rows: Rows
    seed: int
    watch: Watch
    theta: Array
    model: Model | None

    @cached_property
    def calls(self) -> list[Call]:
        """The calls that had V, or all if none had. A line search repeats a call, and its repeats are left out."""
        calls = list(compress(self.watch.calls, self.watch.corrected)) or self.watch.calls
        return calls[:1] + [call for last, call in pairwise(calls) if not np.array_equal(call.q, last.q)]

    @cached_property
    def seen(self) -> Array:
        """The inputs of those calls, one after another: (k, d)."""
        return np.concatenate([np.empty((0, self.watch.dim), complex), *(call.q for call in self.calls)])

    @cached_property
    def match(self) -> Match | None:
        """Which rows of w those inputs are, or None if they are not recognised."""
        return match_rows(self.seen.real, self.rows.z) if len(self.seen) else None

    @cached_property
    def bounds(self) -> Array:
        """Where the inputs of each call start among them all, and then where those of the last one end."""
        return np.cumsum([0, *(len(call.q) for call in self.calls)])

    @cached_property
    def recurring(self) -> set[int]:
        """The places of the recorded calls with V whose every input comes again, and not just in a line search."""
        if not self.seen.imag.any():
            return set()
        all_repeated = np.logical_and.reduceat(is_repeated(self.seen), self.bounds[:-1])
        inputs = {call.q.tobytes() for call in compress(self.calls, all_repeated)}
        return {place for place, call in enumerate(self.watch.calls) if inputs and call.q.tobytes() in inputs}

    def without_calls(self, places: Set[int]) -> "TrainingRun":
        """The run as if the calls at these places had not been made."""
        if not places:
            return self
        is_kept = [place not in places for place in range(len(self.watch.corrected))]
        calls, corrected = list(compress(self.watch.calls, is_kept)), list(compress(self.watch.corrected, is_kept))
        return replace(self, watch=replace(self.watch, calls=calls, corrected=corrected))


@dataclass(frozen=True)
class Trainer:
    """A loop that is ready to be run.

    Attributes
    ----------
    sees_gradients
        Whether the framework shows the backward pass.
    validates_on_fixed_v
        Whether the calls that recur were shown to move nothing, so that they are left out of each run's record.
    """

    train: Callable[..., Any]
    problem: Problem
    noise: Noise
    sees_gradients: bool
    validates_on_fixed_v: bool = False

    def clean_rows(self, rng: np.random.Generator, from_a_sample: int = SAMPLE_ROWS) -> Rows:
        """So many rows of a sample, or a data set whole and in its own order: the loop may know something of a row."""
        sample = self.problem.sample
        return sample if isinstance(sample, DataRows) else Rows(*self.problem.draw(rng, from_a_sample))

    def noised(self, clean: Rows, rng: np.random.Generator) -> tuple[Rows, int]:
        """What one run is given: the rows with new errors, and a new seed."""
        return replace(clean, z=clean.z + self.noise.draw_u(rng, (len(clean),))), int(rng.integers(SEEDS))

    def run(
        self,
        rows: Rows,
        seed: int,
        *,
        removes_v: bool = False,
        records: bool = True,
        alteration: Alteration | None = None,
    ) -> TrainingRun:
        """One run under a ``Watch`` with these options. Raises ``ScoreError`` if it raises, or returns no weights."""
        problem, model = self.problem, self.problem.model
        watch = Watch(problem.dim, removes_v, records, self.sees_gradients)
        if model is None:
            watched, data = WatchedScore(problem.score, watch, alteration), (rows.z, rows.y)
        else:
            watched, data = model.watched(watch), model.layout.as_given(rows.z, rows.y)
        with watch.finishers, _seeded(seed):
            returned = call(self.train, watched, *data, seed)
        theta = as_weights(returned, problem.n_params, model)
        run = TrainingRun(rows, seed, watch, theta, model and model.after(returned))
        return run.without_calls(run.recurring) if self.validates_on_fixed_v else run

    def altered(self, run: TrainingRun, alteration: Alteration) -> TrainingRun | None:
        """A NumPy loop's run again, with some of the score's answers altered. None if the loop then raises."""
        try:
            return self.run(run.rows, run.seed, alteration=alteration)
        except ScoreError:
            return None

    def ignores(self, run: TrainingRun, calls: Callable[[Watch], bool]) -> bool:
        """Whether a NumPy loop is shown to take no step by the answers to these calls.

        Either it makes no use of them, or it only decides by their size, as by a validation loss.
        """

        def ends_alike(alteration: Alteration) -> bool:
            again = self.altered(run, alteration)
            # A loop may return an early θ, from before the steps in question, so its last call is compared too.
            return (
                again is not None
                and np.array_equal(again.theta, run.theta)
                and np.array_equal(again.watch.last_theta, run.watch.last_theta)
            )

        log: list[tuple[bool, int]] = []

        def logged(watch: Watch) -> bool:
            is_in_question = calls(watch)
            log.append((is_in_question, hash(watch.last_theta.tobytes())))
            return is_in_question

        if not ends_alike(Alteration(partial(reversed_and_jittered, named_stream("jitter")), logged)):
            return False
        return not is_a_search(log) or ends_alike(Alteration(not_a_number, calls))

    def scope(self, run: TrainingRun, runs: str) -> str:
        """What a check covered, in a line."""
        source = "the data" if isinstance(self.problem.sample, DataRows) else "the sample"
        sizes = f"d = {self.problem.dim}, p = {self.problem.n_params:,}"
        noise = noise_by_name(self.noise, self.problem.column_names)
        return f"{runs}; {len(run.rows):,} rows of {source}, noised once; {noise}; {sizes}"


@dataclass(frozen=True)
class WatchedTraining:
    """The pilot study of a loop: one run of it, as it is written, and the clean rows behind that run's."""

    trainer: Trainer
    clean: Rows
    first: TrainingRun

    @classmethod
    def of(cls, training: Training, rng: np.random.Generator) -> Self:
        problem = training.problem
        assert problem.noise is not None
        trainer = Trainer(training.train, problem, problem.noise, sees_gradients=problem.model is not None)
        clean = trainer.clean_rows(rng)
        given = trainer.noised(clean, rng)
        try:
            run = trainer.run(*given)
        except ScoreError as error:
            if not isinstance(error.__cause__, TypeError):
                raise
            # JAX refuses so to differentiate the watched loss in forward mode. Any other TypeError comes again.
            trainer = replace(trainer, sees_gradients=False)
            run = trainer.run(*given)

        def is_recurring(watch: Watch) -> bool:
            return len(watch.corrected) - 1 in run.recurring

        if run.model is None and run.recurring and trainer.ignores(run, is_recurring):
            return cls(replace(trainer, validates_on_fixed_v=True), clean, run.without_calls(run.recurring))
        return cls(trainer, clean, run)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """A loop may draw from a library's global state, which is seeded for it and then restored."""
    rng = named_stream("global state", seed)
    with seeded_globals(rng):
        if (torch := sys.modules.get("torch")) is None:
            yield
            return
        with torch.random.fork_rng():
            torch.manual_seed(int(rng.integers(SEEDS)))
            yield
