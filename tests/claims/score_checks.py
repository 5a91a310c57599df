"""Checks of the public ``corrected_score``: it meets the identity, and given W its variance falls as 1/m."""

from dataclasses import replace

import numpy as np

import ccsgd_verify as cv
from ccsgd_verify.checks.check import Check, Experiment
from ccsgd_verify.checks.conclusions import banded, bias_chart, bias_tolerance, conclude, floats, replicates_for
from ccsgd_verify.checks.score.unbiasedness import Paths
from ccsgd_verify.report.across import BIAS_Z, DRIFT_Z, SLOPE_ON_M, UNCORRECTED_DRIFT_Z, UNCORRECTED_Z
from ccsgd_verify.results import Chart, Series
from ccsgd_verify.stats.estimates import Estimates
from ccsgd_verify.stats.moments import Moments
from ccsgd_verify.stats.slopes import slope_weights

POINTS = 2
MOST_DRAWS = 256
# Rows in one replicate, by m. Small m is cheap and has less leverage on a slope, so it gets more.
ROWS = {1: MOST_DRAWS, 4: 8, 16: 2, 64: 1, MOST_DRAWS: 1}
DRAWS = np.array(list(ROWS))
CENTRING_ROWS = 2**15
LOG_OFFSET = 0.01  # of the mean square: it cuts off the logarithm's long tail to the left
FIRST_REPLICATES = 450  # the tail guard wants 100 times a kurtosis of 3 to 4


class Point:
    """One θ, drawn about the optimum, and one clean row."""

    def __init__(self, problem, rng):
        self.problem = problem
        self.theta = problem.optimum * rng.uniform(0.5, 2, problem.n_params)
        self.z, self.y = problem.draw(rng, 1)

    def uncorrected(self, w):
        return self.problem.score(self.theta, w, *self._responses(len(w)))

    def corrected(self, w, rng, **options):
        problem = self.problem
        responses = self._responses(len(w))
        return cv.corrected_score(problem.score, self.theta, w, *responses, noise=problem.noise, rng=rng, **options)

    def _responses(self, n):
        return () if self.y is None else (np.repeat(self.y, n),)


class Identity(Experiment):
    """A replicate is one draw of U at each point, and what ``corrected_score`` makes of it."""

    def __init__(self, context):
        self.problem, self.effort = context.pilot.problem, context.effort
        self.points = [Point(self.problem, context.rng) for _ in range(POINTS)]
        self.first_size = replicates_for(self.effort.sd_share)
        self.largest_size = 30 * self.first_size
        self.values_per_replicate, self.kept_per_replicate = 1, context.pilot.width

    def simulate(self, size, rng):
        corrected, naive = [], []
        for point in self.points:
            clean, w = point.uncorrected(point.z), point.z + self.problem.noise.sample(rng, size)
            corrected.append(point.corrected(w, rng) - clean)
            naive.append(point.uncorrected(w) - clean)
        return {"corrected": Moments.of(np.hstack(corrected)), "naive": Moments.of(np.hstack(naive))}

    def judge(self, sample, level):
        corrected, naive = sample["corrected"], sample["naive"]
        # A component that no noise reaches has no spread, and is held to rounding.
        in_sd = {"units": "standard deviations of the score", "unit": np.sqrt(corrected.variance) + 1e-6}
        places = [f"point {k + 1}" for k in range(POINTS)]
        bias = Estimates.of_means(
            corrected,
            name="bias",
            tolerance=bias_tolerance(self.effort, naive.mean / in_sd["unit"]),
            labels=[f"of component {j} at {place}" for place in places for j in range(self.problem.n_params)],
            rounding=1e-6,
            **in_sd,
        )
        control = Estimates.of_means(naive, name="uncorrected bias", tolerance=0.0, **in_sd)
        return conclude(
            [bias],
            level,
            passed="The mean of corrected_score is the clean score.",
            advice="Compare the V that corrected_score draws with the law of the noise.",
            # Always the first component, which the noisiest column drives: one that was picked would not be normal.
            evidence={
                "noise": repr(self.problem.noise),
                BIAS_Z: corrected.mean[0] / corrected.error[0],
                UNCORRECTED_Z: naive.mean[0] / naive.error[0],
            },
            charts=(bias_chart(bias, control, places),),
            control=control,
        )


