"""The inputs that a loop is tried on, made so that every row can be recognised when it reaches the score."""

from dataclasses import dataclass

import numpy as np

from ...._util.arrays import Array
from ....method.noise.psd import random_psd
from ..calling import JITTER, Inputs

FACTOR_ROUNDING = 1e-6  # of the largest variance: several times what a single-precision factor loses
MOST_STEPS = 2**17  # each row's number is written into its response, in bits that single precision holds
WORDS = {
    "dense": "a dense Ω",
    "diagonal": "a diagonal Ω",
    "low_rank": "a singular Ω",
    "error_free": "an Ω with error-free coordinates",
    "ill_conditioned": "an ill-conditioned Ω",
}


@dataclass(frozen=True)
class InputSpec:
    """A kind of run. ``scale`` is the largest eigenvalue of Ω.

    Gradients and moves have sizes that run through the powers of two between the given exponents.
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
        return self.scale * random_psd(rng, self.dim, self.rank, family=self.family)

    @property
    def noise(self) -> str:
        return WORDS[self.family] if self.scale else "Ω = 0"

    def inputs(self, rng: np.random.Generator, cov: Array | None = None) -> Inputs:
        """The data are exact in single precision, so that a loop which works in it changes none of them."""
        gradients, moves = (2 ** np.linspace(*span, self.steps).round() for span in (self.gradients, self.moves))
        marks = 1 + rng.choice(MOST_STEPS, self.steps, replace=False) / MOST_STEPS
        return Inputs(
            theta0=_single(rng.standard_normal(self.n_params or self.dim)) * moves[0],
            w=_single(rng.normal(0, self.w_sd, (self.steps, self.dim))),
            y=marks * gradients * rng.choice([-1, 1], self.steps),
            cov=self.omega(rng) if cov is None else cov,
            step_sizes=_single(2 ** rng.uniform(-3, 1, self.steps)) * moves / gradients,
            m=self.m,
            noise=self.noise,
        )


def allowed_variance(cov: Array) -> float:
    """How far rounding and jitter may move the variance of V in any direction."""
    return float(FACTOR_ROUNDING * np.linalg.eigvalsh(cov)[-1] + 2 * JITTER)


def _single(values: Array) -> Array:
    return values.astype(np.float32).astype(float)
