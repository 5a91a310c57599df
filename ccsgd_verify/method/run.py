"""The result of a pass of CCSGD: its path, and intervals from that path alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._util.arrays import Array
from .._util.validation import error_rate
from .engines.task import Marks, Task

MOST_CHECKPOINTS = 100
# Relaxation times in half of a run, at which its intervals are twice random scaling's. See ``Run.conf_int``.
FEW_RELAXATIONS = 4


@dataclass(frozen=True, repr=False)
class Run:
    """The result of ``ccsgd``. With replicates, each attribute but ``steps`` has a first axis for them.

    Attributes
    ----------
    steps
        The number of steps that had been taken at each checkpoint. There are 50 to 100 of them, evenly spaced, and then
        the last step. A shorter run has one at every step.
    path
        θ at each checkpoint: (checkpoints, p).
    """

    steps: Array
    path: Array
    _totals: Array  # the sum of the iterates up to each checkpoint

    @property
    def theta(self) -> Array:
        """The last iterate, θ_{T+1}: (p,)."""
        return self.path[..., -1, :]

    @property
    def average(self) -> Array:
        """The mean of θ_2, …, θ_{T+1}: (p,)."""
        return self._totals[..., -1, :] / self.steps[-1]

    def conf_int(self, alpha: float = 0.05) -> Array:
        """Confidence intervals about ``average``: a row for each parameter, with its lower and upper limit.

        They come from random scaling (Lee, Liao, Seo and Shin, 2022), which needs no Hessian: the running sums of θ
        stray from a line in proportion to the error of their mean. That holds once θ forgets its past many times
        within the run, as with ``PowerSchedule(c, offset, power=0.6)``. With short steps or power 1 it does not, and
        plain random scaling covers in 75% of runs or fewer. So the number K of relaxation times in the second half of
        the run is estimated, by von Neumann's ratio, and the intervals are widened by 1 + (4 / K)², a form that was
        chosen by simulation. They are then very wide while θ still drifts.

        Parameters
        ----------
        alpha
            One minus the confidence level, so that the default gives 95% intervals.
        """
        alpha = error_rate(alpha)
        if (last := self.steps[-1]) < MOST_CHECKPOINTS:
            raise ValueError(f"Intervals need a run of at least {MOST_CHECKPOINTS} steps, but this one has {last}.")
        bridge = (self._totals - self.steps[:, None] * self.average[..., None, :]) / last
        # The means between checkpoints, without the last few steps.
        means = np.diff(self._totals[..., len(self.steps) // 2 : -1, :], axis=-2) / self.steps[0]
        with np.errstate(invalid="ignore", divide="ignore"):  # a parameter that never moves has no interval
            relaxations = (np.diff(means, axis=-2) ** 2).sum(axis=-2) / (2 * means.var(axis=-2))
            widening = 1 + (FEW_RELAXATIONS / relaxations) ** 2
        half_width = _critical_value(alpha) * np.sqrt((bridge**2).mean(axis=-2)) * widening
        return np.stack([self.average - half_width, self.average + half_width], axis=-1)

    def __repr__(self) -> str:
        return f"Run(theta={self.theta!r}, average={self.average!r})"

    def then(self, task: Task, marks: Marks) -> Self:
        """The run of some replicates, continued by a task, with only the checkpoints of that task's stride."""
        steps = np.append(task.checkpoints, task.done + len(task.step_sizes))
        old, new = self.steps % task.stride == 0, np.diff(steps, prepend=0) > 0  # the last step may be a checkpoint
        total = self._totals[:, -1:].sum(axis=1, keepdims=True)
        return type(self)(
            np.append(self.steps[old], steps[new]),
            np.hstack([self.path[:, old], marks[:, new, 0]]),
            np.hstack([self._totals[:, old], total + marks[:, new, 1]]),
        )

    def of_one(self, replicate: int) -> Self:
        return type(self)(self.steps, self.path[replicate], self._totals[replicate])


def stride_for(steps: int) -> int:
    """A power of two, so that a stream's checkpoints can be thinned as it grows to those of an array of its length."""
    return 1 << ((steps - 1) // MOST_CHECKPOINTS).bit_length()


def _critical_value(alpha: float) -> float:
    """That of |W(1)| over the root mean square of a Brownian bridge B, which is 6.747 at 5%.

    It follows from Craig's integral for the normal tail, since E exp(−x² ∫B² / 2) = √(x / sinh x).

    >>> round(_critical_value(0.05), 3)
    6.747
    """
    from scipy.integrate import quad  # these take longer to import than a short run does
    from scipy.optimize import brentq

    def transform(x: float) -> float:
        return float(np.sqrt(2 * x * np.exp(-x) / -np.expm1(-2 * x)))

    def excess(critical: float) -> float:
        return float(quad(lambda angle: transform(critical / np.sin(angle)), 0, np.pi / 2)[0] * 2 / np.pi - alpha)

    return float(brentq(excess, 1e-12, 1e4))
