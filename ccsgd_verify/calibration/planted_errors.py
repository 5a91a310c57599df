"""Problems with an error of a chosen size, in the units in which each check states what it can detect.

All estimate E Z² from Z ~ Uniform[−1, 1], whose spreads are known in closed form.
"""

from collections.abc import Callable

import numpy as np

from .._util.arrays import Array
from ..method.noise.base import Noise
from ..method.noise.gaussian import GaussianNoise
from ..method.noise.uniform import UniformNoise
from ..subjects.problem import Problem

NOISE_SD = 0.4
CLEAN_SD = (4 / 45) ** 0.5  # of Z², and so the score's size at the optimum
CORRECTED_SD = (CLEAN_SD**2 + 4 * NOISE_SD**2 / 3 + 4 * NOISE_SD**4) ** 0.5  # adds 2ZU + U² − V²


class _SlowToAverage(GaussianNoise):
    """Widens V with m, so that the variance of the mean of m squares falls as m^(departure − 1)."""

    def __init__(self, departure: float) -> None:
        super().__init__(sd=[NOISE_SD])
        self.departure = departure

    def draw_v(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        draws_per_row = shape[-1] if len(shape) > 1 else 1
        return np.asarray(super().draw_v(rng, shape) * draws_per_row ** (self.departure / 4))


class _OffCentre(UniformNoise):
    """Shifts U by so many standard deviations, which only a simulation can see."""

    def __init__(self, shift: float) -> None:
        super().__init__(half_width=[3**0.5 * NOISE_SD])
        self.shift = shift

    def draw_unit_u(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return super().draw_unit_u(rng, shape) - self.shift


def _problem(bias: float = 0.0, noise: Noise | None = None, power: int = 2) -> Problem:
    """``bias`` is added wherever the input is not real."""
    return Problem(
        lambda theta, z: theta - z**power + bias * (z.imag != 0),
        dim=1,
        sample=lambda rng, n: rng.uniform(-1, 1, (n, 1)),
        noise=noise or GaussianNoise(sd=[NOISE_SD]),
        optimum=[1 / 3 if power == 2 else 0],
        name="planted",
    )


# Each is named for its check, and after a slash for the route if the check has two.
PLANTED_ERRORS: dict[str, Callable[[float], Problem]] = {
    # On the smallest circles the size is the score's own, plus up to 0.6 of it at the centre and on the rim.
    "holomorphy": lambda size: _problem(size * 1.6 * CLEAN_SD),
    "identity/quadrature": lambda size: _problem(size * CLEAN_SD),
    "identity/monte_carlo": lambda size: _problem(noise=_OffCentre(size), power=1),
    "unbiasedness": lambda size: _problem(size * CORRECTED_SD),
    "variance_scaling": lambda size: _problem(noise=_SlowToAverage(size)),
    "convergence": lambda size: _problem(size * CORRECTED_SD),
}
