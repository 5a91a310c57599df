"""Runs that are held to the exact recursion, which is how both rates and limit laws are tested.

The prediction is the exact recursion of G(θ*) + A(θ − θ*), with A the Jacobian of G on the same draw. For
a score that is linear in θ that is G itself; for any other, batches grow until the remainder is negligible. Its
moments are measured on separate rows, afresh in each stage, so that a confirmation repeats them too.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._util.arrays import Array
from ...method.schedules import PowerSchedule
from ...results import Verdict
from ...solving.derivatives import jacobian
from ...stats.estimates import Estimates
from ...stats.moments import Moments
from ...theory.recursion import LinearGradient, exact_moments
from ..check import Decided, Experiment
from ..conclusions import REPLICATES_FOR_SQUARES, replicates_for
from ..near_optimum.batch_size import KURTOSIS_PER_ROW
from ..near_optimum.local_runs import LocalRuns
from ..optimum import strongly_convex_optimum
from ..setting import Setting

MOST_PARAMETERS = 12  # the recursion's map grows as p⁴
ROOT_ERROR = 1 / 300  # of the last squared error: even ten times that is under a third of the tightest tolerance


def theorem_runs(setting: Setting, steps: int) -> LocalRuns:
    """These checks make thousands of runs, so they start from a smaller batch than ``convergence`` does."""
    if len(strongly_convex_optimum(setting.pilot)[1].steps) > MOST_PARAMETERS:  # flat directions do not count
        raise Decided(Verdict.SKIPPED, f"The exact recursion is kept to {MOST_PARAMETERS} parameters or fewer.")
    return LocalRuns.of(setting, steps, setting.effort.least_batch // 4).centred(ROOT_ERROR, setting.rng)


class RecursionRuns(Experiment):
    """A replicate is one run under each schedule, all on the same rows, and further rows that measure the gradient.

    Positions and covariances leave out the coordinates in which the gradient does not vary.
    """

    def __init__(self, setting: Setting, start_variance: float = 0.0) -> None:
        """``start_variance`` is that of each coordinate, times the batch size."""
        self.tolerance = setting.effort.recursion_tolerance
        self.runs = runs = theorem_runs(setting, setting.effort.recursion_steps)
        self.start_sd = np.zeros(runs.dim)
        self.start_sd[runs.varying] = (start_variance / runs.batch) ** 0.5
        # The worst of a dozen samples of χ² shows twice its kurtosis. A square has a relative variance of 2, and the
        # prediction's own error adds about 1.5.
        self.first_size = max(2 * REPLICATES_FOR_SQUARES, replicates_for(self.tolerance, 3.5**0.5))
        self.largest_size, self.values_per_replicate = 8 * self.first_size, runs.values_per_run

    def paths(self, schedules: Sequence[PowerSchedule], size: int, rng: np.random.Generator) -> Array:
        """The positions (schedule, run, 1 + steps, rank)."""
        # Random signs, so that an error in the root cancels from the squared error to first order.
        start = self.start_sd * rng.choice([-1, 1], (size, self.runs.dim))
        return self.runs.paths([("corrected", schedule) for schedule in schedules], start, rng)[..., self.runs.varying]

    def gradient_moments(self, size: int, rng: np.random.Generator) -> Moments:
        """The joint moments of (A, G) at the root, on single rows: per run, half as many as G's kurtosis may be."""
        rows = self.runs.batches(rng, 1, size * self.runs.batch * KURTOSIS_PER_ROW // 2)

        def at(position: Array) -> Array:
            return self.runs.by_row("corrected", position[None], rows)[0]

        step = 0.01 / self.runs.batch**0.5  # small beside the runs' spread, large beside rounding
        root = np.zeros(self.runs.dim)
        return Moments.of(np.dstack([jacobian(at, root, step), at(root)]), joint=True)

    def predicted(
        self, measured: Moments, schedule: PowerSchedule, steps: Sequence[int] | Array, *, average: bool = False
    ) -> Array:
        """The recursion's second moments (k, rank, rank) after each of k numbers of ``steps``.

        One step's gradient is as the theory has it: unbiased, and the mean of independent rows.
        """
        mean, start_cov = measured.mean.reshape(self.runs.dim, -1).copy(), np.diag(self.start_sd**2)
        mean[:, -1] = 0  # E G at the root
        gradient = LinearGradient(mean, measured.covariance.reshape(2 * mean.shape) / self.runs.batch)
        found = exact_moments(gradient, np.zeros(self.runs.dim), schedule, steps, start_cov=start_cov, average=average)
        return found.second[:, self.runs.varying, self.runs.varying]

    def with_prediction_error(self, estimates: Estimates, measured: Moments, sensitivity: Array) -> Estimates:
        """Adds the error of the prediction, whose relative errors move the estimates ``sensitivity`` times."""
        shape, varying = (self.runs.dim, -1), self.runs.varying
        of_covariance = measured.kurtosis_over_n.reshape(shape)[varying, -1].max() ** 0.5
        of_hessian = measured.error.reshape(shape)[:, :-1][varying, varying].max()
        # The iterates' covariance is about H⁻¹SH⁻¹, in which a relative error in H counts twice.
        of_prediction = sensitivity * np.hypot(of_covariance, 2 * of_hessian)
        return replace(estimates, error=np.hypot(estimates.error, of_prediction))
