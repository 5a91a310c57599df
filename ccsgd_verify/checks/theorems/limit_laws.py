"""Claim: the last iterate and the Polyak average are normal in the limit, with the stated covariances.

Short runs are far from the limit. So every entry of their covariance must be what the exact recursion predicts, and
its normal regions must cover as they should. That the recursion goes on to the stated matrices does not depend on the
score, and is for the project's own tests. The preconditioner is chosen to leave a Hessian that is not I and does not
commute with S, because otherwise the matrix equations would reduce to scalar ones.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import toeplitz
from scipy.special import chdtri, gammaln

from ..._util.arrays import Array
from ...method.noise.base import Noise
from ...method.schedules import PowerSchedule
from ...pilot.pilot import Pilot
from ...results import Chart, Mark, Verdict
from ...stats.estimates import Estimates
from ...stats.moments import Moments
from ...theory import limit_covariances
from ...theory.recursion import LinearGradient, exact_moments
from ..check import Check, CheckContext, Experiment, Finding, Sample
from ..conclusions import banded, conclude, replicates_for
from ..noises import one_family
from ..score.shared.local_runs import ADVICE, LocalRuns, varying_coordinates
from .premises import design_on_premises, require_optimum

SCHEDULES = (PowerSchedule(0.5, 9, 0.6), PowerSchedule(1, 7))
LARGEST_EIGENVALUE = 2.5  # of that Hessian; the smallest is 1
CORRELATION = 0.5  # between its neighbouring eigenvectors, so that it is not symmetric
NOMINAL = np.array([0.5, 0.95])  # a wrong shape moves these two coverages in opposite directions
FIRST_RUNS = 3600  # a squared normal has a kurtosis of 15, and the worst of a dozen samples shows twice that
COVARIANCE, COVERAGE = "covariance's departure from the recursion", "coverage's departure from nominal"


@dataclass(frozen=True)
class Estimator:
    """The last iterate, or the Polyak average, under one schedule."""

    schedule: PowerSchedule
    average: bool

    @property
    def name(self) -> str:
        return f"{'average' if self.average else 'last'}, α = {self.schedule.power:g}"

    def limit(self, hessian: Array, covariance: Array, steps: int) -> Array:
        """The covariance that the limit law implies after some steps."""
        if self.average:
            return limit_covariances.polyak_average(hessian, covariance, self.schedule) / steps
        time = (steps + self.schedule.offset) ** self.schedule.power
        return np.asarray(limit_covariances.last_iterate(hessian, covariance, self.schedule) / time)


ESTIMATORS = tuple(Estimator(schedule, average) for average in (False, True) for schedule in SCHEDULES)


class LimitLawRuns(Experiment):
    """A replicate is one run from the optimum under each schedule, both on the same rows."""

    def __init__(self, context: CheckContext[Pilot], noise: Noise) -> None:
        self.steps, self.tolerance = context.effort.limit_law_steps, context.effort.recursion_tolerance
        local_runs = LocalRuns.of(context, noise, self.steps, self.tolerance)
        whitened = local_runs.whitened
        self.varying = varying_coordinates(whitened)
        self.hessian = np.eye(whitened.dim)
        self.hessian[self.varying, self.varying] = _hessian(whitened.rank)
        self.local_runs = replace(local_runs, whitened=replace(whitened, whitener=self.hessian @ whitened.whitener))
        # A variance has a relative variance of 2 for each run, and the prediction's own error adds about 1.5.
        self.first_size = max(FIRST_RUNS, replicates_for(self.tolerance, 3.5**0.5))
        self.largest_size = 5 * self.first_size
        self.values_per_replicate = local_runs.values_per_run

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        start = np.zeros((size, len(self.hessian)))
        paths = np.array([*self.local_runs.iterates(SCHEDULES, start, self.steps, rng)])
        # Kept whole, in a list, because the covariance that whitens them is known only from the merged sample.
        ends = np.concatenate([paths[-1], paths.mean(axis=0)])[..., self.varying]
        return {"ends": [ends], "gradient": self.local_runs.gradient_moments(size, rng)}

    def judge(self, sample: Sample, level: float) -> Finding:
        gradient = self.local_runs.linear_gradient(sample["gradient"])
        ends = np.concatenate(sample["ends"], axis=1)  # by estimator, run and coordinate
        standardised = [_whiten(end, self._predicted(gradient, e)) for e, end in zip(ESTIMATORS, ends, strict=True)]
        covariance, coverage = self._covariance(standardised), self._coverage(standardised)
        rank = ends.shape[2]
        by_limit = {}
        for estimator, end in zip(ESTIMATORS, ends, strict=True):
            limit = estimator.limit(_hessian(rank), self._gradient_covariance(gradient), self.steps)
            covered = _covered(_whiten(end, limit))[:, -1]
            by_limit[f"coverage of the limit law's own 95% region ({estimator.name})"] = float(covered.mean())
        return conclude(
            [
                self.local_runs.with_prediction_error(covariance, sample["gradient"], 1 + np.abs(covariance.value)),
                # Scaling a covariance moves a coverage by at most this multiple of the change.
                self.local_runs.with_prediction_error(
                    coverage, sample["gradient"], np.tile(_coverage_slope(rank), len(ESTIMATORS))
                ),
            ],
            level,
            passed="The last iterate and the Polyak average have the covariance and the coverage that the exact "
            "recursion predicts, for α < 1 and α = 1.",
            advice=ADVICE,
            evidence={**self.local_runs.evidence(ends.shape[1], self.steps), **by_limit},
            scope=self.local_runs.scope("at the optimum"),
            charts=(_covariance_chart(covariance, self.tolerance), _coverage_chart(coverage)),
        )

    def _predicted(self, gradient: LinearGradient, estimator: Estimator) -> Array:
        """The recursion's covariance of an estimator at the end of a run."""
        start = np.zeros(len(self.hessian))
        found = exact_moments(gradient, start, estimator.schedule, [self.steps], average=estimator.average)
        return found.second[0, self.varying, self.varying]

    def _gradient_covariance(self, gradient: LinearGradient) -> Array:
        return gradient.covariance_at(np.zeros(len(self.hessian)))[self.varying, self.varying]

    def _covariance(self, standardised: list[Array]) -> Estimates:
        rows, columns = np.triu_indices(standardised[0].shape[1])
        return Estimates.of_means(
            Moments.of(np.hstack([x[:, rows] * x[:, columns] - (rows == columns) for x in standardised])),
            name=COVARIANCE,
            units="of the predicted variance",
            tolerance=self.tolerance,
            labels=[f"in entry {i}, {j} ({e.name})" for e in ESTIMATORS for i, j in zip(rows, columns, strict=True)],
            exact=False,
        )

    def _coverage(self, standardised: list[Array]) -> Estimates:
        # As many standard errors as a variance is allowed, and at least what that allowance itself would move.
        per_variance = np.maximum(np.sqrt(NOMINAL * (1 - NOMINAL) / 2), _coverage_slope(standardised[0].shape[1]))
        return Estimates.of_means(
            Moments.of(np.hstack([_covered(x) - NOMINAL for x in standardised])),
            name=COVERAGE,
            units="in probability",
            tolerance=np.tile(self.tolerance * per_variance, len(ESTIMATORS)),
            labels=[f"of the {nominal:.0%} region ({e.name})" for e in ESTIMATORS for nominal in NOMINAL],
            exact=False,
        )


