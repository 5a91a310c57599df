"""From the naive fit to the corrected one, or to the reason why there is none."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._util.arrays import Array
from .._util.precision import ROUNDING
from .._util.quiet import quietly
from .._util.streams import named_stream
from ..method.adapter import ScoreError
from ..solving.continuation import LostRootError
from ..solving.derivatives import jacobian
from ..solving.linearisation import Linearisation
from ..subjects.rows import Rows
from ..validity.bias import TOLERABLE
from ..validity.budget import FEW_ROWS
from ..validity.examination import examine
from ..validity.samples import sample_of
from ..validity.score_at import ScoreAt
from ..validity.score_guard import ScoreGuard
from ..validity.steepest_growth import steepest_envelope
from ..validity.trace.dependence import Trace
from .equation.built_in import BuiltIn
from .equation.general import GeneralEquation
from .errors import MATTERS, TO_LOG_SCALE, FitError
from .inference.estimates import Inference, with_estimated_noise, with_known_noise
from .inputs import DataSet
from .roots.choice import is_exact, root_without_draws
from .roots.epochs import UnsettledError, average_epochs, first_root
from .roots.naive import NaiveFit
from .roots.path import CorrectedRoot, follow_from_naive, scaled

# The change over which the equation is differenced in an estimated noise, as a share of Ω or of the error's sd: far
# above rounding, and still linear.
PERTURBATION = 1e-4
# Standard errors by which the absorbed noise may move an estimate that is not of least squares. In Poisson and logistic
# panels with 2 to 30 rows to a dummy, up to a quarter of that move was left after allowing for it.
MOST_ABSORBED = 2 * MATTERS


class Solution(NamedTuple):
    """Corrected estimates, and how exact they are."""

    estimates: Inference
    root: CorrectedRoot
    monte_carlo_error: float  # in standard errors, as the next is
    bias_bound: float
    absorbed: float = 0.0  # the mean share of the error's variance that was left to the error-free columns

    def move_on(self, rows: Rows) -> float:
        """The standard errors by which other ``rows`` would move an estimate, to first order."""
        return self.estimates.length_of(self.root.step_on(rows) - self.root.step_on(self.root.equation.rows))


@dataclass(frozen=True)
class Correction:
    """A data set, with the naive fit from which the root of its corrected equation is followed."""

    data: DataSet
    naive: NaiveFit
    seed: int

    def solve(self) -> Solution:
        """Raises ``FitError`` if there is no estimate to trust.

        Error-free columns absorb a share h of each row's error, and only the rest biases the fit. Correcting for
        (1 − h) Ω is exact for least squares. For other scores it removes most of the difference, which must then be
        small. For least squares the difference is at most Σh / √(2n) standard errors, and usually a third of it, so
        with under √n / 2 such columns it is not looked for.
        """
        rows, absorbed = self.naive.equation.rows, self.naive.absorbed.clip(0, 1)
        if not rows.noise.rank or absorbed.sum() <= MATTERS * np.sqrt(len(rows)):
            return self._solve()
        kept = np.sqrt(1 - absorbed)[:, None]
        reduced = replace(rows, noise=rows.noise.scaled(kept if rows.noise.diagonal else kept[..., None]))
        with suppress(FitError):  # the whole noise may be more than those columns leave of the variance
            if (whole := self._solve()).move_on(reduced) <= TOLERABLE:
                return whole
        cause = f"Many parameters, as with a dummy for each small group, absorb {absorbed.mean():.0%} of the noise."
        try:
            solution = self._of(replace(self.naive.equation, rows=reduced))._solve()
        except FitError as error:
            raise FitError(f"{error} {cause}") from None
        if not self.naive.is_least_squares and (move := solution.move_on(rows)) > MOST_ABSORBED:
            raise FitError(
                f"{cause} That moves an estimate by {move:.2g} standard errors, and is allowed for exactly only in "
                f"least squares on terms that are linear in the noisy variables. Use that, merge levels, or drop the "
                f"dummies and give groups=."
            )
        return solution._replace(absorbed=absorbed.mean())

    def _solve(self) -> Solution:
        if isinstance(self.naive.model, BuiltIn) and self.data.columns.lack_signal(self.naive.equation.rows.noise):
            raise self._refusal("A regression on these columns has no root to trust.")
        has_error = ~np.isnan(self.naive.leverage.dof)
        try:
            root, bound = self._root()
        except (LostRootError, UnsettledError) as failure:
            # Steps are measured in standard errors, so an exact fit loses its root whatever the noise.
            _require_standard_errors(failure.last, has_error)
            has_defect = self._bias(failure.last, every_row=True) is not None
            raise self._refusal(_explanation(failure, has_defect)) from None
        _require_standard_errors(root.linearisation, has_error)
        self._require_a_variance(root.linearisation.root)
        estimates = self._estimates(root)
        # Errors were measured against the standard errors of independent rows, and those of groups can be smaller.
        to_final = float(np.max(root.linearisation.bse / estimates.bse, where=has_error, initial=1))
        if (bias := bound * to_final) > TOLERABLE:
            raise FitError(f"The score's bias matters: it may move an estimate by {bias:.2g} standard errors.")
        return Solution(estimates, root, root.monte_carlo_error * to_final, bias)

    def refit(self, factor: float) -> Inference:
        """The fit if Ω were ``factor`` times as large."""
        with quietly():
            return self._of(scaled(self.naive.equation, factor)).solve().estimates

    def excess_noise(self) -> str | None:
        """In words, where the noise is more than the data vary."""
        return self.data.noisy_columns.excess_noise(self.naive.equation.rows.noise)

    def _of(self, equation: GeneralEquation) -> "Correction":
        """The same for an ``equation`` that differs only in its noise."""
        return replace(self, naive=replace(self.naive, equation=equation))

    def _root(self) -> tuple[CorrectedRoot, float]:
        """The root, and the bound on its bias."""
        if self.data.rule:
            equation = replace(self.naive.equation, rule=self.data.rule)
            at = follow_from_naive(equation, self.naive.linearisation)
            return CorrectedRoot(equation, at), self._bias(at, every_row=True) or 0.0
        # Attenuation understates the bias at the naive fit, but a refusal there is quick.
        smooth = self._bias(self.naive.linearisation, every_row=False) is None
        root = root_without_draws(self.naive) if smooth else None
        rng = named_stream(self.seed, "epochs")
        start = root.linearisation if root else first_root(self.naive, rng)
        smooth = self._bias(start, every_row=True) is None and smooth
        if root and smooth:
            return root, 0.0
        if smooth and self._has_infinite_variance(start.root):  # which draws would take minutes to show
            raise UnsettledError(start)
        # Nodes may not reach a defect, and the bound on the bias is for the mean over all V.
        root = average_epochs(self.naive, start, rng, smooth=smooth)
        return root, self._bias(root.linearisation, every_row=not smooth) or 0.0

    def _require_a_variance(self, theta: Array) -> None:
        """Taking the mean over V tames its tails, but those of a Laplace or a custom U are in the data themselves."""
        noise = self.naive.equation.rows.noise
        if noise.rank and not noise.has_plain_v and self._has_infinite_variance(theta):
            raise FitError(
                "At this noise the corrected score has infinite variance, so there are no standard errors. If it grows "
                "as exp(a|z|), as Poisson's does with a slope of a, the error's tails must fall faster than "
                "exp(−2a|u|), so a Laplace scale must be under 1 / (2a)."
            )

    def _has_infinite_variance(self, theta: Array) -> bool:
        score, rows = self.naive.equation.score, self.naive.equation.rows
        score_at = ScoreAt.of(score.tolerant, theta, replace(rows, position=np.arange(len(rows)))[:FEW_ROWS])
        return steepest_envelope(score_at, rows.noise, named_stream("variance")).diverges(2)

    def _estimates(self, root: CorrectedRoot) -> Inference:
        at, uncertainty = root.linearisation, self.data.uncertainty
        if uncertainty is None:
            return with_known_noise(at, self.naive.leverage)

        def step(change: Array) -> Array:
            return root.step_on(uncertainty.perturbed(root.equation.rows, change))

        slopes = jacobian(step, np.zeros(len(uncertainty.influence.T)), PERTURBATION)
        return with_estimated_noise(at, self.naive.leverage, uncertainty, slopes)

    def _bias(self, at: Linearisation, *, every_row: bool) -> float | None:
        """How far the bias at this θ may move an estimate, or None if no defect is within reach.

        To first order that is the score's bias times the inverse Jacobian. Raises ``FitError`` if it matters.
        """
        if is_exact(self.naive):
            return None
        score, n = self.naive.equation.score, len(self.data.rows)
        rows = replace(self.naive.equation.rows, position=np.arange(n))
        to_estimates = at.preconditioner.left @ at.inverse.T @ at.basis.T
        try:
            return examine(
                score,
                at.theta,
                rows if every_row else sample_of(rows),
                self._trace,
                n,
                "near the estimates",
                lambda score_at: score_at.score.mapped(lambda values: values @ to_estimates, score.n_params),
                sharp=every_row,
            )
        except ScoreError as error:
            raise FitError(str(error)) from None

    @cached_property
    def _trace(self) -> Trace:
        score, rows = self.naive.equation.score, self.naive.equation.rows
        return ScoreGuard.of(score, self.naive.linearisation.root, rows.z, rows.y, rows.noise, len(rows)).trace

    def _refusal(self, message: str) -> FitError:
        return FitError(f"{self.excess_noise() or ''} {message} {TO_LOG_SCALE if self.data.rule else ''}".strip())


def _explanation(failure: LostRootError | UnsettledError, has_defect: bool) -> str:
    if has_defect:
        return (
            "The noise is too large for this score: it is not entire in z (the logistic has poles), and "
            "draws of V come so near a singularity that the fit does not settle and its bias cannot be bounded. "
            "For logistic regression, fit cv.scores.logistic or cv.scores.exponential_loss: both are exact. Under "
            "Laplace noise the first is so only while 2 Σ b|θ| < π."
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
    for index in np.flatnonzero(expected & (linearisation.bse <= ROUNDING * np.abs(linearisation.root))):
        raise FitError(
            f"Parameter {index} has no standard error, for the score vanishes on every row that bears on it. "
            f"Either the model fits them exactly, or the start is a spurious root and needs another theta0."
        )
