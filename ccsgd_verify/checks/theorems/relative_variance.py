"""Claim: E‖G − ∇F‖² ≤ σ² + ρ‖∇F‖², and a batch of n rows has 1/n of that.

The constants come from single draws, by ‖a + b‖² ≤ 2‖a‖² + 2‖b‖²: σ² is twice the variance of G(θ*), and ρ
twice the largest variance of G(θ) − G(θ*) over ‖∇F(θ)‖². Batches are held to them near the optimum. A
failure means that no σ² exists, or that G is biased or its rows dependent. If ρ grows as θ moves away, the
uniformity assumption fails and the bound holds only on a ball: that is reported, and is no fault of the code.
"""

from dataclasses import replace

import numpy as np

from ..._util.arrays import Array, root_mean_square
from ..._util.precision import ROUNDING_ALLOWANCE
from ...method.noise.base import Noise
from ...pilot.pilot import Pilot
from ...pilot.whitened_problem import Arm, Batches, draw_batches, gradients
from ...results import Chart, Series, Verdict
from ...stats.estimates import Estimates
from ...stats.moments import Moments
from ..check import Check, CheckContext, Decided, Experiment, Finding, Sample
from ..conclusions import banded, conclude, floats
from ..noises import one_family
from ..optimum import strongly_convex_optimum
from ..score.shared.local_runs import ADVICE
from .premises import design_on_premises, require_optimum

BATCH_RANGE = (32, 256)  # the least and the most rows in a batch
ROWS_PER_KURTOSIS = 4  # rows in a batch per unit of one draw's kurtosis, so that its mean is near normal
PILOT_ROWS = 8192  # the error in its ∇F adds at most 3% to a batch's variance
DISTANCES = np.array([1, 2, 4, 8, 16, 32])  # multiples of the ball's radius
MOST_GROWTH = 10  # in 1 + ρ over those distances; for a score that is linear in θ there is none
PROJECT = "Project θ onto a ball (the radius option of ccsgd): without that, no rate theorem applies."


def variance_constants(at_optimum: float, of_changes: Array, squared_gradients: Array) -> tuple[float, float]:
    """σ² and ρ, from the variance of G(θ*) and, at some θ, the variances of G(θ) − G(θ*) and ‖∇F(θ)‖²."""
    return 2 * float(at_optimum), 2 * float(np.max(of_changes / squared_gradients))


