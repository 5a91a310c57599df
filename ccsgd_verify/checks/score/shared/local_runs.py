"""Short runs about the optimum, and the recursion that predicts them.

The prediction is the exact recursion of G(θ*) + A(θ − θ*), with A the Jacobian of G on the same draw. For
a score that is linear in θ that is G itself; for any other, batches grow until the remainder is negligible. Its
moments are measured on separate rows, afresh in each stage, so that a confirmation repeats them too.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...._util.arrays import Array
from ....method.noise.base import Noise
from ....method.schedules import PowerSchedule
from ....pilot.pilot import Pilot
from ....pilot.runs import simulate_runs
from ....pilot.whitened_problem import WhitenedProblem
from ....results import Verdict
from ....solving.derivatives import jacobian, nonlinearity
from ....stats.estimates import Estimates
from ....stats.moments import Moments
from ....theory.recursion import LinearGradient
from ...check import CheckContext, Decided
from ...optimum import strongly_convex_optimum, whiten

MOST_PARAMETERS = 12  # the recursion's map grows as p⁴
ITERATE_VARIANCE = 0.08  # over the batch size: about the most that a whitened coordinate has under these schedules
BATCHES = 8 * 2 ** np.arange(8)
AFFORDABLE_BATCH = 32  # a random Ω shrinks until this will do
KURTOSIS_PER_ROW = 8  # of G, for each row of a batch: the iterates' excess kurtosis is then under 1/2
SLOPE_PER_ROW = 4  # of the steepest row: with steps under 1/4, no one row can then throw a run outwards
NONLINEAR_SHARE = 0.3  # of the tolerance: what the linearised recursion may miss
ROOT_ROWS = 300  # times the rows of a run, so that the root's own error adds 0.3% to a squared error
PILOT_ROWS = 32_768
LEAST_MOMENT_ROWS = 24  # for each run
RANDOM_NOISE_SCALES = (1.0, 0.6, 0.3)  # tried in turn
# Runs near an optimum that is wrong, or towards a limit that is biased, also miss the prediction.
ADVICE = (
    "If the convergence check fails too, it names the cause. Otherwise check that sample returns independent "
    "rows, drawn with the rng it is given, with no effect that the rows of one call share."
)


@dataclass(frozen=True)
class LocalRuns:
    """Runs of CCSGD on a whitened problem that is centred on the clean root.

    Each step takes ``batch`` rows. For each run, ``moment_rows`` further rows measure the gradient's moments.
    """

    whitened: WhitenedProblem
    batch: int
    moment_rows: int

    @classmethod
    def of(cls, context: CheckContext[Pilot], noise: Noise, steps: int, tolerance: float) -> Self:
        """With the smallest batch at which the recursion predicts runs of ``steps`` steps well within ``tolerance``."""
        pilot, rng = context.pilot, context.rng
        _, preconditioner = strongly_convex_optimum(pilot)
        if len(preconditioner.steps) > MOST_PARAMETERS:  # flat directions do not count
            raise Decided(Verdict.SKIPPED, f"The exact recursion is kept to {MOST_PARAMETERS} parameters or fewer.")
        for scale in (1.0,) if pilot.problem.noise is not None else RANDOM_NOISE_SCALES:
            whitened = whiten(pilot, noise.scaled(scale), rng)
            kurtosis, steepest = _tails(whitened, rng)
            least_batch = max(kurtosis / KURTOSIS_PER_ROW, steepest / SLOPE_PER_ROW)
            candidates = BATCHES[least_batch <= BATCHES].tolist()
            allowed = NONLINEAR_SHARE * tolerance
            batch = next((n for n in candidates if _linearisation_error(whitened, n, rng) <= allowed), None)
            if batch is not None and batch <= AFFORDABLE_BATCH:
                break
        if batch is None or batch > context.effort.recursion_most_batch:
            raise Decided(
                Verdict.INCONCLUSIVE,
                f"The corrected gradient is too heavy-tailed (kurtosis {kurtosis:.2g} or more), or the score too "
                "curved, for runs of an affordable size to show the theorem.",
                "The theorem may hold, but rare runs carry the error. A smaller noise would settle the check.",
            )
        if pilot.optimum_has_sampling_error:
            root = whitened.clean_root(rng, ROOT_ROWS * batch * steps)
            whitened = replace(whitened, optimum=whitened.optimum + whitened.axes @ root)
        # With as many rows as the kurtosis, S is known a little better than the runs' covariance.
        return cls(whitened, batch, max(int(kurtosis), LEAST_MOMENT_ROWS))

    @property
    def values_per_run(self) -> int:
        return self.batch * self.whitened.pilot.width

    def iterates(
        self, schedules: Sequence[PowerSchedule], start: Array, steps: int, rng: np.random.Generator
    ) -> Iterator[Array]:
        """The positions (schedule, run, p) after each step. The schedules share their rows."""
        shape = (len(schedules), *start.shape)

        def shared_gradients(done: int, positions: Array) -> Array:
            batches = self.whitened.batches(rng, len(start), self.batch)
            return np.concatenate([self.whitened.gradients("corrected", x, batches) for x in positions.reshape(shape)])

        by_schedule = np.transpose([schedule(np.arange(1, steps + 1)) for schedule in schedules])
        step_sizes = by_schedule.repeat(len(start), axis=1)[..., None]
        runs = simulate_runs(np.tile(start, (len(schedules), 1)), step_sizes, shared_gradients)
        return (positions.reshape(shape) for positions in runs)

    def gradient_moments(self, runs: int, rng: np.random.Generator) -> Moments:
        """The joint moments of (A, G) at the root, on single rows."""
        p = self.whitened.dim
        batches = self.whitened.batches(rng, 1, runs * self.moment_rows)
        step = 0.05 * (ITERATE_VARIANCE / self.batch) ** 0.5  # small beside the runs' spread, large beside rounding

        def at(position: Array) -> Array:
            return np.asarray(self.whitened.by_row("corrected", position, batches)[0])

        value = at(np.zeros(p))
        slopes = jacobian(at, np.zeros(p), step, value=value)
        return Moments.of(np.dstack([slopes, value]), joint=True)

    def linear_gradient(self, measured: Moments) -> LinearGradient:
        """One step's gradient as the theory has it: unbiased, and the mean of independent rows."""
        p = self.whitened.dim
        mean = measured.mean.reshape(p, p + 1).copy()
        mean[:, -1] = 0  # E G at the root
        return LinearGradient(mean, measured.covariance.reshape(p, p + 1, p, p + 1)).averaged(self.batch)

    def with_prediction_error(self, estimates: Estimates, measured: Moments, sensitivity: Array | float) -> Estimates:
        """Adds the error of the prediction, whose relative errors move the estimates ``sensitivity`` times."""
        p, kept = self.whitened.dim, varying_coordinates(self.whitened)
        of_covariance = measured.kurtosis_over_n.reshape(p, p + 1)[kept, -1].max() ** 0.5
        of_hessian = measured.error.reshape(p, p + 1)[:, :-1][kept, kept].max()
        # The iterates' covariance is about H⁻¹SH⁻¹, in which a relative error in H counts twice.
        of_prediction = sensitivity * np.hypot(of_covariance, 2 * of_hessian)
        return replace(estimates, error=np.hypot(estimates.error, of_prediction))

    def scope(self, start: str = "near the optimum") -> str:
        """What a pass on these runs covers."""
        thetas = f"along preconditioned runs that start {start}"
        return self.whitened.pilot.scope(thetas, self.whitened.noise)

    def evidence(self, runs: int, steps: int) -> dict[str, str]:
        return {
            "noise": self.whitened.pilot.noise_in_words(self.whitened.noise),
            "runs": f"{runs:,} of {steps} steps, preconditioned by the Hessian, {self.batch} rows each",
        }


