"""What an engine is given, and what comes back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._util.arrays import Array, take
from ..adapter import Score
from ..noise.base import Noise

# Gives rows (k, d) that each have a θ of their own, as (θ, w, y), on which a compiled score must match the plain one.
TrialRows = Callable[[], tuple[Array, Array, Array | None]]


class DivergenceError(ArithmeticError):
    """A run left the finite numbers.

    Parameters
    ----------
    step
        The first step at which any replicate did, counted from 1. It is kept as an attribute.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise, ccsgd
    >>> try:
    ...     ccsgd(lambda theta, z: theta * z, [1], [[1], [1e300]], noise=GaussianNoise(sd=[0]), step_size=0.5, rng=0)
    ... except DivergenceError as error:
    ...     print(error.step)
    2
    """

    def __init__(self, step: int) -> None:
        super().__init__(step)
        self.step = step

    def __str__(self) -> str:
        return (
            f"CCSGD left the finite numbers at step {self.step}; "
            f"lower step_size, standardise the columns, or project with radius=."
        )


@dataclass(frozen=True)
class Task:
    """R replicates of CCSGD, each with its own rows and its own stream for V."""

    score: Score
    theta0: Array  # (p,)
    w: Array  # (R, n, d)
    y: Array | None  # (R, n) or (R, n, k)
    noise: Noise
    step_sizes: Array  # one per mini-batch
    m: int
    batch_size: int
    radius: float | None
    streams: list[np.random.Generator]
    # A long run is a task for each piece of its data, which takes up where the last one stopped.
    starts: Array  # (R, p)
    done: int = 0  # steps
    stride: int = 1  # the steps between checkpoints, a power of two

    @property
    def width(self) -> int:
        """Numbers held for each draw."""
        return max(self.noise.dim, self.score.n_params)

    @property
    def checkpoints(self) -> Array:
        """The steps of this task, counted from the start of the run, at which the path is kept."""
        first = self.done - self.done % self.stride + self.stride
        return np.arange(first, self.done + len(self.step_sizes) + 1, self.stride)

    def replicates(self, some: slice) -> "Task":
        """The task of some replicates alone."""
        return replace(self, w=self.w[some], y=take(self.y, some), streams=self.streams[some], starts=self.starts[some])


# What an engine returns (R, checkpoints + 1, 2, p): θ, and the sum of the task's iterates so far, at each of its
# checkpoints and then after its last step.
Marks = Array


def gather(run: Callable[[Any], Marks], replicates: Iterable[Any]) -> Marks:
    """Stacks the runs of some replicates. If any diverge, the earliest step is the one reported."""
    runs, errors = [], []
    for replicate in replicates:
        try:
            runs.append(run(replicate))
        except DivergenceError as error:
            errors.append(error)
    if errors:
        raise min(errors, key=lambda error: error.step)
    return np.concatenate(runs)
