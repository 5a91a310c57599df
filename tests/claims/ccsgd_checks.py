"""Checks of the public ``ccsgd`` on a random problem: it follows the recursion, and its engines agree.

The recursion is exact for a score that is linear in θ, and is that of the linearised score for any other.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.linalg import eigvalsh
from scipy.optimize import brentq, root

import ccsgd_verify as cv
from ccsgd_verify.checks.check import Check, Experiment, Finding
from ccsgd_verify.checks.conclusions import banded, conclude, replicates_for
from ccsgd_verify.method.update_rule import sgd_step
from ccsgd_verify.report.across import MEASURED_RATE, PREDICTED_RATE
from ccsgd_verify.results import Verdict
from ccsgd_verify.solving.derivatives import jacobian
from ccsgd_verify.stats.estimates import Estimates
from ccsgd_verify.stats.moments import Moments
from ccsgd_verify.stats.slopes import slope_weights
from ccsgd_verify.subjects.builtin.index_models import KINDS
from ccsgd_verify.theory.recursion import LinearGradient, exact_moments

from .runs import LARGER_BLOCKS, Runs, error_chart

STEPS = 1000
TIMES = np.unique(np.geomspace(1, STEPS, 25).round().astype(int))
START = -4  # times the optimum
# Poisson's envelope grows with θ, so no theorem covers it without projection, and a far start overflows.
POISSON_START, POISSON_RADIUS = -1, 1.5  # the radius is in distances from the start to the optimum
STEP_SHARE = 0.3  # of the longest step that shrinks the mean squared error; longer ones give the error heavy tails
LONGEST_STEP = 0.15  # times 1 / μ
FORGETTING = 2.5  # μ η_t (t + offset) at the start. At α = 1 it is μc, which is well inside the regime of 1/t.
# Runs are first compared once the start's share of their squared error is this small, or at the latest checkpoint.
TRANSIENT, LATEST_CHECKPOINT = 0.05, 400
# If the score is not linear, they also wait until so many pairs of trial runs owe under this share to their start.
PAIRS, MEMORY = 64, 0.15
PILOT_ROWS, MOMENT_ROWS = 8192, 48  # the second is for each run
UNCORRECTED_SHARE = 4  # one run in this many is made without the correction too
LEAST_RUNS = 450  # the tail guard wants 100 times the iterates' kurtosis, which is 3 to 4
MEAN_TOLERANCE, STALL_TOLERANCE = 0.4, 1.2  # in standard deviations of the last iterate
SIZE_TOLERANCE = 0.2  # in the logarithm of the error's size
LOG_SIZE_SD = 0.8  # of one run's estimate of that logarithm, in one dimension
MOST_LOG_SIZE = 10.0  # what a run that is nowhere near the optimum is said to have
AGREEMENT = 1e-9  # the same operations in double precision, in another order


class Rows:
    """What theory needs to know of the score, from rows that are drawn without ``ccsgd`` or ``corrected_score``."""

    def __init__(self, problem, n, rng):
        self.problem = problem
        z, y = problem.draw(rng, n)
        self.w, self.y = z + problem.noise.sample(rng, n), () if y is None else (y,)
        self.q = self.w + 1j * problem.noise.conjugate(rng, n)

    def uncorrected_mean(self, theta):
        return self.problem.score(theta, self.w, *self.y).mean(axis=0)

    def forgetting(self, runs, earliest, allowed):
        """The index of the first time, from ``earliest`` on, at which runs hardly depend on their start.

        Pairs of runs take the same rows, one from the start and one from the optimum. Their mean squared distance
        must be under ``allowed``, which has a value for each of ``TIMES``.
        """
        thetas = np.repeat([runs.start, self.problem.optimum], PAIRS, axis=0)
        offsets = np.tile(np.arange(PAIRS) * (len(self.q) // PAIRS), 2)
        for index, (done, time) in enumerate(pairwise([0, *TIMES[:-1]])):
            for t in range(done + 1, time + 1):
                rows = [values[(offsets + t) % len(self.q)] for values in (self.q, *self.y)]
                gradients = self.problem.score(thetas, *rows).real[:, None]
                thetas = sgd_step(thetas, runs.schedule(t), gradients, runs.start, runs.radius)
            if index >= earliest and ((thetas[:PAIRS] - thetas[PAIRS:]) ** 2).sum() / PAIRS < allowed[index]:
                break
        return index

    def at_optimum(self):
        """(A, G) for each row, (n, p, p + 1), where A is the Jacobian of the corrected gradient G."""

        def corrected(theta):
            return self.problem.score(theta, self.q, *self.y).real

        value = corrected(self.problem.optimum)
        return np.dstack([jacobian(corrected, self.problem.optimum, 1e-6, value=value), value])


def linear_gradient(moments, p):
    """In θ − θ*, as the theory has it: the mean gradient at the optimum is exactly zero."""
    mean = moments.mean.reshape(p, p + 1) * (np.arange(p + 1) < p)
    return LinearGradient(mean, moments.covariance.reshape(p, p + 1, p, p + 1))


def plain_runs(problem, gradient, rng):
    """A distant start, a random α, and a first step that is safely stable."""
    hessian = (gradient.hessian + gradient.hessian.T) / 2
    mean_square = hessian @ hessian + np.einsum("iaib->ab", gradient.cov)[:-1, :-1]  # E A'A
    mu = eigvalsh(hessian)[0]
    first_step = min(STEP_SHARE * 2 / eigvalsh(mean_square, hessian)[-1], LONGEST_STEP / mu)
    offset, power = FORGETTING / (mu * first_step), min(rng.uniform(0.55, 1.1), 1.0)
    schedule = cv.PowerSchedule(first_step * offset**power, offset, power)
    if problem.name != "poisson":
        return Runs(problem, START * problem.optimum, schedule)
    start = POISSON_START * problem.optimum
    return Runs(problem, start, schedule, radius=POISSON_RADIUS * np.linalg.norm(start - problem.optimum))


def pilot_runs(problem, rng):
    """The pilot's rows, the gradient's law as they show it, and the runs that suit it."""
    rows = Rows(problem, PILOT_ROWS, rng)
    gradient = linear_gradient(Moments.of(rows.at_optimum(), joint=True), problem.n_params)
    return rows, gradient, plain_runs(problem, gradient, rng)


def closeness(squared_errors, scale):
    """A bounded function of the squared error, whose mean tells its size however heavy its tails are."""
    return np.exp(-squared_errors / (2 * scale))


def normal_closeness(mean, covariance, scale):
    """The mean closeness of an error that is N(mean, covariance)."""
    widened = np.eye(len(mean)) + covariance / scale
    return closeness(mean @ np.linalg.solve(widened, mean), scale) / np.linalg.det(widened) ** 0.5


def log_size(mean_closeness, mean, covariance, scale):
    """The logarithm of the factor by which a normal error must be multiplied to have this mean closeness."""

    def excess(log_factor):
        return normal_closeness(np.exp(log_factor) * mean, np.exp(2 * log_factor) * covariance, scale) - mean_closeness

    return brentq(excess, -MOST_LOG_SIZE, MOST_LOG_SIZE) if excess(MOST_LOG_SIZE) < 0 else MOST_LOG_SIZE


class PlainRuns(Experiment):
    """A replicate is one run, and further rows that measure the gradient's moments for the recursion.

    The recursion is exact for a score that is linear in θ. For any other it is that of the score linearised at the
    optimum. So runs are compared with it as soon as they have forgotten their start, and again at the end. By then
    they are nearly normal, and the size of their error is read from its mean ``closeness``. A mean squared error
    would need ten times as many runs to get past the tail guard.
    """

    def __init__(self, context):
        self.problem = problem = context.pilot.problem
        self.effort = context.effort
        rows, gradient, self.runs = pilot_runs(problem, context.rng)

        path = self._recursion(gradient)
        forgotten = (path.mean**2).sum(axis=1) < TRANSIENT * path.squared_error(0.0)
        early = int(np.argmax(forgotten | (TIMES >= LATEST_CHECKPOINT)))
        if not KINDS[problem.name].linear:
            # Far from the optimum the loss may be flatter than its linearisation, and hold some runs back for longer.
            early = rows.forgetting(self.runs, early, MEMORY * path.squared_error(0.0))
        self.compared = [early, -1]
        self.checkpoints, self.scales = TIMES[self.compared], path.squared_error(0.0)[self.compared]

        # Each sample refines this root by one step of Newton's method.
        self.stall = root(rows.uncorrected_mean, problem.optimum, tol=1e-3).x
        self.stall_inverse = np.linalg.inv(jacobian(rows.uncorrected_mean, self.stall, 1e-6))

        covariance = path.covariance[-1]
        relative_sd = np.linalg.norm(covariance) / np.trace(covariance)  # it is 1 in one dimension
        self.first_size = max(LEAST_RUNS, replicates_for(SIZE_TOLERANCE, LOG_SIZE_SD * relative_sd))
        self.largest_size = 10 * self.first_size
        self.values_per_replicate, self.kept_per_replicate = 1, STEPS * problem.dim // LARGER_BLOCKS

    def _recursion(self, gradient):
        return exact_moments(gradient, self.runs.start - self.problem.optimum, self.runs.schedule, TIMES)

    def simulate(self, size, rng):
        optimum = self.problem.optimum
        errors = self.runs.iterates(size, self.checkpoints, rng) - optimum
        squared = (errors**2).sum(axis=2)
        uncorrected = self.runs.uncorrected().iterates(-(-size // UNCORRECTED_SHARE), [STEPS], rng)[:, 0] - optimum
        rows = Rows(self.problem, MOMENT_ROWS * size, rng)
        linear = rows.at_optimum()
        stalls = self.stall - optimum - self.problem.score(self.stall, rows.w, *rows.y) @ self.stall_inverse.T
        return {
            "end": Moments.of(errors[:, -1]),
            "squared": Moments.of(squared),
            "closeness": Moments.of(closeness(squared, self.scales)),
            "uncorrected end": Moments.of(uncorrected),
            "uncorrected squared": Moments.of((uncorrected**2).sum(axis=1)),
            "stall": Moments.of(stalls),
            "gradient": Moments.of(linear, joint=True),
            "gradient squared": Moments.of((linear[..., -1] ** 2).sum(axis=1)),
        }

    def judge(self, sample, level):
        path = self._recursion(linear_gradient(sample["gradient"], self.problem.n_params))
        recursion, schedule = path.squared_error(0.0), self.runs.schedule
        squared, uncorrected = sample["squared"], sample["uncorrected squared"]
        slope, due = np.log([squared.mean, recursion[self.compared]]) @ slope_weights(
            self.checkpoints + schedule.offset
        )
        mean, stall, control = self._means(sample, path)
        measured = (
            banded("ccsgd", "measured", self.checkpoints, squared.mean, squared.error),
            banded("uncorrected SGD", "control", [STEPS], uncorrected.mean, uncorrected.error),
        )
        return conclude(
            [mean, self._sizes(sample, path), stall],
            level,
            passed=f"The error falls with slope {slope:.2f} (recursion {due:.2f}) to the optimum, and uncorrected SGD "
            "stalls where it is predicted to.",
            advice="If engines_agree and score_identity pass, look at the update rule and the step sizes.",
            evidence={
                "noise": repr(self.problem.noise),
                "runs": f"{squared.count:,} of {STEPS:,} steps",
                "step size": f"{schedule.c:.3g} / (t + {schedule.offset:.0f})^{schedule.power:.2f}",
                "recursion": "exact" if KINDS[self.problem.name].linear else "of the linearised score",
                MEASURED_RATE: slope,
                PREDICTED_RATE: due,
            },
            charts=(error_chart(measured, TIMES, recursion),),
            control=control,
        )

    def _sizes(self, sample, path):
        """The error's size over the recursion's, at both checkpoints."""
        measured, variance = sample["closeness"], sample["gradient squared"]
        laws = list(zip(path.mean[self.compared], path.covariance[self.compared], self.scales, strict=True))
        value, one_error_up = (
            np.array([log_size(mean, *law) for mean, law in zip(means, laws, strict=True)])
            for means in (measured.mean, measured.mean + measured.error)
        )
        # The predicted size goes as the root of the gradient's variance, and so has half its relative error.
        return Estimates(
            name="error's size over the recursion's",
            units="on a log scale",
            value=value,
            error=np.hypot(value - one_error_up, variance.error / variance.mean / 2),
            kurtosis_over_n=measured.kurtosis_over_n,
            tolerance=SIZE_TOLERANCE,
            labels=[f"at t = {t}" for t in self.checkpoints],
            exact=False,
        )

    def _means(self, sample, path):
        """Corrected runs against the recursion, and uncorrected ones against their own limit and the optimum."""
        end, uncorrected, limit = sample["end"], sample["uncorrected end"], sample["stall"]
        sd = np.sqrt(end.variance)
        same = {"units": "standard deviations of the last iterate", "unit": sd}
        same["labels"] = [f"in θ[{j}]" for j in range(len(sd))]
        # A score that is not linear has a bias of order η, even on clean rows.
        mean = Estimates.of_means(
            replace(end, mean=end.mean - path.mean[-1]),
            name="mean's departure from the recursion",
            tolerance=MEAN_TOLERANCE,
            exact=KINDS[self.problem.name].linear,
            **same,
        )
        # Fewer runs than the tail guard wants will do here: an end is a sum of many steps, and the tolerance is wide.
        control = Estimates.of_means(uncorrected, name="uncorrected bias", tolerance=0.0, **same)
        control = replace(control, kurtosis_over_n=np.zeros(len(sd)))
        stall = replace(
            control,
            name="uncorrected mean's departure from its predicted limit",
            value=control.value - limit.mean / sd,
            error=np.hypot(control.error, limit.error / sd),
            tolerance=np.maximum(self.effort.bias_share * np.linalg.norm(limit.mean) / sd, STALL_TOLERANCE),
            exact=False,
        )
        return mean, stall, control


def compare_engines(context):
    """One whole run on the engine that the variant names, against the same run on NumPy's."""
    *_, runs = pilot_runs(context.pilot.problem, context.rng)
    rows, seed = runs.rows(1, STEPS, context.rng), context.rng.integers(2**63)
    expected, found = (replace(runs, engine=engine).ends(*rows, seed) for engine in ("numpy", context.variant))
    gap = float(np.abs(found - expected).max())
    message = f"After {STEPS:,} steps the {context.variant} and numpy engines differ by {gap:.1e}."
    verdict = Verdict.PASS if gap <= AGREEMENT else Verdict.FAIL
    return Finding(verdict, message, estimate=gap, tolerance=AGREEMENT, detectable=AGREEMENT, units="in θ")


CCSGD_RATE = Check(
    "ccsgd_rate", "From a distant start, plain steps of ccsgd follow the recursion to the clean optimum.", PlainRuns
)
ENGINES_AGREE = Check("engines_agree", "Given one seed, every engine takes the same steps.", compare_engines)
