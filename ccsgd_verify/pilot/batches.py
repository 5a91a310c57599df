"""Fresh rows with their errors and draws of V, for every check that simulates gradients."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from .._util.arrays import Array
from ..method.adapter import Score
from ..method.gradient import corrected_at
from ..method.noise.base import Noise
from ..subjects.rows import Rows
from .pilot import Pilot

Arm = Literal["corrected", "clean", "naive"]
ARMS: tuple[Arm, ...] = ("corrected", "clean", "naive")


@dataclass(frozen=True)
class Batches:
    """Clean ``rows`` and their noisy copies w, which make ``count`` equal batches, with draws v (rows, m, d)."""

    score: Score
    rows: Rows
    count: int
    w: Array
    v: Array

    @classmethod
    def draw(cls, pilot: Pilot, noise: Noise, rng: np.random.Generator, count: int, rows: int, m: int = 1) -> Self:
        clean = pilot.draw(rng, count * rows)
        own = noise.rows(clean.position)
        w, v = clean.z + own.draw_u(rng, (len(clean),)), own.draw_v(rng, (len(clean), m))
        return cls(pilot.score, replace(clean, noise=own), count, w, v)

    def with_fresh_v(self, rng: np.random.Generator, m: int) -> Self:
        """The same noisy rows, with m other draws for each."""
        return replace(self, v=self.rows.noise.draw_v(rng, (len(self.rows), m)))

    def by_batch(self, values: Any) -> Any:
        """Something that each row has, if it does, as (R, n, …)."""
        return None if values is None else values.reshape(self.count, -1, *values.shape[1:])

    def gradients(self, arm: Arm, thetas: Array) -> Array:
        """One weighted gradient for each row (R, n, p), where each batch has its own θ."""
        z, y = self.by_batch(self.rows.z if arm == "clean" else self.w), self.by_batch(self.rows.y)
        if arm == "corrected":
            gradients = corrected_at(self.score, thetas, z, y, self.by_batch(self.v))
        else:
            gradients = self.score.each(thetas, z.copy(), y)
        return gradients if self.rows.weight is None else gradients * self.by_batch(self.rows.weight[:, None])

    def at_each(self, arm: Arm, thetas: Array) -> Array:
        """The gradients (k, n, p) of a single batch, at each of k values of θ."""
        return np.concatenate([self.gradients(arm, theta[None]) for theta in thetas])


def batch_means(values: Array, n: int) -> Array:
    """The mean of every n rows of ``values`` (…, rows, p) in turn. ``mean`` would be slow on few columns."""
    *leading, _, p = values.shape
    return np.einsum("...np->...p", values.reshape(*leading, -1, n, p)) / n
