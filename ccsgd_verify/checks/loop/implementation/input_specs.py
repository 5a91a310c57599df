"""The inputs that a loop is tried on, made so that every row can be recognised when it reaches the score."""

from dataclasses import dataclass

import numpy as np

from ...._util.arrays import Array
from ..calling import Inputs
from ..omegas import WORDS, random_omega

MOST_STEPS = 2**20  # each row's number is written into its response, in bits that single precision holds


@dataclass(frozen=True)
class InputSpec:
    """A kind of run.

    Parameters
    ----------
    family, dim, rank, scale
        Ω is ``scale`` times a random member of one of the families of ``omegas``.
    m, steps
        The draws for each step, and T.
    n_params
        The length of θ, if it is not ``dim``.
    w_sd
        The standard deviation of the rows.
    gradients, moves
        Over the run, the size of each goes through the powers of two between these exponents.
    """

    family: str
    dim: int
    m: int
    steps: int = 6
    rank: int | None = None
    scale: float = 1.0
    n_params: int | None = None
    w_sd: float = 1.0
    gradients: tuple[int, int] = (0, 0)
    moves: tuple[int, int] = (0, 0)

    def omega(self, rng: np.random.Generator) -> Array:
        return self.scale * random_omega(rng, self.family, self.dim, self.rank)

    @property
    def noise(self) -> str:
        """Ω in words."""
        return WORDS[self.family] if self.scale else "Ω = 0"

    def inputs(self, rng: np.random.Generator, cov: Array | None = None) -> Inputs:
        """The arguments of one run, with a random Ω unless ``cov`` is given.

        The data are exact in single precision, so that a loop which works in it changes none of them.
        """
        gradients = _powers_of_two(self.gradients, self.steps)
        moves = _powers_of_two(self.moves, self.steps)
        row_marks = 1 + rng.choice(MOST_STEPS, self.steps, replace=False) / MOST_STEPS
        return Inputs(
            theta0=_single(rng.standard_normal(self.n_params or self.dim)) * moves[0],
            w=_single(rng.normal(0, self.w_sd, (self.steps, self.dim))),
            y=row_marks * gradients * rng.choice([-1, 1], self.steps),  # the recording score is proportional to y
            cov=self.omega(rng) if cov is None else cov,
            step_sizes=_single(2 ** rng.uniform(-3, 1, self.steps)) * moves / gradients,
            m=self.m,
            noise=self.noise,
        )


def _powers_of_two(exponents: tuple[int, int], count: int) -> Array:
    return np.asarray(2 ** np.linspace(*exponents, count).round())


def _single(values: Array) -> Array:
    return values.astype(np.float32).astype(float)
