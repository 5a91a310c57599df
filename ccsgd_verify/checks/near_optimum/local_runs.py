"""Short runs of preconditioned mini-batch SGD about the optimum, many at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._util.arrays import Array
from ..._util.blocks import block_length, block_slices
from ...method.noise.base import Noise
from ...method.schedules import PowerSchedule
from ...pilot.batches import Arm
from ...pilot.pilot import Pilot
from ...pilot.runs import simulate_runs
from ...results import Verdict
from ..check import CheckContext, Decided
from ..optimum import NO_MINIMUM
from .batch_size import largest_batch, smallest_batch
from .whitening import WhitenedProblem, whiten

NOISE_SCALES = (1.0, 0.5, 0.25, 0.1)  # tried in turn
FIRST_CHECKPOINT, CHECKPOINTS = 4, 8


@dataclass(frozen=True)
class LocalRuns(WhitenedProblem):
    """A whitened problem, with the sizes of its runs: so many ``steps``, each on a ``batch`` of fresh rows."""

    steps: int
    batch: int

    @classmethod
    def of(cls, context: CheckContext[Pilot], noise: Noise, steps: int, least_batch: int) -> Self:
        """With the smallest batch that will do. A random Ω is shrunk to suit, and the user's only to give advice."""
        pilot = context.pilot
        for scale in NOISE_SCALES:
            whitened = whiten(pilot, noise.scaled(scale), context.rng)
            batch = smallest_batch(whitened, least_batch, context.effort, context.rng)
            if batch is not None:
                break
        if batch is not None and (scale == 1 or pilot.noise is None):
            return cls(**vars(whitened), steps=steps, batch=batch)
        message = (
            f"Even batches of {largest_batch(whitened, context.effort):,} rows throw θ too far from the optimum for a "
            "sample to show the rate."
        )
        if batch is not None:  # by luck, perhaps, so the advice leaves a margin
            advice = (
                "The corrected score is very noisy beside its curvature, so expect CCSGD to need tiny steps, a large m "
                f"or projection. At {scale / 2:g} times this noise the runs would stay near the optimum."
            )
            raise Decided(Verdict.INCONCLUSIVE, message, advice)
        advice = (
            "Either a few rows carry the curvature, as with a polynomial of high degree, or the objective is nearly "
            "flat there, and the score may have no root at all: check that it has a minimum."
        )
        if pilot.data is None:
            advice += " If a few rare rows carry a parameter, use Problem.from_data, which can draw them more often."
        raise Decided(Verdict.INCONCLUSIVE, f"{message} A tenth of the noise does the same.", advice, NO_MINIMUM)

    def centred(self, error_share: float, rng: np.random.Generator) -> Self:
        """About the clean score's root, to within ``error_share`` of a run's last squared error.

        An optimum that was found on a sample takes one Newton step on fresh rows.
        """
        if not self.pilot.optimum_has_sampling_error:
            return self
        block = block_length(self.pilot.width)
        blocks = 1 + int(self.steps * self.batch / error_share / block)
        total = sum(
            self.pilot.draw(rng, block).scores(self.pilot.score, self.optimum).mean(axis=0) for _ in range(blocks)
        )
        return replace(self, optimum=self.thetas(-self.whitener @ total / blocks))

    @property
    def values_per_run(self) -> int:
        return self.batch * self.pilot.width

    @property
    def checkpoints(self) -> Array:
        """The steps over which a slope is read, evenly spaced in log t."""
        return np.unique(np.geomspace(FIRST_CHECKPOINT, self.steps, CHECKPOINTS).round().astype(int))

    def paths(
        self,
        methods: Sequence[tuple[Arm, PowerSchedule]],
        start: Array,
        rng: np.random.Generator,
        radius: float | None = None,
    ) -> Array:
        """The positions (method, run, 1 + steps, dim), the ``start`` (run, dim) first. Methods share their rows."""
        arms, schedules = zip(*methods, strict=True)
        shape = (len(methods), *start.shape)

        def on_fresh_rows(positions: Array) -> list[Array]:
            rows = self.batches(rng, positions.shape[1], self.batch)
            return [self.by_batch(arm, x, rows) for arm, x in zip(arms, positions, strict=True)]

        def gradients(done: int, positions: Array) -> Array:
            blocks = block_slices(len(start), self.values_per_run)
            by_method = np.hstack([on_fresh_rows(positions.reshape(shape)[:, runs]) for runs in blocks])
            return by_method.reshape(-1, 1, self.dim)

        by_step = np.transpose([schedule(np.arange(1, self.steps + 1)) for schedule in schedules])
        step_sizes, starts = by_step.repeat(len(start), axis=1)[..., None], np.tile(start, (len(methods), 1))
        iterates = starts, *simulate_runs(starts, step_sizes, gradients, radius)
        return np.stack([positions.reshape(shape) for positions in iterates], axis=2)

    def scope(self, start: str) -> str:
        """What a pass on these runs covers."""
        return self.pilot.scope(f"along preconditioned runs that start {start}", self.noise)

    def evidence(self, runs: int) -> dict[str, float | str]:
        return {
            "noise": self.pilot.noise_in_words(self.noise),
            "runs": f"{runs:,} of {self.steps} steps, preconditioned by the Hessian, {self.batch} rows each",
        }
