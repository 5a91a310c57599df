"""Fresh rows with their errors and draws of V, for every check that simulates gradients."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from .._util.arrays import Array
from ..method.adapter import Score
from ..method.gradient import corrected_at
from ..method.noise.base import Noise
from .pilot import Pilot

Arm = Literal["corrected", "clean", "naive"]
ARMS: tuple[Arm, ...] = ("corrected", "clean", "naive")

# Before it simulates, a check measures the gradient on so many rows, which give a normal's variance to 1.6%, and at so
# many values of θ, since a component may all but vanish at one.
SIZING_ROWS, SIZING_THETAS = 8192, 8


@dataclass(frozen=True)
class Batches:
    """R batches of clean rows z (R, n, d), their responses, their noisy copies w, and draws v (R, n, m, d)."""

    score: Score
    noise: Noise
    z: Array
    y: Array | None
    w: Array
    v: Array

    @classmethod
    def draw(cls, pilot: Pilot, noise: Noise, rng: np.random.Generator, count: int, rows: int, m: int = 1) -> Self:
        z, y = pilot.draw_batches(rng, count, rows)
        return cls(pilot.score, noise, z, y, z + noise.draw_u(rng, (count, rows)), noise.draw_v(rng, (count, rows, m)))

    def with_fresh_v(self, rng: np.random.Generator, m: int) -> Self:
        """The same noisy rows, with m other draws for each."""
        return replace(self, v=self.noise.draw_v(rng, (*self.z.shape[:2], m)))

    def gradients(self, arm: Arm, thetas: Array) -> Array:
        """One gradient for each row (R, n, p), where each batch has its own θ."""
        if arm == "corrected":
            return corrected_at(self.score, thetas, self.w, self.y, self.v)
        return self.score.each(thetas, (self.z if arm == "clean" else self.w).copy(), self.y)

    def at_each(self, arm: Arm, thetas: Array) -> Array:
        """The gradients (k, n, p) of a single batch, at each of k values of θ."""
        return np.concatenate([self.gradients(arm, theta[None]) for theta in thetas])
