"""The simulated rows on which every method is compared, in independent blocks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import Array, repeat
from .._util.validation import real_array
from ..analysis.pilot import Pilot
from ..method.noise.base import Noise

ErrorSampler = Callable[[np.random.Generator, int], ArrayLike]

# Noisy copies of each clean row. Turning U + iV through this many angles cancels all lower powers of the noise.
COPIES = 16


@dataclass(frozen=True)
class Block:
    """Clean rows z, each ``COPIES`` times in a row, with their responses, errors u and conjugates v.

    ``normal`` are draws of N(0, Ω), ``added`` of the stated error, and ``laplace`` of a Laplace law with
    covariance Ω. Each of these and ``v`` is independent of ``u``, but for ``laplace``, which stands in for it.
    """

    z: Array
    y: Array | None
    u: Array
    v: Array
    normal: Array
    added: Array
    laplace: Array

    @property
    def w(self) -> Array:
        return np.asarray(self.z + self.u)


def draw_block(pilot: Pilot, noise: Noise, error: ErrorSampler | None, rng: np.random.Generator, rows: int) -> Block:
    """``error`` draws the real error, where that is not ``noise``."""
    z, y = pilot.draw(rng, rows)
    shape = (rows, 1, noise.rank)
    turns = np.exp(2j * np.pi * np.arange(COPIES) / COPIES)[:, None]
    circles = (rng.standard_normal(shape) + 1j * rng.standard_normal(shape)) * turns
    first, normal = (noise.mix(part.reshape(rows * COPIES, -1)) for part in (circles.real, circles.imag))
    laplace = first * np.sqrt(rng.standard_exponential((rows, 1))).repeat(COPIES, axis=0)
    if noise.is_gaussian:
        u, v, added = first, normal, normal
    else:
        u, v, added = (draw(rng, (rows * COPIES,)) for draw in (noise.draw_u, noise.draw_v, noise.draw_u))
    if error is not None:
        u = real_errors(noise, error, rng, rows * COPIES)
    return Block(z.repeat(COPIES, axis=0), repeat(y, COPIES), u, v, normal, added, laplace)


def real_errors(noise: Noise, error: ErrorSampler | None, rng: np.random.Generator, n: int) -> Array:
    if error is None:
        return noise.draw_u(rng, (n,))
    errors = real_array("what error returns", error(rng, n))
    if errors.shape != (n, noise.dim):
        raise ValueError(f"error(rng, {n}) must return an array of shape {(n, noise.dim)}, got {errors.shape}.")
    return errors
