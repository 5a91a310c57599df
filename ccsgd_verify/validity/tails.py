"""Whether a method's update has a mean and a variance at all.

A sample's mean is always finite, and rotated copies can even make it exact where the population has none: on
each circle the mean of exp(−z²) is its value at the centre, however fast it grows. So existence is decided from
the score itself, by its growth beside the noise's density, and its poles.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from .._util.arrays import Array
from ..method.noise.base import Noise
from .poles import has_multiple_pole, pole_in_reach
from .score_at import ScoreAt
from .steepest_growth import steepest_envelope

NO_MEAN, INFINITE_VARIANCE = "Its update has no mean, and so no limit", "Its update has infinite variance"
TOO_FAST = "the score grows too fast for the noise's tails"
RATIO_ERROR = 0.03  # of a fitted growth ratio, whose true value must be under 1 for a mean to exist


@dataclass(frozen=True)
class Excursion:
    """Where a method evaluates the score: at z + real · U + i · imaginary · V.

    With ``laplace``, U has a Laplace law in place of the stated Gaussian one.
    """

    real: float = 1.0
    imaginary: float = 1.0
    laplace: bool = False

    def of(self, offsets: Array, noise: Noise) -> Array:
        """The method's offsets from z (…, d) that are as improbable as the given values of U + iV."""
        u = offsets.real
        if self.laplace:
            # A normal density at r standard deviations, exp(−r²/2), equals a Laplace one, exp(−√2 t), at t = r²/√8.
            u = u * noise.distance(u)[..., None] / 8**0.5
        return self.real * u + 1j * self.imaginary * offsets.imag


CORRECTED = Excursion()


@dataclass(frozen=True)
class Tails:
    """``note`` says which moment of an update does not exist, and is empty if both do."""

    has_mean: bool = True
    note: str = ""

    @classmethod
    def of(cls, score_at: ScoreAt, noise: Noise, rng: np.random.Generator, excursion: Excursion = CORRECTED) -> Self:
        """About some rows, for a method that evaluates the score as ``excursion`` says."""
        growth = steepest_envelope(
            _AsEvaluated(**vars(score_at), excursion=partial(excursion.of, noise=noise)), noise, rng
        )
        if growth.diverges(1):
            return cls(False, f"{NO_MEAN}: {TOO_FAST}.")
        if growth.growth_ratio > 1 - RATIO_ERROR:
            return cls(False, f"{INFINITE_VARIANCE}, and perhaps no mean: {TOO_FAST}.")
        pole = pole_in_reach(score_at, noise.scaled(excursion.imaginary), rng) if excursion.imaginary else None
        if pole is not None:
            defect, place = pole
            if has_multiple_pole(defect):
                return cls(False, f"{NO_MEAN}: the score has a pole of order 2 or more, {place}.")
            return cls(True, f"{INFINITE_VARIANCE}: the score has a pole {place}.")
        return cls(True, f"{INFINITE_VARIANCE}: {TOO_FAST}.") if growth.diverges(2) else cls()


@dataclass(frozen=True, kw_only=True)
class _AsEvaluated(ScoreAt):
    """A method's score, as a function of U + iV."""

    excursion: Callable[[Array], Array]

    def near(self, offsets: Array) -> Array:
        return super().near(self.excursion(offsets))
