"""Runs the user's loop under watch, and works out which rows its model was shown."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress, pairwise
from typing import Any, Self

import numpy as np

from ...._util.arrays import Array
from ...._util.global_state import seeded_globals
from ...._util.streams import named_stream
from ....method.adapter import ScoreError
from ....method.noise.base import Noise
from ....results import Verdict
from ....results.causes import OVERFITS
from ....subjects.loops import Training
from ....subjects.model import Model
from ....subjects.model_watch import RUNNING, Call, Watch
from ....subjects.noise_words import noise_by_name
from ....subjects.problem import DataRows, Problem
from ....subjects.rows import Rows
from ...check import Decided
from ..calling import SEEDS, as_weights, call
from ..equal_rows import first_equal
from .row_matching import Match, match_rows
from .watched_score import WatchedScore

SAMPLE_ROWS = 4096  # that a loop trains on, if the problem has a sample and no data set


@dataclass(frozen=True)
class TrainingRun:
    """One run of the loop, and the weights that it returned, which may be complex or not finite.

    ``rows`` and ``seed`` are what it was given. ``model`` is the problem's, with anything else that training changed.
    ``refusal`` is why the run returned no weights, which are then NaN.
    """

    rows: Rows
    seed: int
    watch: Watch
    theta: Array
    model: Model | None
    refusal: ScoreError | None = None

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

    def shares_inputs_with(self, other: Self) -> bool:
        """Whether some input of each run has the very same real part."""
        origins = first_equal(np.concatenate([self.seen.real, other.seen.real]))
        return bool((origins[len(self.seen) :] < len(self.seen)).any())


@dataclass(frozen=True)
class Trainer:
    """A loop that is ready to be run. ``sees_gradients`` is whether the framework shows the backward pass."""

    train: Callable[..., Any]
    problem: Problem
    noise: Noise
    sees_gradients: bool

    def clean_rows(self, rng: np.random.Generator) -> Rows:
        """Rows of a sample, or a data set whole and in its own order: the loop may know something of a row."""
        sample = self.problem.sample
        return sample if isinstance(sample, DataRows) else Rows(*self.problem.draw(rng, SAMPLE_ROWS))

    def noised(self, clean: Rows, rng: np.random.Generator) -> tuple[Rows, int]:
        """What one run is given: the rows with new errors, and a new seed."""
        return replace(clean, z=clean.z + self.noise.draw_u(rng, (len(clean),))), int(rng.integers(SEEDS))

    def run(self, rows: Rows, seed: int, *, imaginary_factor: float = 1, **options: Any) -> TrainingRun:
        """One run, with these options of its ``Watch`` and its ``WatchedScore``."""
        problem, model = self.problem, self.problem.model
        watch = Watch(problem.dim, sees_gradients=self.sees_gradients, **options)
        try:
            with _seeded(seed), watch.finishers:
                watch.finishers.callback(RUNNING.reset, RUNNING.set(watch))
                if model is None:
                    watched, data = WatchedScore(problem.score, watch, imaginary_factor), (rows.z, rows.y)
                else:
                    watched, data = model.watched(watch), model.layout.as_given(rows.z, rows.y)
                returned = call(self.train, watched, *data, seed)
            theta = as_weights(returned, problem.n_params, model)
        except ScoreError as refusal:
            return TrainingRun(rows, seed, watch, np.full(problem.n_params, np.nan), model, refusal)
        return TrainingRun(rows, seed, watch, theta, model and model.after(returned))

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
        run = trainer.run(*given)
        if run.refusal is None or run.refusal.cause == OVERFITS:  # which is an outcome, for convergence to judge
            return cls(trainer, clean, run)
        if unwatched := trainer.run(*given, records=False).refusal:
            raise unwatched
        # JAX refuses to differentiate the watched loss in forward mode.
        trainer = replace(trainer, sees_gradients=False)
        if refusal := (run := trainer.run(*given)).refusal:
            message = f"The loop runs by itself, but not while it is watched. {refusal.message}"
            advice = "Call the model as Python code, and do not script or export it before it is trained."
            raise Decided(Verdict.INCONCLUSIVE, message, advice, locations=refusal.locations)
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
