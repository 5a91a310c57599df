"""From the naive fit to the corrected one, or to the reason why there is none."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._util.quiet import quietly
from .._util.streams import named_stream
from ..analysis.linearisation import PARAMETER_FLOOR, Linearisation
from ..analysis.preconditioner import Preconditioner
from .bias import TOLERABLE, BiasBound, bias_bound
from .branch import LostRootError, follow
from .data import require_signal
from .epochs import AMPLE, FRUGAL, Budget, Estimate, UnsettledError, settle
from .equation import Equation
from .errors import FitError
from .replicates import Nudge

# Draws with which the root is followed, over all rows and at least per row. The larger have the last word.
FIRST_PILOT, SECOND_PILOT = (2**13, 2), (2**17, 8)
# A path that ends before this share of Ω did not end by the luck of the draws.
CLEARLY_LOST = 0.6


@dataclass(frozen=True)
class Correction:
    equation: Equation
    nudges: Sequence[Nudge]
    preconditioner: Preconditioner
    naive: Linearisation
    seed: int

    def solve(self) -> tuple[Estimate, float]:
        """The estimate, and a bound on its bias in standard errors."""
        # Attenuation understates the bias at the naive fit, but a refusal there is quick.
        budget = FRUGAL if self._tolerable_bias(self.naive).singular else AMPLE
        try:
            estimate = self._root(budget)
        except (LostRootError, UnsettledError) as failure:
            raise FitError(_explanation(failure, self._tolerable_bias(failure.last))) from None
        _require_spread(estimate.linearisation)
        bias = self._tolerable_bias(estimate.linearisation).size
        if not bias <= TOLERABLE:
            raise FitError("The score's bias cannot be bounded: it overflows or is erratic within the noise's reach.")
        return estimate, bias

    def refit(self, factor: float) -> Linearisation:
        """The fit if Ω were ``factor`` times as large."""
        equation = self.equation.scaled(factor)
        require_signal(equation.w, equation.noise, range(equation.noise.dim))
        nudges = [replace(nudge, noise=nudge.noise.scaled(factor**0.5)) for nudge in self.nudges]
        with quietly():
            return replace(self, equation=equation, nudges=nudges).solve()[0].linearisation

    def _root(self, budget: Budget) -> Estimate:
        try:
            return self._root_from(*FIRST_PILOT, budget)
        except LostRootError as lost:
            if not self.equation.simulated or lost.share < CLEARLY_LOST:
                raise
        return self._root_from(*SECOND_PILOT, budget)

    def _root_from(self, draws: int, least_per_row: int, budget: Budget) -> Estimate:
        rng = named_stream(self.seed, draws)
        m = max(draws // len(self.equation.w), least_per_row)
        pilot = follow(self.equation, self.preconditioner, self.naive, m, int(rng.integers(2**63)))
        return settle(self.equation, self.nudges, self.preconditioner, pilot, m // 2, budget, rng)

    def _tolerable_bias(self, linearisation: Linearisation) -> BiasBound:
        bound = bias_bound(self.equation, self.preconditioner, linearisation, named_stream(self.seed, "bias"))
        if bound.matters:
            raise FitError(
                f"The score's bias at this noise matters: it may move an estimate by {bound.size:.2g} "
                f"standard errors. The correction is exact only for a score that is entire in z, with no "
                f"pole (as the logistic has), kink, abs or dropped imaginary part; verify() tells which."
            )
        return bound


def _explanation(failure: LostRootError | UnsettledError, bias: BiasBound) -> str:
    if bias.singular:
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


def _require_spread(linearisation: Linearisation) -> None:
    for index in np.flatnonzero(linearisation.bse <= 1e-3 * PARAMETER_FLOOR * np.abs(linearisation.root)):
        raise FitError(
            f"Parameter {index} has no standard error, for the score vanishes on every row that bears on it. "
            f"Either the model fits them exactly, or the start is a spurious root and needs another theta0."
        )
