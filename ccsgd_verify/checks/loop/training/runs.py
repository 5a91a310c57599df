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
from ...._util.source import where_raised
from ...._util.streams import named_stream
from ...._util.text import describe_error
from ....method.adapter import ScoreError
from ....method.noise.base import Noise
from ....subjects.loops import Training
from ....subjects.model import Model, flatten
from ....subjects.model_watch import Call, Watch
from ....subjects.noise_words import noise_by_name
from ....subjects.problem import DataRows, Problem
from ..calling import seeded_globals
from .row_matching import Match, is_repeated, match_rows
from .validation import Visits, not_a_number, reversed_and_jittered
from .watched_score import Alteration, WatchedScore

SAMPLE_ROWS = 4096  # that a loop trains on, if the problem has a sample and no data set
SEEDS = 2**31  # which every library accepts


@dataclass(frozen=True)
class Rows:
    """What one run is given: noisy rows w (n, d) that were made from z, their responses, and a seed."""

    z: Array
    w: Array
    y: Array | None
    seed: int


@dataclass(frozen=True)
class Run:
    """One run of the loop, and the weights that it returned, which may be complex or not finite.

    ``model`` is the problem's, with anything else that training changed.
    """

    rows: Rows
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
        return match_rows(self.seen.real, self.rows.w) if len(self.seen) else None

    @cached_property
    def recurring(self) -> set[int]:
        """The places of the recorded calls with V whose every input comes again, and not just in a line search."""
        if not self.seen.imag.any():
            return set()
        starts = np.cumsum([0, *(len(call.q) for call in self.calls[:-1])])
        all_repeated = np.logical_and.reduceat(is_repeated(self.seen), starts)
        inputs = {call.q.tobytes() for call in compress(self.calls, all_repeated)}
        return {place for place, call in enumerate(self.watch.calls) if inputs and call.q.tobytes() in inputs}

    def without_calls(self, places: Set[int]) -> "Run":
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

    training: Training
    sees_gradients: bool
    validates_on_fixed_v: bool = False

    @property
    def problem(self) -> Problem:
        return self.training.problem

    @property
    def noise(self) -> Noise:
        assert self.problem.noise is not None
        return self.problem.noise

    def clean_rows(self, rng: np.random.Generator, from_a_sample: int) -> tuple[Array, Array | None]:
        """So many rows of a sample, or a data set whole and in its own order: the loop may know something of a row."""
        data = self.problem.sample
        return (data.z, data.y) if isinstance(data, DataRows) else self.problem.draw(rng, from_a_sample)

    def new_rows(self, rng: np.random.Generator) -> Rows:
        """What one run is given, with new errors and a new seed."""
        z, y = self.clean_rows(rng, SAMPLE_ROWS)
        return Rows(z, z + self.noise.draw_u(rng, (len(z),)), y, int(rng.integers(SEEDS)))

    def run(
        self, rows: Rows, *, removes_v: bool = False, records: bool = True, alteration: Alteration | None = None
    ) -> Run:
        """One run under a ``Watch`` with these options. Raises ``ScoreError`` if it raises, or returns no weights."""
        problem, model = self.problem, self.problem.model
        watch = Watch(problem.dim, removes_v, records, self.sees_gradients)
        if model is None:
            watched, w, y = WatchedScore(problem.score, watch, alteration), rows.w.copy(), _copy(rows.y)
        else:
            watched, (w, y) = model.watched(watch), model.layout.as_given(rows.w, rows.y)
        try:
            with _seeded(rows.seed):
                returned = self.training.train(watched, w, y, rows.seed)
        except ScoreError:  # our own guard has refused the model, and says why
            raise
        except Exception as error:
            advice = "It gets w and y as NumPy arrays, with the shapes of the problem's z and y, and an integer seed."
            raise ScoreError(f"train raised {describe_error(error)}.", advice, where_raised(error)) from error
        finally:
            watch.finish()
        run = Run(rows, watch, self._weights(returned), model and model.after(returned))
        return run.without_calls(run.recurring) if self.validates_on_fixed_v else run

    def altered(self, run: Run, alteration: Alteration) -> Run | None:
        """A NumPy loop's run again, with some of the score's answers altered. None if the loop then raises."""
        try:
            return self.run(run.rows, alteration=alteration)
        except ScoreError:
            return None

    def ignores(self, run: Run, calls: Callable[[Watch], bool]) -> bool:
        """Whether a NumPy loop is shown to take no step by the answers to these calls.

        Either it makes no use of them, or it only decides by their size, as by a validation loss.
        """

        def ends_alike(alteration: Alteration) -> bool:
            again = self.altered(run, alteration)
            if again is None or not np.array_equal(again.theta, run.theta):
                return False
            # A loop may return an early θ, from before the steps in question.
            return np.array_equal(np.asarray(again.watch.last_theta), np.asarray(run.watch.last_theta))

        visits = Visits(calls)
        if not ends_alike(Alteration(partial(reversed_and_jittered, named_stream("jitter")), visits)):
            return False
        return not visits.is_a_search or ends_alike(Alteration(not_a_number, calls))

    def _weights(self, returned: Any) -> Array:
        model, size = self.problem.model, self.problem.n_params
        advice = "Return the trained module (PyTorch), the pytree of weights (JAX) or θ (NumPy), and nothing else."
        try:
            theta = np.array(returned, complex, ndmin=1) if model is None else flatten(model.weights_of(returned))
        except (TypeError, ValueError):
            theta = None
        if returned is None or theta is None or theta.shape != (size,):
            raise ScoreError(
                f"train returned a {type(returned).__name__}, and not the {size:,} trained weights.", advice
            )
        return theta

    def scope(self, run: Run, runs: str) -> str:
        """What a check covered, in a line."""
        source = "the data" if isinstance(self.problem.sample, DataRows) else "the sample"
        sizes = f"d = {self.problem.dim}, p = {self.problem.n_params:,}"
        noise = noise_by_name(self.noise, self.problem.column_names)
        return f"{runs}; {len(run.rows.w):,} rows of {source}, noised once; {noise}; {sizes}"


@dataclass(frozen=True)
class WatchedTraining:
    """The pilot study of a loop: one run of it, as it is written."""

    trainer: Trainer
    first: Run

    @classmethod
    def of(cls, training: Training, rng: np.random.Generator) -> Self:
        trainer = Trainer(training, sees_gradients=training.problem.model is not None)
        rows = trainer.new_rows(rng)
        try:
            run = trainer.run(rows)
        except ScoreError as error:
            if "forward-mode" not in str(error.__cause__):
                raise
            trainer = replace(trainer, sees_gradients=False)  # JAX's forward mode has no backward pass to watch
            run = trainer.run(rows)

        def is_recurring(watch: Watch) -> bool:
            return len(watch.corrected) - 1 in run.recurring

        if run.model is None and run.recurring and trainer.ignores(run, is_recurring):
            return cls(replace(trainer, validates_on_fixed_v=True), run.without_calls(run.recurring))
        return cls(trainer, run)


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


def _copy(y: Array | None) -> Array | None:
    return None if y is None else y.copy()
