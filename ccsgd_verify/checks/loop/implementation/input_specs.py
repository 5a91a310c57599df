"""The inputs that a loop is tried on, made so that every row can be recognised when it reaches the score."""

from dataclasses import dataclass

import numpy as np

from ...._util.arrays import Array
from ..calling import LoopArguments
from ..omegas import WORDS, random_omega

MOST_STEPS = 2**20  # each row's number is written into its response, in bits that single precision holds


@dataclass(frozen=True)
class InputSpec:
    """A kind of run.

    Parameters
    ----------
    dim, m, steps
        d, the draws for each step, and T.
    family, rank, scale
        Ω is ``scale`` times a random member of one of the families of ``omegas``.
    n_params
        The length of θ, if it is not ``dim``.
    w_sd
        The standard deviation of the rows.
    gradients, moves
        Over the run, the size of each goes through the powers of two between these exponents.
    """

    dim: int
    m: int
    steps: int = 6
    family: str = "dense"
    rank: int | None = None
    scale: float = 1.0
    n_params: int | None = None
    w_sd: float = 1.0
    gradients: tuple[int, int] = (0, 0)
    moves: tuple[int, int] = (0, 0)

    def arguments(self, rng: np.random.Generator) -> LoopArguments:
        """Those of one run. The data are exact in single precision, so that a loop which works in it changes none."""
        gradients, moves = (2 ** np.linspace(*ends, self.steps).round() for ends in (self.gradients, self.moves))
        row_marks = 1 + rng.choice(MOST_STEPS, self.steps, replace=False) / MOST_STEPS
        return LoopArguments(
            theta0=_single(rng.standard_normal(self.n_params or self.dim)) * moves[0],
            w=_single(rng.normal(0, self.w_sd, (self.steps, self.dim))),
            y=row_marks * gradients * rng.choice([-1, 1], self.steps),  # the recording score is proportional to y
            cov=self.scale * random_omega(rng, self.family, self.dim, self.rank),
            step_sizes=_single(2 ** rng.uniform(-3, 1, self.steps)) * moves / gradients,
            m=self.m,
            noise=WORDS[self.family] if self.scale else "Ω = 0",
        )


# Short runs at each Ω that a way to factor it may treat apart.
UNUSUAL_OMEGAS = (
    InputSpec(3, m=2, steps=2, family="diagonal", scale=25),
    InputSpec(12, m=2, steps=1, family="low_rank", rank=2),
    InputSpec(4, m=1, steps=2, family="low_rank", rank=3, scale=9),
    InputSpec(4, m=3, steps=2, family="error_free", rank=2, scale=0.01),
    InputSpec(4, m=2, steps=2, family="ill_conditioned"),
    InputSpec(3, m=2, steps=2, scale=0),
)


def _single(values: Array) -> Array:
    return values.astype(np.float32).astype(float)
