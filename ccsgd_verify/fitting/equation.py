"""The estimating equation: the corrected score of every row, as a function of θ."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from .._util.arrays import Array, take
from .._util.streams import named_stream
from ..analysis.linearisation import Rows
from ..method.adapter import Score
from ..method.gradient import corrected
from ..method.noise.base import Noise
from .estimated_noise import Measured
from .sampling import Sampling

ExactMean = Callable[[Array, Array, Array, Noise], Array]  # θ, w, y, noise → E[G | w] (n, p)


@dataclass(frozen=True)
class Equation:
    """A score with its data and noise. ``exact_mean`` is the corrected score for m → ∞, where that is known."""

    score: Score
    w: Array
    y: Array | None
    noise: Noise
    sampling: Sampling
    exact_mean: ExactMean | None = None
    known_entire: bool = False  # so that its rows need no screen

    @property
    def simulated(self) -> bool:
        """Whether the correction needs draws of V."""
        return self.exact_mean is None and self.noise.rank > 0

    def naive(self, theta: Array) -> Array:
        """The uncorrected score of each row, weighted."""
        return self.sampling.weighted(self.score(theta, self.w, self.y))

    def corrected(self, m: int, seed: int) -> Rows:
        """The mean over m draws of V per row: the same draws at every θ, so that it is smooth in θ."""

        def rows(theta: Array) -> Array:
            if self.exact_mean is not None and self.y is not None:
                return self.exact_mean(theta, self.w, self.y, self.noise)
            return corrected(self.score, theta, self.w, self.y, self.noise, m, named_stream("fit", seed))

        return (lambda theta: self.sampling.weighted(rows(theta))) if self.noise.rank else self.naive

    def on_rows(self, rows: Array) -> "Equation":
        """The equation of some of the rows, taken as independent."""
        sampling = Sampling(None, take(self.sampling.weights, rows))
        return replace(self, w=self.w[rows], y=take(self.y, rows), noise=self.noise.rows(rows), sampling=sampling)

    def on(self, measured: Measured) -> "Equation":
        """The same equation for other rows and noise."""
        return replace(self, w=measured.w, noise=measured.noise)

    def scaled(self, factor: float) -> "Equation":
        """The equation that corrects for ``factor`` times Ω."""
        return replace(self, noise=self.noise.scaled(factor**0.5))
