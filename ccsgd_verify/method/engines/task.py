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

    @property
    def width(self) -> int:
        """Numbers held for each draw."""
        return max(self.noise.dim, self.score.n_params)

    def replicates(self, some: slice) -> "Task":
        """The task of some replicates alone."""
        return replace(self, w=self.w[some], y=take(self.y, some), streams=self.streams[some], starts=self.starts[some])


@dataclass(frozen=True)
class Run:
    """The result of ``ccsgd``. Each attribute has shape (p,), or (R, p) for replicates.

    Attributes
    ----------
    theta
        The last iterate, θ_{T+1}.
    average
        The mean of θ_2, …, θ_{T+1}.
    """

    theta: Array
    average: Array


def gather(run: Callable[[Any], Run], replicates: Iterable[Any]) -> Run:
    """Stacks the runs of some replicates. If any diverge, the earliest step is the one reported."""
    runs, errors = [], []
    for replicate in replicates:
        try:
            runs.append(run(replicate))
        except DivergenceError as error:
            errors.append(error)
    if errors:
        raise min(errors, key=lambda error: error.step)
    return Run(np.vstack([run.theta for run in runs]), np.vstack([run.average for run in runs]))
