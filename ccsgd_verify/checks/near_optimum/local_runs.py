"""Short runs of preconditioned mini-batch SGD about the optimum, many at a time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..._util.arrays import Array
from ..._util.blocks import block_slices
from ...method.schedules import PowerSchedule
from ...method.update_rule import sgd_step
from ...pilot.batches import Arm
from ...results import Verdict
from ..check import Decided
from ..optimum import NO_MINIMUM
from ..setting import Setting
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
    def of(cls, setting: Setting, steps: int, least_batch: int) -> Self:
        """With the smallest batch that will do. A random Ω is shrunk to suit, and the user's only to give advice."""
        pilot, effort, rng = setting.pilot, setting.effort, setting.rng
        for scale in NOISE_SCALES:
            whitened = whiten(pilot, setting.noise.scaled(scale), rng)
            batch = smallest_batch(whitened, least_batch, effort, rng)
            if batch is not None:
                break
        if batch is not None and (scale == 1 or pilot.noise is None):
            return cls(**vars(whitened), steps=steps, batch=batch)
        message = (
            f"Even batches of {largest_batch(whitened, effort):,} rows throw θ too far from the optimum for a "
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
        mean = self.pilot.mean_score(self.optimum, rng, int(self.steps * self.batch / error_share))
        return replace(self, optimum=self.thetas(-self.whitener @ mean))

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
        paths = np.empty((len(methods), len(start), 1 + self.steps, self.dim))
        paths[:, :, 0] = start
        for t in range(1, self.steps + 1):
            for runs in block_slices(len(start), self.values_per_run):
                rows = self.batches(rng, len(start[runs]), self.batch)
                for path, (arm, schedule) in zip(paths[:, runs], methods, strict=True):
                    here = path[:, t - 1]
                    path[:, t] = sgd_step(here, schedule(t), self.by_batch(arm, here, rows)[:, None], 0.0, radius)
        return paths

    def scope(self, start: str) -> str:
        """What a pass on these runs covers."""
        return self.pilot.scope(f"along preconditioned runs that start {start}", self.noise)

    @property
    def evidence(self) -> dict[str, str]:
        return {
            "noise": self.pilot.noise_in_words(self.noise),
            "runs": f"of {self.steps} steps, preconditioned by the Hessian, {self.batch} rows each",
        }
