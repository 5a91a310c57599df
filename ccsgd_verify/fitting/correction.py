"""From the naive fit to the corrected one, or to the reason why there is none."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._util.arrays import Array
from .._util.quiet import quietly
from .._util.streams import named_stream
from ..solving.linearisation import PARAMETER_FLOOR, Linearisation
from ..validity.bias import TOLERABLE
from ..validity.score_guard import ScoreGuard
from ..validity.trace.dependence import Trace
from .bias import BUILT_IN_LOGISTIC, bias_bound
from .continuation import LostRootError, follow_root
from .data import Columns
from .epochs import ENTIRE_LIMITS, NEAR_POLE_LIMITS, CorrectedRoot, DrawLimits, UnsettledError, average_epochs
from .equation import Equation
from .errors import FitError
from .estimated_noise import PERTURBATION, Measured, NoiseUncertainty
from .inference import Estimates, with_estimated_noise, with_known_noise
from .naive import NaiveFit
from .quadrature import root_by_quadrature
from .rules import MANY_ROWS, Draws, no_noise

# The draws of V with which the root is followed: (in all, at least per row). If it is lost with few, many are tried.
FEW_DRAWS, MANY_DRAWS = (2**13, 1), (2**17, 8)
# A path that ends before this share of Ω did not end by the luck of the draws.
CLEARLY_LOST = 0.6
# A standard error under this share of its estimate is rounding error.
LEAST_SPREAD = 1e-3 * PARAMETER_FLOOR
# Draws of V, in all, for the derivative of the equation in an estimated Ω. That is then good to about 0.4%.
SLOPE_DRAWS = 2**17


class Solution(NamedTuple):
    """Corrected estimates, and how exact they are. The last two are in standard errors."""

    estimates: Estimates
    draws: int  # per row; 0 where nothing was simulated
    monte_carlo_error: float
    bias_bound: float


@dataclass(frozen=True)
class Correction:
    """The corrected equation of one data set, with the naive fit from which its root is followed.

    ``columns`` are those of the equation's rows. ``is_regression`` says that it is a built-in score on them.
    """

    equation: Equation
    uncertainty: NoiseUncertainty | None
    naive: NaiveFit
    columns: Columns
    is_regression: bool
    seed: int

    def solve(self) -> Solution:
        """Raises ``FitError`` if there is no estimate to trust."""
        if self.is_regression and self.columns.lack_signal(self.equation.noise):
            raise FitError(_with(self.excess_noise(), "A regression on these columns has no root to trust."))
        # Attenuation understates the bias at the naive fit, but a refusal there is quick.
        limits = ENTIRE_LIMITS if self._bias(self.naive.linearisation, every_row=False) is None else NEAR_POLE_LIMITS
        has_error = ~np.isnan(self.naive.leverage.dof)
        try:
            root, has_defect = self._root(limits)
        except (LostRootError, UnsettledError) as failure:
            if general := self._general_unless_single_index(failure.last.theta):
                return general.solve()
            # Steps are measured in standard errors, so an exact fit loses its root whatever the noise.
            _require_standard_errors(failure.last, has_error)
            has_defect = self._bias(failure.last, every_row=True) is not None
            raise FitError(_with(self.excess_noise(), _explanation(failure, has_defect))) from None
        if general := self._general_unless_single_index(root.linearisation.theta):
            return general.solve()
        _require_standard_errors(root.linearisation, has_error)
        bound = self._bias(root.linearisation, every_row=has_defect) or 0.0
        estimates = self._estimates(root.linearisation)
        # Errors were measured against the standard errors of independent rows, and those of groups can be smaller.
        to_final = float(np.max(root.linearisation.bse / estimates.bse, where=has_error, initial=1))
        if (bias := bound * to_final) > TOLERABLE:
            raise FitError(f"The score's bias matters: it may move an estimate by {bias:.2g} standard errors.")
        return Solution(estimates, root.draws, root.monte_carlo_error * to_final, bias)

    def refit(self, factor: float) -> Estimates:
        """The fit if Ω were ``factor`` times as large."""

        def scaled(measured: Measured) -> Measured:
            return measured._replace(noise=measured.noise.scaled(factor**0.5))

        uncertainty = self.uncertainty and self.uncertainty.mapped(scaled)
        with quietly():
            return replace(self, equation=self.equation.scaled(factor), uncertainty=uncertainty).solve().estimates

    def excess_noise(self) -> str | None:
        """In words, where the noise is more than the data vary."""
        return self.columns.excess_noise(self.equation.noise)

    def _general_unless_single_index(self, theta: Array) -> "Correction | None":
        """A score that was single-index at the naive root may not be so at θ. It is then solved again as any other."""
        if not self.equation.single_index or self.equation.is_single_index_at(theta):
            return None
        return replace(self, equation=replace(self.equation, single_index=False))

    def _estimates(self, at: Linearisation) -> Estimates:
        sampling = self.equation.sampling
        if self.uncertainty is None:
            return with_known_noise(at, self.naive.leverage, sampling)
        rule = Draws(-(-SLOPE_DRAWS // len(self.equation.w)), int(named_stream(self.seed, "slopes").integers(2**63)))
        here, slopes = self.equation.corrected(rule).mean(at.root), []
        for perturbation in self.uncertainty.perturbations:
            change = self.equation.on(perturbation.measured()).corrected(rule).mean(at.root) - here
            slopes.append(at.basis @ (at.inverse @ (change @ self.naive.preconditioner.left)) / -PERTURBATION)
        return with_estimated_noise(at, self.naive.leverage, sampling, self.uncertainty, slopes)

    def _root(self, limits: DrawLimits) -> tuple[CorrectedRoot, bool]:
        """The root, and whether any row has a defect within the noise's reach near it."""
        equation, (preconditioner, naive, _) = self.equation, self.naive
        if not equation.noise.rank:
            return CorrectedRoot(naive), False
        if equation.has_closed_form:
            return CorrectedRoot(follow_root(equation, preconditioner, naive, no_noise(equation.noise.rank))), False
        root = root_by_quadrature(equation, preconditioner, naive) if self._suits_quadrature(limits) else None
        # Nodes may not reach a defect, and the bound on the bias is for the mean over all V.
        if root and self._bias(root, every_row=True) is None:
            return CorrectedRoot(root), False
        try:
            return self._simulated_root(*FEW_DRAWS, limits)
        except LostRootError as lost:
            if lost.share < CLEARLY_LOST:
                raise
        return self._simulated_root(*MANY_DRAWS, limits)

    def _suits_quadrature(self, limits: DrawLimits) -> bool:
        """Any score does on many rows. On few, it must be built in, or be single-index with no singularity in sight."""
        equation = self.equation
        on_nonlinear_terms = equation.model is not None and not self.is_regression
        return len(equation.w) >= MANY_ROWS or on_nonlinear_terms or (equation.single_index and limits is ENTIRE_LIMITS)

    def _simulated_root(self, draws: int, least_per_row: int, limits: DrawLimits) -> tuple[CorrectedRoot, bool]:
        rng, (preconditioner, naive, _) = named_stream(self.seed, draws), self.naive
        m = max(draws // len(self.equation.w), least_per_row)
        start = follow_root(self.equation, preconditioner, naive, Draws(m, int(rng.integers(2**63))))
        # θ is now near its final value, and the costly epochs are still to come.
        has_defect = self._bias(start, every_row=True) is not None
        smooth = not has_defect and limits is ENTIRE_LIMITS
        root = average_epochs(self.equation, preconditioner, start, max(m // 2, 1), limits, rng, smooth=smooth)
        return root, has_defect

    def _bias(self, at: Linearisation, *, every_row: bool) -> float | None:
        """The bound on the bias at this θ, or None if there is no defect. Raises ``FitError`` if it matters."""
        if self.equation.exact:
            return None
        return bias_bound(self.equation, self._trace, self.naive.preconditioner, at, every_row=every_row)

    @cached_property
    def _trace(self) -> Trace:
        equation, theta = self.equation, self.naive.linearisation.root
        return ScoreGuard.of(equation.score, theta, equation.w, equation.y, equation.noise, len(equation.w)).trace


def _with(cause: str | None, message: str) -> str:
    return message if cause is None else f"{cause} {message}"


def _explanation(failure: LostRootError | UnsettledError, has_defect: bool) -> str:
    if has_defect:
        return (
            "The noise is too large for this score: it is not entire in z (the logistic has poles), and "
            "draws of V come so near a singularity that the fit does not settle and its bias cannot be bounded. "
            f"{BUILT_IN_LOGISTIC}"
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


def _require_standard_errors(linearisation: Linearisation, expected: Array) -> None:
    for index in np.flatnonzero(expected & (linearisation.bse <= LEAST_SPREAD * np.abs(linearisation.root))):
        raise FitError(
            f"Parameter {index} has no standard error, for the score vanishes on every row that bears on it. "
            f"Either the model fits them exactly, or the start is a spurious root and needs another theta0."
        )