class PathsWithZScores(Paths):
    """A user's check of unbiasedness, which also records the first component's mean error along the paths."""

    def judge(self, sample, level):
        finding, arms = super().judge(sample, level), {DRIFT_Z: "corrected", UNCORRECTED_DRIFT_Z: "naive"}
        z_scores = {name: sample[arm].mean[0] / sample[arm].error[0] for name, arm in arms.items()}
        return replace(finding, evidence={**finding.evidence, **z_scores})


class OneOverM(Experiment):
    """All rows are one W. A replicate has some rows at each m, and 256 at m = 1.

    The mean of m rows at m = 1 has exactly 1/m of one row's covariance, and a row at m must have that same law. The
    two are compared by the logarithm of their squared error, whose tails are light whatever the score's are. The
    variances themselves give the slope on m, which is tested too where their tails allow.
    """

    def __init__(self, context):
        problem, rng = context.pilot.problem, context.rng
        self.point, self.tolerance = Point(problem, rng), context.effort.scaling_tolerance
        self.w = self.point.z + problem.noise.sample(rng, 1)
        singles = self._gradients(CENTRING_ROWS, 1, rng)
        self.centre, self.variance = singles.mean(axis=0), singles.var(axis=0).sum()
        self.first_size, self.largest_size = FIRST_REPLICATES, 100 * FIRST_REPLICATES
        self.values_per_replicate, self.kept_per_replicate = 1, MOST_DRAWS * context.pilot.width

    def _gradients(self, n, m, rng):
        return self.point.corrected(np.repeat(self.w, n, axis=0), rng, m=m, check_bias=False)

    def _squares(self, errors):
        """Squared norms, in units of one draw's variance."""
        return np.einsum("...p,...p->...", errors, errors) / self.variance

    def simulate(self, size, rng):
        # Each is (row, replicate, p), so that the rows which are averaged below lie far apart in the call.
        errors = {m: (self._gradients(n * size, m, rng) - self.centre).reshape(n, size, -1) for m, n in ROWS.items()}
        squares = {m: self._squares(errors[m]) for m in ROWS}
        gaps = []
        for m in DRAWS[1:]:
            of_singles = self._squares(errors[1].reshape(m, -1, size, len(self.centre)).mean(axis=0))
            in_one_row, in_m_rows = (np.log(m * part + LOG_OFFSET).mean(axis=0) for part in (squares[m], of_singles))
            gaps.append((in_one_row - in_m_rows) / np.log(m))
        times_m = np.column_stack([m * squares[m].mean(axis=0) for m in ROWS])
        return {
            "gaps": Moments.of(np.column_stack(gaps)),
            "times m": Moments.of(times_m),
            "slope": Moments.of(times_m @ slope_weights(DRAWS)),  # to first order, its departure from −1
        }

    def judge(self, sample, level):
        units = "in the slope of log variance on log m"
        labels = [f"at m = {m}" for m in DRAWS[1:]]
        gaps = Estimates.of_means(
            sample["gaps"], name="departure from 1/m", units=units, tolerance=self.tolerance, labels=labels
        )
        # The centre's own error adds about 256 / CENTRING_ROWS to the last variance, and may add ten times that.
        centring = 10 * MOST_DRAWS / CENTRING_ROWS * slope_weights(DRAWS)[-1]
        direct = Estimates.of_means(
            sample["slope"], name="slope's departure from −1", units=units, tolerance=np.inf, rounding=centring
        )
        times_m = sample["times m"]
        variances, errors = self.variance * np.array([times_m.mean, times_m.error]) / DRAWS
        slope = float(slope_weights(DRAWS) @ np.log(variances))
        series = (
            banded("given W", "measured", DRAWS, variances, errors),
            Series("1/m", "theory", floats(DRAWS), floats(variances[0] / DRAWS)),
        )
        return conclude(
            [gaps, direct],
            level,
            passed=f"Given W, the variance of corrected_score has slope {slope:.2f} on m, from 1 to {MOST_DRAWS}.",
            advice="Check that corrected_score makes m independent draws for each row, and gives them equal weight.",
            evidence={"noise": repr(self.point.problem.noise), SLOPE_ON_M: slope},
            charts=(Chart("Variance against m", "m", "variance given W", series, log_x=True, log_y=True),),
        )


SCORE_IDENTITY = Check("score_identity", "The mean of corrected_score over U and V is the clean score.", Identity)
SCORE_VARIANCE = Check("score_variance", "Given W, the variance of corrected_score falls as 1/m.", OneOverM)