def varying_coordinates(whitened: WhitenedProblem) -> slice:
    """The whitened coordinates in which the gradient has any variance. They come last."""
    return slice(whitened.dim - whitened.rank, None)


def _tails(whitened: WhitenedProblem, rng: np.random.Generator) -> tuple[float, float]:
    """The largest kurtosis of G at the optimum, and the largest norm of one row's Jacobian."""
    kept, rows, origin = varying_coordinates(whitened), whitened.batches(rng, 1, PILOT_ROWS), np.zeros(whitened.dim)

    def at(position: Array) -> Array:
        return whitened.by_row("corrected", position, rows)[0, :, kept]

    value = at(origin)
    slopes = jacobian(at, origin, 0.01, directions=np.eye(len(origin))[:, kept], value=value)
    kurtosis = Moments.of(value).kurtosis_over_n.max() * PILOT_ROWS
    return float(kurtosis), float(np.linalg.norm(slopes, axis=(1, 2)).max())


def _linearisation_error(whitened: WhitenedProblem, batch: int, rng: np.random.Generator) -> float:
    """About the share of the iterates' variance that comes from what linearising leaves out.

    The gradient is evaluated along random steps as long as a run's typical error, and its quadratic and cubic terms
    in the step are found from four points on each line.
    """
    trials, kept = 16, varying_coordinates(whitened)
    steps = np.zeros((trials, whitened.dim))
    steps[:, kept] = rng.standard_normal((trials, whitened.rank))
    steps *= (whitened.rank * ITERATE_VARIANCE / batch) ** 0.5 / np.linalg.norm(steps, axis=1, keepdims=True)
    batches = whitened.batches(rng, trials, 256)
    ahead, halfway, here, behind = (
        whitened.by_row("corrected", s * steps, batches)[..., kept] for s in (1, 0.5, 0, -1)
    )
    quadratic = (ahead + behind) / 2 - here
    cubic = 4 / 3 * (ahead - 2 * halfway + here - quadratic / 2)
    quadratic_share = nonlinearity(behind.mean(axis=1), here.mean(axis=1), ahead.mean(axis=1))
    cubic_share = np.linalg.norm(cubic.mean(axis=1)) / np.linalg.norm(steps)
    extra_variance = 2 * np.mean(quadratic * here)
    # In one dimension, a quadratic drift of share q changes the variance by some 8q², and a cubic one of share c by 3c.
    return float(8 * quadratic_share**2 + 3 * cubic_share + abs(extra_variance))
