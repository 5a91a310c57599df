"""Runs the user's loop under watch, and works out which rows its model was shown."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ...._util.arrays import Array
from ...._util.source import where_raised
from ...._util.streams import named_stream
from ...._util.text import describe_error
from ....analysis.row_matching import Match, match_rows
from ....method.adapter import ScoreError
from ....method.noise.base import Noise
from ....models.model import Model, flatten
from ....models.watch import Call, Watch
from ....problems.noise_words import noise_by_name
from ....problems.problem import DataRows, Problem
from ....problems.training import Training
from ..calling import seeded_globals
from .watched_score import Provocation, WatchedScore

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
        calls = [call for call in self.watch.calls if call.q.imag.any()] or self.watch.calls
        earlier = [None, *calls]
        return [
            call for call, last in zip(calls, earlier, strict=False) if not last or not np.array_equal(call.q, last.q)
        ]

    @cached_property
    def seen(self) -> Array:
        """The inputs of those calls, one after another: (k, d)."""
        return np.concatenate([np.empty((0, self.watch.dim), complex), *(call.q for call in self.calls)])

    @cached_property
    def match(self) -> Match | None:
        return match_rows(self.seen.real, self.rows.w) if len(self.seen) else None


@dataclass(frozen=True)
class Trainer:
    """A loop that is ready to be run. ``sees_gradients`` is whether the framework shows the backward pass."""

    training: Training
    sees_gradients: bool

    @property
    def problem(self) -> Problem:
        return self.training.problem

    @property
    def noise(self) -> Noise:
        assert self.problem.noise is not None
        return self.problem.noise

    def new_rows(self, rng: np.random.Generator) -> Rows:
        """A data set is given whole and in its own order, since the loop may know something of each row."""
        data = self.problem.sample
        z, y = (data.z, data.y) if isinstance(data, DataRows) else self.problem.draw(rng, SAMPLE_ROWS)
        return Rows(z, z + self.noise.draw_u(rng, (len(z),)), y, int(rng.integers(SEEDS)))

    def run(
        self, rows: Rows, *, removes_v: bool = False, records: bool = True, provocation: Provocation | None = None
    ) -> Run:
        """Raises ``ScoreError`` if the loop raises, or returns no weights."""
        problem, model = self.problem, self.problem.model
        watch = Watch(problem.dim, removes_v, records, self.sees_gradients)
        if model is None:
            watched, w, y = WatchedScore(problem.score, watch, provocation), rows.w.copy(), _copy(rows.y)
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
        return Run(rows, watch, self._weights(returned), model and model.after(returned))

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
            return cls(trainer, trainer.run(rows))
        except ScoreError as error:
            if "forward-mode" not in str(error.__cause__):
                raise
        # JAX's forward mode has no backward pass to watch.
        trainer = replace(trainer, sees_gradients=False)
        return cls(trainer, trainer.run(rows))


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
