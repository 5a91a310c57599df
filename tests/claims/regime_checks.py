"""Checks of one engine of ``ccsgd``: each rate of the theorem, and the stall of uncorrected SGD.

The problem is least squares on normal z, whose recursion is exact and in closed form.

Runs take plain steps from a distant start, in three dimensions and at a random Ω. The mean and the mean squared error
must match the recursion at each checkpoint, and the slope over the last decade must be the theorem's.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import ccsgd_verify as cv
from ccsgd_verify.checks.check import Experiment
from ccsgd_verify.checks.conclusions import banded, conclude
from ccsgd_verify.method.noise.psd import FAMILIES
from ccsgd_verify.report.across import MEASURED_RATE, PREDICTED_RATE
from ccsgd_verify.stats.estimates import Estimates
from ccsgd_verify.stats.moments import Moments
from ccsgd_verify.stats.slopes import log_log_slope, slope_weights
from ccsgd_verify.theory.recursion import LinearGradient, exact_moments

from .runs import LARGER_BLOCKS, Runs, error_chart

CHECKPOINTS = np.array([2, 20, 200, 2000])
LAST_DECADE = slice(-2, None)
EIGENVALUES = np.array([1.0, 1.0, 2.5])  # of the Hessian, so μ = 1
DISTANCE = 4.0  # from the start, at zero, to the optimum
NOISE_VARIANCE = 0.5  # the largest eigenvalue of Ω
# At 2μc = 1 the error is (a + b log t) / t, with a from the start and b from the gradient's variance. A smaller
# variance would hide the logarithm.
RESPONSE_SD = 10.0
FIRST_RUNS = 1500  # a squared error has a kurtosis of 7 to 11 here, and the tail guard wants 100 times that
MEAN_TOLERANCE, LEVEL_TOLERANCE = 0.25, 0.2  # in standard deviations of θ, and as a share of the squared error


@dataclass(frozen=True)
class Regime:
    """A schedule, and the function of t to which the theorem says that the mean squared error is proportional.

    ``tolerance`` bounds the slope's departure from that rate. It is under the gap to any other regime's slope.
    """

    schedule: cv.PowerSchedule
    rate: Callable
    words: str
    tolerance: float
    corrected: bool = True


REGIMES = {
    "alpha_0.6": Regime(cv.PowerSchedule(0.4, 40, 0.6), lambda t: t**-0.6, "t^−0.6", tolerance=0.15),
    "above_critical": Regime(cv.PowerSchedule(1, 20), lambda t: 1 / t, "1/t", tolerance=0.12),
    "critical": Regime(cv.PowerSchedule(0.5, 8), lambda t: np.log(t) / t, "log t / t", tolerance=0.08),
    "below_critical": Regime(cv.PowerSchedule(0.2, 4), lambda t: t**-0.4, "t^−0.4", tolerance=0.1),
    "uncorrected": Regime(cv.PowerSchedule(1, 20), lambda t: 1 / t, "1/t", tolerance=0.12, corrected=False),
}


class LeastSquares:
    """Y = θ*'Z + a normal error, for Z ~ N(0, Σ) and a random Ω that does not commute with Σ."""

    def __init__(self, rng):
        dim = len(EIGENVALUES)
        self.omega = NOISE_VARIANCE * cv.random_psd(rng, dim, family=rng.choice(FAMILIES))
        noisiest = np.linalg.eigh(self.omega).eigenvectors[:, -1]
        # The optimum lies along an axis of Σ with eigenvalue μ, so that the start is forgotten at the slowest rate.
        # That axis is near the noisiest direction, so that uncorrected SGD has a large bias.
        axes = rng.standard_normal((dim, dim))
        axes[:, 0] = noisiest + 0.3 * axes[:, 0] / np.linalg.norm(axes[:, 0])
        axes = np.linalg.qr(axes).Q
        self.factor, self.optimum = axes * np.sqrt(EIGENVALUES), DISTANCE * axes[:, 0]
        self.sigma = self.factor @ self.factor.T

    def problem(self):
        def sample(rng, n):
            z = rng.standard_normal((n, len(self.factor))) @ self.factor.T
            return z, z @ self.optimum + RESPONSE_SD * rng.standard_normal(n)

        noise = cv.GaussianNoise(cov=self.omega)
        return cv.Problem(cv.scores.least_squares, dim=noise.dim, sample=sample, noise=noise, optimum=self.optimum)

    def limit(self, corrected):
        return self.optimum if corrected else np.linalg.solve(self.sigma + self.omega, self.sigma @ self.optimum)

    def gradient(self, corrected):
        """G = M (θ, 1), where M is the first rows of XX' − VV' and X = (W, −Y), with moments by Isserlis's theorem."""
        covariance = self.sigma @ self.optimum
        of_y = self.optimum @ covariance + RESPONSE_SD**2
        of_x = np.block([[self.sigma + self.omega, -covariance[:, None]], [-covariance, of_y]])
        of_v = np.pad(self.omega, (0, 1)) * corrected
        cov = sum(np.einsum("ij,ab->iajb", c, c) + np.einsum("ib,aj->iajb", c, c) for c in (of_x, of_v))
        return LinearGradient((of_x - of_v)[:-1], cov[:-1, :, :-1])


