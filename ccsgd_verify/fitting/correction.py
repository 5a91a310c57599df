"""From the naive fit to the corrected one, or to the reason why there is none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._util.arrays import Array
from .._util.quiet import quietly
from .._util.streams import named_stream
from ..analysis.linearisation import PARAMETER_FLOOR, Linearisation
from ..analysis.preconditioner import Preconditioner
from .bias import TOLERABLE, BiasBound, bias_bound, screen_rows
from .continuation import LostRootError, follow_root
from .data import require_signal
from .epochs import ENTIRE_LIMITS, NEAR_POLE_LIMITS, CorrectedRoot, DrawLimits, UnsettledError, average_epochs
from .equation import Equation
from .errors import FitError
from .replicates import NoisePerturbation

# The draws of V with which the root is followed: (in all, at least per row). If it is lost with few, many are tried.
FEW_DRAWS, MANY_DRAWS = (2**13, 2), (2**17, 8)
# A path that ends before this share of Ω did not end by the luck of the draws.
CLEARLY_LOST = 0.6
# A standard error under this share of its estimate is rounding error.
LEAST_SPREAD = 1e-3 * PARAMETER_FLOOR


@dataclass(frozen=True)
class Correction:
    """The corrected equation of one data set, with the naive fit from which its root is followed."""

    equation: Equation
    perturbations: Sequence[NoisePerturbation]
    preconditioner: Preconditioner
    naive: Linearisation
    seed: int

    def solve(self) -> tuple[CorrectedRoot, float]:
        """The estimate, and a bound on its bias in standard errors."""
        # Attenuation understates the bias at the naive fit, but a refusal there is quick.
        limits = NEAR_POLE_LIMITS if self._tolerable_bias(self.naive, None).not_entire else ENTIRE_LIMITS
        try:
            estimate, rough = self._root(limits)
        except (LostRootError, UnsettledError) as failure:
            bound = self._tolerable_bias(failure.last, self._screen(failure.last))
            raise FitError(_explanation(failure, bound)) from None
        _require_standard_errors(estimate.linearisation)
        bias = self._tolerable_bias(estimate.linearisation, rough).size
        if not bias <= TOLERABLE:
            raise FitError("The score's bias cannot be bounded: it overflows or is erratic within the noise's reach.")
        return estimate, bias

    def refit(self, factor: float) -> Linearisation:
        """The fit if Ω were ``factor`` times as large."""
        equation = self.equation.scaled(factor)
        require_signal(equation.w, equation.noise, range(equation.noise.dim))
        perturbations = [
            replace(perturbation, noise=perturbation.noise.scaled(factor**0.5)) for perturbation in self.perturbations
        ]
        with quietly():
            return replace(self, equation=equation, perturbations=perturbations).solve()[0].linearisation

    def _root(self, limits: DrawLimits) -> tuple[CorrectedRoot, Array | None]:
        """The root, and what the screen of the rows found near it."""
        try:
            return self._root_from(*FEW_DRAWS, limits)
        except LostRootError as lost:
            if not self.equation.simulated or lost.share < CLEARLY_LOST:
                raise
        return self._root_from(*MANY_DRAWS, limits)

    def _root_from(self, draws: int, least_per_row: int, limits: DrawLimits) -> tuple[CorrectedRoot, Array | None]:
        rng = named_stream(self.seed, draws)
        m = max(draws // len(self.equation.w), least_per_row)
        start = follow_root(self.equation, self.preconditioner, self.naive, m, int(rng.integers(2**63)))
        # θ is now near its final value, and the costly epochs are still to come.
        if (rough := self._screen(start)) is not None:
            self._tolerable_bias(start, rough)
        estimate = average_epochs(self.equation, self.perturbations, self.preconditioner, start, m // 2, limits, rng)
        return estimate, rough

    def _screen(self, linearisation: Linearisation) -> Array | None:
        return screen_rows(self.equation, self.preconditioner, linearisation, named_stream(self.seed, "screen"))

    def _tolerable_bias(self, linearisation: Linearisation, rough: Array | None) -> BiasBound:
        """The bound on the bias at this θ. Raises ``FitError`` if it matters."""
        bound = bias_bound(self.equation, self.preconditioner, linearisation, rough, named_stream(self.seed, "bias"))
        if bound.matters:
            where = "" if bound.worst_row is None else f" It looks largest on the row at position {bound.worst_row}."
            raise FitError(
                f"The score's bias at this noise matters: it may move an estimate by {bound.size:.2g} "
                f"standard errors.{where} The correction is exact only for a score that is entire in z, with no "
                f"pole (as the logistic has), kink, abs or dropped imaginary part; verify() tells which."
            )
        return bound


def _explanation(failure: LostRootError | UnsettledError, bias: BiasBound) -> str:
    if bias.not_entire:
        return (
            "The noise is too large for this score: it is not entire in z (the logistic has poles), and "
            "draws of V come so near a singularity that the fit does not settle and its bias cannot be bounded."
        )
    if isinstance(failure, UnsettledError):
        return (
            "The Monte Carlo error does not settle. The corrected score varies too much at this noise, "
            "perhaps with infinite variance, or its equation has no root or barely one; verify the score."
        )
    return (
        f"The corrected equation has no root to trust: the naive fit's root vanishes once about "
        f"{failure.share:.0%} of the noise variance is corrected for, and any other root is spurious. "
        f"The noise is too large for a sample of this size; check it, or collect more rows."
    )


def _require_standard_errors(linearisation: Linearisation) -> None:
    for index in np.flatnonzero(linearisation.bse <= LEAST_SPREAD * np.abs(linearisation.root)):
        raise FitError(
            f"Parameter {index} has no standard error, for the score vanishes on every row that bears on it. "
            f"Either the model fits them exactly, or the start is a spurious root and needs another theta0."
        )
