"""The non-convex bound, on one engine of ``ccsgd``: Σ η_t E‖∇F(θ_t)‖² ≤ 2(F(θ_1) − F_inf) + L σ² Σ η_t².

The loss is −z² cos θ − b sin θ, for z = ±1. So F = −ρ cos(θ − φ), where ρ exp(iφ) = 1 + ib, and L = ρ. The gradient's
variance is at most that of Re (W + iV)², which is 4ω(1 + ω) at a noise variance of ω. Uncorrected SGD sees
E W² = 1 + ω in place of 1, and stalls where ∇F is large enough to break the bound.
"""

import numpy as np

import ccsgd_verify as cv
from ccsgd_verify.checks.check import Experiment
from ccsgd_verify.checks.conclusions import banded, conclude, floats
from ccsgd_verify.results import Chart, Series
from ccsgd_verify.stats.estimates import Estimates
from ccsgd_verify.stats.moments import Moments

from .runs import LARGER_BLOCKS, Runs

TILT = 1.5  # b
AMPLITUDE, OPTIMUM = float(np.hypot(1, TILT)), float(np.arctan(TILT))
CHECKPOINTS = np.array([5, 50, 500, 5000])
TOLERANCES = np.array([np.inf, np.inf, 0, 0])  # a short sum has heavy tails, so a pass does not wait for it
SCHEDULE = cv.PowerSchedule(0.6, 200, 0.6)  # its first step is far under 1 / L
FIRST_RUNS = 600  # the sums are nearly normal, and the tail guard wants 100 times their kurtosis


def score_with_tally(theta, z):
    """The score of θ[0]. That of θ[1] is −‖∇F(θ[0])‖², so that ``ccsgd`` itself adds up the left side of the bound."""
    angle = theta[..., :1]
    gradient = z * z * np.sin(angle) - TILT * np.cos(angle)
    tally = 0 * z - (AMPLITUDE * np.sin(angle - OPTIMUM)) ** 2
    return np.concatenate((gradient, tally), axis=-1)


class NonConvexRuns(Experiment):
    """A replicate is one run, from a start where F is concave."""

    def __init__(self, engine, context):
        rng = context.rng
        variance, distance = rng.uniform(0.9, 1), rng.uniform(0.6, 0.9) * np.pi * rng.choice([-1, 1])
        noise = cv.GaussianNoise(sd=[variance**0.5])
        problem = cv.Problem(
            score_with_tally, dim=1, n_params=2, sample=lambda rng, n: rng.choice([-1.0, 1.0], (n, 1)), noise=noise
        )
        self.runs = Runs(problem, np.array([OPTIMUM + distance, 0]), SCHEDULE, engine)
        steps = SCHEDULE(np.arange(1, CHECKPOINTS[-1] + 1))
        self.step_sums, squares = (np.cumsum(values)[CHECKPOINTS - 1] for values in (steps, steps**2))
        self.bound = 2 * AMPLITUDE * (1 - np.cos(distance)) + AMPLITUDE * 4 * variance * (1 + variance) * squares
        self.first_size, self.largest_size = FIRST_RUNS, 20 * FIRST_RUNS
        self.values_per_replicate, self.kept_per_replicate = 1, CHECKPOINTS[-1] // LARGER_BLOCKS

    def simulate(self, size, rng):
        return {"excess": Moments.of(self.runs.iterates(size, CHECKPOINTS, rng)[..., 1] / self.bound - 1)}

    def judge(self, sample, level):
        excess = sample["excess"]
        estimates = Estimates(
            name="excess over the bound",
            units="of the bound",
            value=excess.mean,
            error=excess.error,
            kurtosis_over_n=excess.kurtosis_over_n,
            tolerance=TOLERANCES,
            labels=[f"at t = {t}" for t in CHECKPOINTS],
            upper_only=True,
        )
        bound = self.bound / self.step_sums
        series = (
            banded("ccsgd", "measured", CHECKPOINTS, (1 + excess.mean) * bound, excess.error * bound),
            Series("bound", "theory", floats(CHECKPOINTS), floats(bound)),
        )
        return conclude(
            [estimates],
            level,
            passed=f"After {CHECKPOINTS[-1]:,} steps the left side is {1 + excess.mean[-1]:.2f} of the bound.",
            advice="The runs stall away from a stationary point. Compare this engine's steps with the others'.",
            evidence={"noise": repr(self.runs.problem.noise), "runs": f"{excess.count:,} of {CHECKPOINTS[-1]:,} steps"},
            charts=(
                Chart("The non-convex bound", "steps t", "weighted mean of ‖∇F‖²", series, log_x=True, log_y=True),
            ),
        )