def _whiten(ends: Array, covariance: Array) -> Array:
    if not np.isfinite(covariance).all():
        return np.full_like(ends, np.nan)
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray(ends @ (vectors / np.sqrt(values)) @ vectors.T)


def _covered(standardised: Array) -> Array:
    """Whether each run lies in each nominal normal region, (runs, regions)."""
    return np.asarray((standardised**2).sum(axis=1, keepdims=True) <= chdtri(standardised.shape[1], 1 - NOMINAL))


def _coverage_slope(rank: int) -> Array:
    """The derivative of each coverage in the logarithm of the region's size."""
    half_edge = chdtri(rank, 1 - NOMINAL) / 2
    return np.asarray(np.exp(rank / 2 * np.log(half_edge) - half_edge - gammaln(rank / 2)))


def _hessian(rank: int) -> Array:
    """The Hessian that the preconditioner leaves."""
    values = np.linspace(1, LARGEST_EIGENVALUE, rank)
    vectors = np.linalg.cholesky(toeplitz(CORRELATION ** np.arange(rank)))
    return np.asarray(vectors * values @ np.linalg.inv(vectors))


def _covariance_chart(covariance: Estimates, tolerance: float) -> Chart:
    values, errors = (part.reshape(len(ESTIMATORS), -1) for part in (covariance.value, covariance.error))
    series = tuple(
        banded(estimator.name, "other", np.arange(len(value)) + 1.0, value, error)
        for estimator, value, error in zip(ESTIMATORS, values, errors, strict=True)
    )
    marks = (Mark("tolerance", "y", -tolerance, tolerance),)
    return Chart(
        "Covariance against the recursion", "entry of the upper triangle", "departure (whitened)", series, marks
    )


def _coverage_chart(coverage: Estimates) -> Chart:
    widest = slice(len(NOMINAL) - 1, None, len(NOMINAL))
    measured = NOMINAL[-1] + coverage.value[widest]
    return Chart(
        f"Coverage of the {NOMINAL[-1]:.0%} region",
        "estimator",
        "share of runs covered",
        (banded("measured", "measured", range(len(ESTIMATORS)), measured, coverage.error[widest]),),
        (Mark("nominal", "y", float(NOMINAL[-1])),),
        categories=tuple(estimator.name for estimator in ESTIMATORS),
    )


def design(context: CheckContext[Pilot]) -> Experiment:
    require_optimum(context.pilot, if_unstable=Verdict.FAIL)
    return design_on_premises(LimitLawRuns, context)


LIMIT_LAWS = Check(
    "limit_laws",
    "The last iterate and the Polyak average are normal in the limit, with the stated covariances.",
    design,
    one_family,
    optional=True,
)
