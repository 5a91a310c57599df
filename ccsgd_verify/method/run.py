"""What an engine is given, and what comes back."""

from dataclasses import dataclass

import numpy as np

from .adapter import Score
from .arguments import Array
from .noise import Noise


class DivergenceError(ArithmeticError):
    """A run left the finite numbers at ``step``, counted from 1."""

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


@dataclass(frozen=True)
class Run:
    """``theta`` is the last iterate θ_{T+1}, and ``average`` the mean of θ_2, …, θ_{T+1}."""

    theta: Array
    average: Array