class BatchVariances(Experiment):
    """A replicate is one batch, evaluated at the optimum and at three points near it."""

    def __init__(self, context: CheckContext[Pilot], noise: Noise) -> None:
        pilot, rng = context.pilot, context.rng
        self.pilot, self.noise = pilot, noise
        centre = pilot.centres[-1]
        self.thetas = np.array([centre.theta, _flattest(pilot), *(centre.near(rng) for _ in range(2))])
        preliminary = draw_batches(pilot, self.noise, rng, 1, PILOT_ROWS)
        corrected = self._gradients("corrected", self.thetas, preliminary)
        rounding = ROUNDING_ALLOWANCE * pilot.precision * root_mean_square(corrected[1])
        if (corrected[0].std(axis=0) <= rounding).all():
            raise Decided(Verdict.SKIPPED, "The gradient has no noise at the optimum, so σ² is 0.")
        self.clean_means = self._gradients("clean", self.thetas, preliminary).mean(axis=1)
        # The change from the optimum, on the same rows, has far less error than the mean itself.
        self.squared_gradients = ((self.clean_means - self.clean_means[0]) ** 2).sum(axis=1)
        self.rho_by_distance = np.array([self._rho_at(distance, preliminary) for distance in DISTANCES])

        kurtosis = max(_kurtosis_over_n(Moments.of(values)) for values in corrected) * PILOT_ROWS
        self.batch = int(np.clip(ROWS_PER_KURTOSIS * np.nan_to_num(kurtosis), *BATCH_RANGE))
        self.first_size = context.effort.variance_bound_batches
        self.largest_size = 8 * self.first_size
        self.values_per_replicate = self.batch * pilot.width

    def _gradients(self, arm: Arm, thetas: Array, rows: Batches) -> Array:
        """At each θ, on the same rows: (θ, row, p)."""
        return np.concatenate([gradients(self.pilot, arm, theta[None], rows) for theta in thetas])

    def _rho_at(self, distance: float, preliminary: Batches) -> float:
        """The ρ that is needed at points ``distance`` times as far from the optimum."""
        thetas = self.thetas[0] + distance * (self.thetas - self.thetas[0])
        try:
            corrected, clean = (self._gradients(arm, thetas, preliminary) for arm in ("corrected", "clean"))
        except (ArithmeticError, ValueError):  # an overflow, or the edge of the parameters' domain
            return np.inf
        squared_gradients = ((clean[1:] - clean[0]).mean(axis=1) ** 2).sum(axis=1)
        of_changes = (corrected[1:] - corrected[0]).var(axis=1).sum(axis=1)
        _, rho = variance_constants(0, of_changes, squared_gradients)
        return rho if np.isfinite(rho) else np.inf

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        rows = draw_batches(self.pilot, self.noise, rng, 1, size * self.batch)
        values = self._gradients("corrected", self.thetas, rows)
        means = np.einsum("krnp->rkp", values.reshape(len(values), size, self.batch, -1)) / self.batch
        return {
            "batches": Moments.of(self.batch * ((means - self.clean_means) ** 2).sum(axis=2)),
            "optimum": Moments.of(values[0]),
            "changes": Moments.of((values[1:] - values[0]).swapaxes(0, 1)),
        }

    def judge(self, sample: Sample, level: float) -> Finding:
        batches = sample["batches"]
        changes = sample["changes"].variance.reshape(len(self.thetas) - 1, -1)
        sigma2, rho = variance_constants(
            sample["optimum"].variance.sum(), changes.sum(axis=1), self.squared_gradients[1:]
        )
        bound = sigma2 + rho * self.squared_gradients
        excess = Estimates(
            name="variance's excess over the bound",
            units="of the bound",
            value=batches.mean / bound - 1,
            error=batches.error / bound,
            kurtosis_over_n=np.maximum(batches.kurtosis_over_n, _kurtosis_over_n(sample["optimum"])),
            tolerance=0.0,
            labels=["at the optimum", *(f"at point {k}" for k in range(1, len(bound)))],
            upper_only=True,
        )
        uniform = bool(1 + self.rho_by_distance.max() <= MOST_GROWTH * (1 + self.rho_by_distance[0]))
        far_away = "ρ does not grow with θ."
        if not uniform:
            far_away = (
                f"But ρ appears to grow without bound as θ moves away, to {self.rho_by_distance.max():.2g}, "
                "so the bound holds on a ball and not for every θ."
            )
        finding = conclude(
            [excess],
            level,
            passed=f"Near the optimum the bound holds with σ² = {sigma2:.3g} and ρ = {rho:.3g}. {far_away}",
            advice=ADVICE,
            evidence={"noise": self.pilot.noise_in_words(self.noise), "uniform in θ": "yes" if uniform else "no"},
            charts=self._charts(batches, bound),
            scope=self.pilot.scope("at the optimum and at three points near it", self.noise),
        )
        if finding.verdict is not Verdict.PASS:
            return finding
        evidence = {**finding.evidence, "σ²": sigma2, "ρ": rho}
        return replace(finding, evidence=evidence, advice="" if uniform else PROJECT)

    def _charts(self, batches: Moments, bound: Array) -> tuple[Chart, Chart]:
        order = np.argsort(self.squared_gradients)
        measured = banded(
            "measured", "measured", self.squared_gradients[order], batches.mean[order], batches.error[order]
        )
        theory = Series("σ² + ρ‖∇F‖²", "theory", floats(self.squared_gradients[order]), floats(bound[order]))
        needed = Series("needed", "measured", floats(DISTANCES), floats(1 + self.rho_by_distance))
        x_label = "distance from the optimum (radii of the ball tested)"
        return (
            Chart("Variance against its bound", "‖∇F‖²", "n E‖G − ∇F‖²", (measured, theory)),
            Chart("ρ against distance", x_label, "1 + ρ", (needed,), log_x=True, log_y=True),
        )


def _kurtosis_over_n(draws: Moments) -> float:
    """Its mean over components, weighted by their variances: the squared relative error of the total variance."""
    return float(draws.kurtosis_over_n @ draws.variance / draws.variance.sum())


def _flattest(pilot: Pilot) -> Array:
    """The point on the ball where ‖∇F‖ is least, which usually decides ρ."""
    centre = pilot.centres[-1]
    _, preconditioner = strongly_convex_optimum(pilot)
    inverse_hessian = preconditioner.basis @ preconditioner.left.T
    direction = np.linalg.svd(inverse_hessian / centre.units[:, None])[0][:, 0]
    return np.asarray(centre.theta + centre.spread * centre.units * direction)


def design(context: CheckContext[Pilot]) -> Experiment:
    require_optimum(context.pilot, if_unstable=Verdict.SKIPPED)
    return design_on_premises(BatchVariances, context, if_infinite_variance=Verdict.FAIL)


RELATIVE_VARIANCE = Check(
    "relative_variance",
    "E‖G − ∇F‖² ≤ σ² + ρ‖∇F‖² near the optimum. Also says whether the same σ² and ρ serve far from it.",
    design,
    one_family,
    optional=True,
)
