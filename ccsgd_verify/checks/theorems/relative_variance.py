"""Claim: E‖G − ∇F‖² ≤ σ² + ρ‖∇F‖², and a batch of n rows has 1/n of that.

The constants come from single draws, and batches are held to them near the optimum. A failure means that no σ²
exists, or that G is biased or its rows dependent. If ρ grows as θ moves away, the uniformity assumption fails and
the bound holds only on a ball: that is reported, and is no fault of the code.
"""

from dataclasses import replace

import numpy as np

from ..._util.arrays import Array
from ...pilot.batches import Batches, batch_means
from ...pilot.pilot import SIZING_ROWS
from ...results import Chart, Series, Verdict
from ...stats.moments import Moments
from ..check import Experiment, Finding, Sample
from ..conclusions import beside_theory, conclude, floats
from ..near_optimum.whitening import whiten
from ..setting import Setting
from .bounds import excess_over, squared_gradients, variance_constants
from .premises import ADVICE, Theorem

MOST_BATCH = SIZING_ROWS // 32  # so that the error in ∇F adds at most 3% to a batch's variance
ROWS_PER_KURTOSIS = 4  # rows in a batch per unit of one draw's kurtosis, so that its mean is near normal
DISTANCES = np.array([1, 2, 4, 8, 16, 32])  # multiples of the ball's radius
MOST_GROWTH = 10  # in 1 + ρ over those distances; for a score that is linear in θ there is none
POINTS = ("at the optimum", "where F is flattest", "at one random point", "at another")
PROJECT = "Project θ onto a ball (the radius option of ccsgd): without that, no rate theorem applies."


class BatchVariances(Experiment):
    """A replicate is one batch, evaluated at the optimum and at three points near it."""

    def __init__(self, setting: Setting) -> None:
        pilot, noise, rng = setting.pilot, setting.noise, setting.rng
        self.setting, centre = setting, pilot.centre
        # The point on the ball where ‖∇F‖ is least usually decides ρ. It lies along the longest axis of H⁻¹.
        whitened = whiten(pilot, noise, rng)
        longest = np.linalg.svd(whitened.axes @ whitened.whitener / centre.units[:, None]).U[:, 0]
        flattest = centre.theta + centre.spread * centre.units * longest
        self.thetas = np.array([centre.theta, flattest, centre.near(rng), centre.near(rng)])
        rows = Batches.draw(pilot, noise, rng, 1, SIZING_ROWS)
        corrected, clean = rows.at_each("corrected", self.thetas), rows.at_each("clean", self.thetas)
        self.clean_means, self.squared_gradients = clean.mean(axis=1), squared_gradients(clean)
        further = (centre.theta + distance * (self.thetas - centre.theta) for distance in DISTANCES)
        self.rho_by_distance = np.array([_rho(rows, thetas) for thetas in further])

        kurtosis = max(_kurtosis_over_n(Moments.of(values)) for values in corrected) * SIZING_ROWS
        self.batch = int(np.fmin(max(ROWS_PER_KURTOSIS * kurtosis, setting.effort.least_batch), MOST_BATCH))
        self.first_size = setting.effort.variance_bound_batches
        self.largest_size, self.values_per_replicate = 8 * self.first_size, self.batch * pilot.width

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        rows = Batches.draw(self.setting.pilot, self.setting.noise, rng, 1, size * self.batch)
        values = rows.at_each("corrected", self.thetas)
        means = batch_means(values, self.batch).swapaxes(0, 1)
        return {
            "batches": Moments.of(self.batch * ((means - self.clean_means) ** 2).sum(axis=2)),
            "optimum": Moments.of(values[0]),
            "changes": Moments.of((values[1:] - values[0]).swapaxes(0, 1)),
        }

    def judge(self, sample: Sample, level: float) -> Finding:
        # As in variance_constants, but on every row of the sample, so that a confirmation repeats them too.
        batches, of_changes = sample["batches"], sample["changes"].variance.reshape(len(self.thetas) - 1, -1)
        sigma2 = 2 * float(sample["optimum"].variance.sum())
        rho = 2 * float(np.max(of_changes.sum(axis=1) / self.squared_gradients[1:]))
        bound = sigma2 + rho * self.squared_gradients
        excess = excess_over(bound, batches, "variance's excess over the bound", POINTS)
        guard = np.maximum(excess.kurtosis_over_n, _kurtosis_over_n(sample["optimum"]))

        uniform = 1 + self.rho_by_distance.max() <= MOST_GROWTH * (1 + self.rho_by_distance[0])
        far_away = "ρ does not grow with θ."
        if not uniform:
            far_away = (
                f"But ρ appears to grow without bound as θ moves away, to {self.rho_by_distance.max():.2g}, "
                "so the bound holds on a ball and not for every θ."
            )
        finding = conclude(
            [replace(excess, kurtosis_over_n=guard)],
            level,
            passed=f"Near the optimum the bound holds with σ² = {sigma2:.3g} and ρ = {rho:.3g}. {far_away}",
            advice=ADVICE,
            evidence={**self.setting.evidence, "uniform in θ": "yes" if uniform else "no"},
            charts=self._charts(batches, bound),
            scope=self.setting.scope("at the optimum and at three points near it"),
        )
        if finding.verdict is not Verdict.PASS:
            return finding
        evidence = {**finding.evidence, "σ²": sigma2, "ρ": rho}
        return replace(finding, evidence=evidence, advice="" if uniform else PROJECT)

    def _charts(self, batches: Moments, bound: Array) -> tuple[Chart, Chart]:
        near = beside_theory("measured", "measured", np.arange(len(POINTS)), batches, bound, "σ² + ρ‖∇F‖²")
        needed = Series("needed", "measured", floats(DISTANCES), floats(1 + self.rho_by_distance))
        x_label = "distance from the optimum (radii of the ball tested)"
        return (
            Chart("Variance against its bound", "θ", "n E‖G − ∇F‖²", near, categories=POINTS),
            Chart("ρ against distance", x_label, "1 + ρ", (needed,), log_x=True, log_y=True),
        )


def _rho(rows: Batches, thetas: Array) -> float:
    try:
        return variance_constants(rows.at_each("corrected", thetas), rows.at_each("clean", thetas))[1]
    except (ArithmeticError, ValueError):  # an overflow, or the edge of the parameters' domain
        return np.inf


def _kurtosis_over_n(draws: Moments) -> float:
    """Its mean over components, weighted by their variances: the squared relative error of the total variance."""
    return float(draws.kurtosis_over_n @ draws.variance / draws.variance.sum())


RELATIVE_VARIANCE = Theorem(BatchVariances, if_unstable=Verdict.SKIPPED, if_infinite_variance=Verdict.FAIL).check(
    "relative_variance",
    "E‖G − ∇F‖² ≤ σ² + ρ‖∇F‖² near the optimum. Also says whether the same σ² and ρ serve far from it.",
)