class RegimeRuns(Experiment):
    """A replicate is one run from zero. Errors are measured from the limit that theory predicts for it."""

    def __init__(self, engine, context):
        self.regime, self.model = REGIMES[context.variant], LeastSquares(context.rng)
        corrected, start = self.regime.corrected, np.zeros(len(EIGENVALUES))
        self.runs = Runs(self.model.problem(), start, self.regime.schedule, engine, corrected)
        self.limit = self.model.limit(corrected)
        self.path = exact_moments(self.model.gradient(corrected), start, self.regime.schedule, CHECKPOINTS)
        self.recursion = self.path.squared_error(self.limit)
        self.first_size, self.largest_size = FIRST_RUNS, 20 * FIRST_RUNS
        self.values_per_replicate, self.kept_per_replicate = 1, CHECKPOINTS[-1] * len(start) // LARGER_BLOCKS

    def simulate(self, size, rng):
        thetas = self.runs.iterates(size, CHECKPOINTS, rng)
        squared = ((thetas - self.limit) ** 2).sum(axis=2)
        return {
            "mean": Moments.of(thetas - self.path.mean),
            "level": Moments.of(squared / self.recursion - 1),
            "last decade": Moments.of(squared[:, LAST_DECADE], joint=True),
        }

    def judge(self, sample, level):
        # The first two checkpoints have heavy tails, so they can reject but a pass does not wait for them.
        needed = np.where(np.arange(len(CHECKPOINTS)) < 2, np.inf, 1.0)
        dim, at = len(self.limit), [f"at t = {t}" for t in CHECKPOINTS]
        mean = Estimates.of_means(
            sample["mean"],
            name="mean's departure from the recursion",
            units="standard deviations of θ",
            tolerance=MEAN_TOLERANCE * needed.repeat(dim),
            labels=[f"in θ[{j}] {time}" for time in at for j in range(dim)],
            unit=np.sqrt(np.einsum("kii->ki", self.path.covariance)).ravel(),
        )
        squared = Estimates.of_means(
            sample["level"],
            name="squared error's departure from the recursion",
            units="of the predicted error",
            tolerance=LEVEL_TOLERANCE * needed,
            labels=at,
        )
        times = CHECKPOINTS[LAST_DECADE] + self.regime.schedule.offset
        slope, error = log_log_slope(times, sample["last decade"])
        due = float(slope_weights(times) @ np.log(self.regime.rate(times.astype(float))))
        rate = Estimates(
            name=f"slope's departure from that of {self.regime.words}",
            units="in log error per log t",
            value=np.array([slope - due]),
            error=np.array([error]),
            kurtosis_over_n=sample["last decade"].kurtosis_over_n.max(keepdims=True),
            tolerance=self.regime.tolerance,
            exact=False,
        )
        bias = np.linalg.norm(self.limit - self.model.optimum)
        limit = "the optimum" if self.regime.corrected else f"(Σ + Ω)⁻¹Σθ*, which is {bias:.2f} from the optimum"
        measured, errors = self.recursion * np.array([1 + squared.value, squared.error])
        return conclude(
            [squared, mean, rate],
            level,
            passed=f"Runs follow the exact recursion, and fall as {self.regime.words} to {limit}: "
            f"the slope is {slope:.2f}, and that rate's is {due:.2f}.",
            advice="Compare this engine's steps with the others', under one seed.",
            evidence={
                "noise": repr(self.runs.problem.noise),
                "runs": f"{sample['level'].count:,} of {CHECKPOINTS[-1]:,} steps",
                MEASURED_RATE: slope,
                PREDICTED_RATE: due,
            },
            charts=(
                error_chart([banded("ccsgd", "measured", CHECKPOINTS, measured, errors)], CHECKPOINTS, self.recursion),
            ),
        )
