"""The simulated rows on which every method is compared, in independent blocks."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import Array
from .._util.streams import complex_normal
from .._util.validation import real_array
from ..method.noise.base import Noise
from ..method.noise.gaussian import GaussianNoise
from ..pilot.pilot import Pilot
from ..subjects.subject import require_function

ErrorSampler = Callable[[np.random.Generator, int], ArrayLike]

# Noisy copies of each clean row. Under Gaussian noise they are equally spaced rotations of one U + iV. Each still
# has the right law, and in their mean every power of the noise below this number cancels.
COPIES = 16


@dataclass(frozen=True)
class NoisyCopies:
    """One block of clean rows, each repeated ``COPIES`` times, with every draw that a method may need.

    Attributes
    ----------
    z, y
        The clean rows and their responses.
    w
        The rows plus their real errors.
    v
        CCSGD's imaginary noise, independent of ``w``.
    normal
        Draws of N(0, Ω), independent of ``w``, along which Taylor's correction differentiates.
    added
        Draws of the stated error, independent of ``w``, which SIMEX adds.
    laplace
        The rows plus errors of a Laplace law with covariance Ω, to use in place of ``w``.
    """

    z: Array
    y: Array | None
    w: Array
    v: Array
    normal: Array
    added: Array
    laplace: Array


def draw_copies(
    pilot: Pilot, noise: Noise, error: ErrorSampler | None, rng: np.random.Generator, rows: int
) -> NoisyCopies:
    """Copies of ``rows`` fresh clean rows. ``error`` draws the real error, where that is not ``noise``."""
    clean = pilot.draw(rng, rows)[np.repeat(np.arange(rows), COPIES)]
    turns = np.exp(2j * np.pi * np.arange(COPIES) / COPIES)[:, None]
    circles = complex_normal(rng, (rows, 1, noise.rank)) * turns
    gaussian_u, normal = (noise.mix(part.reshape(rows * COPIES, -1)) for part in (circles.real, circles.imag))
    # A normal whose variance is exponentially distributed is Laplace.
    laplace = gaussian_u * np.sqrt(rng.standard_exponential((rows, 1))).repeat(COPIES, axis=0)
    if isinstance(noise, GaussianNoise):
        u, v, added = gaussian_u, normal, normal
    else:
        u, v, added = (draw(rng, (rows * COPIES,)) for draw in (noise.draw_u, noise.draw_v, noise.draw_u))
    if error is not None:
        u = real_errors(noise, error, rng, rows * COPIES)
    return NoisyCopies(clean.z, clean.y, clean.z + u, v, normal, added, clean.z + laplace)


def real_errors(noise: Noise, error: ErrorSampler | None, rng: np.random.Generator, n: int) -> Array:
    """n draws of the real error: from ``error`` if that is given, and otherwise from ``noise``."""
    if error is None:
        return noise.draw_u(rng, (n,))
    require_function("error", error, "(rng, n)")
    errors = real_array("what error returns", error(rng, n))
    if errors.shape != (n, noise.dim):
        raise ValueError(f"error(rng, {n}) must return an array of shape {(n, noise.dim)}, got {errors.shape}.")
    return errors
