"""Claim: the last iterate and the Polyak average are normal in the limit, with the stated covariances.

Short runs are far from the limit. So every entry of their covariance must be what the exact recursion predicts, and
its normal regions must cover as they should. That the recursion goes on to the stated matrices does not depend on the
score, and is for the project's own tests. The preconditioner is chosen to leave a Hessian that is not I and does not
commute with S, because otherwise the matrix equations would reduce to scalar ones.
"""

from dataclasses import replace

import numpy as np
from scipy.special import chdtri, gammaln

from ..._util.arrays import Array
from ...method.schedules import PowerSchedule
from ...stats.estimates import Estimates
from ...stats.moments import Moments
from ..check import Finding, Sample
from ..conclusions import conclude, departures_chart
from ..setting import Setting
from .premises import ADVICE, Theorem
from .recursion_runs import RecursionRuns

SCHEDULES = (PowerSchedule(0.5, 9, 0.6), PowerSchedule(1, 7))
LARGEST_EIGENVALUE = 2.5  # of that Hessian; the smallest is 1
NOMINAL = np.array([0.5, 0.95])  # a wrong shape moves these two coverages in opposite directions
# Each is the last iterate, or the Polyak average, under one schedule.
ESTIMATORS = {
    f"{'average' if average else 'last'}, α = {schedule.power:g}": (schedule, average)
    for average in (False, True)
    for schedule in SCHEDULES
}


class LimitLawRuns(RecursionRuns):
    def __init__(self, setting: Setting) -> None:
        super().__init__(setting)
        self.rank, varying = self.runs.rank, self.runs.varying
        # Triangular, so that it is not symmetric and its eigenvalues are on its diagonal.
        hessian = np.diag(np.linspace(1, LARGEST_EIGENVALUE, self.rank)) - np.eye(self.rank, k=-1) / 2
        whitener = self.runs.whitener.copy()
        whitener[varying] = hessian @ whitener[varying]
        self.runs = replace(self.runs, whitener=whitener)

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        paths = self.paths(SCHEDULES, size, rng)
        # Kept whole, in a list, because the covariance that whitens them is known only from the merged sample.
        ends = np.concatenate([paths[:, :, -1], paths[:, :, 1:].mean(axis=2)])
        return {"ends": [ends], "gradient": self.gradient_moments(size, rng)}

    def judge(self, sample: Sample, level: float) -> Finding:
        gradient, ends = sample["gradient"], np.hstack(sample["ends"])  # by estimator, run and coordinate
        by_estimator = []
        for (schedule, average), end in zip(ESTIMATORS.values(), ends, strict=True):
            (predicted,) = self.predicted(gradient, schedule, [self.runs.steps], average=average)
            variances, axes = np.linalg.eigh(np.where(np.isfinite(predicted), predicted, 0))
            by_estimator.append(end @ (axes / np.sqrt(variances)) @ axes.T)
        standardised = np.stack(by_estimator, axis=1)  # (run, estimator, coordinate)
        covariance, coverage = self._covariance(standardised, gradient), self._coverage(standardised, gradient)
        entries = np.arange(len(covariance.value) // len(ESTIMATORS)) + 1
        return conclude(
            [covariance, coverage],
            level,
            passed="The last iterate and the Polyak average have the covariance and the coverage that the exact "
            "recursion predicts, for α < 1 and α = 1.",
            advice=ADVICE,
            evidence=self.runs.evidence,
            scope=self.runs.scope("at the optimum"),
            charts=(
                departures_chart(covariance, ESTIMATORS, entries, "entry of the upper triangle"),
                replace(
                    departures_chart(coverage, ESTIMATORS, np.arange(len(NOMINAL)), "the recursion's normal region"),
                    categories=tuple(f"{nominal:.0%} region" for nominal in NOMINAL),
                ),
            ),
        )

    def _covariance(self, standardised: Array, gradient: Moments) -> Estimates:
        rows, columns = np.triu_indices(self.rank)
        estimates = Estimates.of_means(
            Moments.of(standardised[..., rows] * standardised[..., columns] - (rows == columns)),
            name="covariance's departure from the recursion",
            units="of the predicted variance",
            tolerance=self.tolerance,
            labels=[f"in entry {i}, {j} ({e})" for e in ESTIMATORS for i, j in zip(rows, columns, strict=True)],
            exact=False,
        )
        return self.with_prediction_error(estimates, gradient, 1 + np.abs(estimates.value))

    def _coverage(self, standardised: Array, gradient: Moments) -> Estimates:
        edges = chdtri(self.rank, 1 - NOMINAL)  # the squared radii of the normal regions
        # The derivative of each coverage in the logarithm of the region's size: the edge times the density of χ².
        slopes = np.exp(self.rank / 2 * np.log(edges / 2) - edges / 2 - gammaln(self.rank / 2))
        # As many standard errors as a variance is allowed, and at least what that allowance itself would move.
        per_variance = np.maximum(np.sqrt(NOMINAL * (1 - NOMINAL) / 2), slopes)
        estimates = Estimates.of_means(
            Moments.of((np.sum(standardised**2, axis=2, keepdims=True) <= edges) - NOMINAL),
            name="coverage's departure from nominal",
            units="in probability",
            tolerance=np.tile(self.tolerance * per_variance, len(ESTIMATORS)),
            labels=[f"of the {nominal:.0%} region ({e})" for e in ESTIMATORS for nominal in NOMINAL],
            exact=False,
        )
        return self.with_prediction_error(estimates, gradient, np.tile(slopes, len(ESTIMATORS)))


LIMIT_LAWS = Theorem(LimitLawRuns).check(
    "limit_laws", "The last iterate and the Polyak average are normal in the limit, with the stated covariances."
)
