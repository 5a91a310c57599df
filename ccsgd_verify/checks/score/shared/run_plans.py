"""How many runs the convergence check makes, and which intervals their results get.

A few parameters get hundreds of runs, and normal intervals. With p parameters a run sees some 100 p rows, so that
when p is large a few runs already place each parameter far inside its tolerance, and a squared error over p
coordinates hardly varies. Hundreds of runs would then serve only the tail guard.

So many parameters get the method of batch means. The runs' results get Student's t intervals, which hold if each
result is a sum of many terms, none of which carries its variance. The tail guard therefore also accepts those terms,
the gradients of the steps, in the place of the runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...._util.arrays import Array
from ...._util.blocks import CACHE_VALUES
from ....stats.estimates import Estimates
from ....stats.moments import Moments
from ...check import Sample
from ...conclusions import replicates_for
from ...effort import Effort

MANY_PARAMETERS = 32  # from here a squared error is nearly normal: χ² has a kurtosis of 3 + 12 / 32
NAIVE_SHARE = 8  # of many replicates, one in this many also runs uncorrected: the control needs no precision
# A batch is cut into parts, each of which is one term, and is evaluated on its own to save memory.
MOST_PARTS, LEAST_TERMS = 16, 4096
LEAST_RUNS = 24  # fewer would widen Student's intervals more than they save
LEAST_STEPS = 576  # over all runs: the tail guard wants 100 times their kurtosis, which is a little over 3
# Heavy tails may call for as many runs as a few parameters would get, if those evaluate no more numbers than this.
MOST_RUNS, MOST_VALUES = 4000, 10**9
INEFFICIENCY = 1.6  # times the sample that would do if the standard errors were known


@dataclass(frozen=True)
class ManyRuns:
    """Enough runs for normal intervals, and for a tail guard on the runs alone."""

    first_size: int
    largest_size: int
    parts: int = 1

    def naive_runs(self, size: int) -> int:
        return -(-size // NAIVE_SHARE)

    def terms(self, corrected_steps: Sequence[Array], clean_steps: Sequence[Array], to_parameters: Array) -> Sample:
        return {}

    def intervals(self, groups: dict[str, Estimates], sample: Sample) -> list[Estimates]:
        return list(groups.values())


@dataclass(frozen=True)
class FewRuns:
    """A few dozen runs, with Student's intervals. ``tests_root`` says whether the clean runs' ends are judged too."""

    first_size: int
    largest_size: int
    parts: int
    step_sizes: Array
    tests_root: bool

    def naive_runs(self, size: int) -> int:
        return size

    def terms(self, corrected_steps: Sequence[Array], clean_steps: Sequence[Array], to_parameters: Array) -> Sample:
        """Summaries of the terms behind each of the check's estimates, with a group of columns for each step.

        Each step has the whitened mean gradients (run, part, dim) of each part of its batch.
        """
        corrected, clean = np.stack(corrected_steps, axis=1), np.stack(clean_steps, axis=1)
        runs, _, parts, dim = corrected.shape
        # What is left of a step in the last iterate, once the later steps have shrunk it.
        weights = np.array([step * np.prod(1 - self.step_sizes[t + 1 :]) for t, step in enumerate(self.step_sizes)])

        def in_last_iterate(gradients: Array) -> Moments:
            by_part = (weights[:, None, None] * gradients).swapaxes(1, 2)
            return Moments.of((by_part.reshape(-1, dim) @ to_parameters).reshape(runs * parts, -1))

        terms = {
            "limit terms": in_last_iterate(corrected - clean),
            "slope terms": Moments.of((corrected.mean(axis=2) ** 2).sum(axis=2)),
        }
        if self.tests_root:
            terms["root terms"] = in_last_iterate(clean)
        return terms

    def intervals(self, groups: dict[str, Estimates], sample: Sample) -> list[Estimates]:
        # The one slope weighs as much as the many limits, which would otherwise take nearly all of the level.
        weighted = groups | {"slope": replace(groups["slope"], weight=len(groups["limit"].value))}
        return [
            as_batch_means(estimates, sample[f"{key} terms"], sample[key].count, len(self.step_sizes))
            for key, estimates in weighted.items()
        ]


def plan_runs(
    effort: Effort, step_sizes: Array, times: Array, *, rank: int, batch: int, width: int, tests_root: bool
) -> ManyRuns | FewRuns:
    """Runs that usually settle true claims about each parameter's limit, and about the slope over ``times``.

    The error varies in ``rank`` directions, and a step takes ``batch`` rows of ``width`` numbers.
    """
    # A squared error is χ² on `rank` degrees of freedom: its relative variance is 2 / rank, and its kurtosis
    # 3 + 12 / rank. The tail guard wants 100 times that, and the worst of many normal columns shows 4.5.
    slope_sd = 1.2 * (2 / rank) ** 0.5 / np.log(times[-1] / times[0])
    for_slope = replicates_for(effort.convergence_tolerance, slope_sd)
    if rank < MANY_PARAMETERS:
        runs = max(100 * (4 + 12 // rank), 500, for_slope // 2)
        return ManyRuns(runs, 8 * runs)

    steps, values_per_step = len(step_sizes), batch * width
    for_limit = replicates_for(effort.sd_share) // (steps * batch)
    runs = max(LEAST_RUNS, -(-LEAST_STEPS // steps), int(INEFFICIENCY * max(for_limit, for_slope)))
    most_runs = max(16 * runs, min(MOST_RUNS, MOST_VALUES // (steps * values_per_step)))
    # Enough terms for the tail guard, in parts that fit the processor's cache.
    parts = min(max(-(-LEAST_TERMS // (runs * steps)), values_per_step // CACHE_VALUES), MOST_PARTS)
    return FewRuns(runs, most_runs, parts, step_sizes, tests_root)


def as_batch_means(estimates: Estimates, of_terms: Moments, runs: int, steps: int) -> Estimates:
    """The same estimates with Student's intervals, trusted if the runs or their terms pass the tail guard."""
    kurtosis_over_n = np.minimum(estimates.kurtosis_over_n, of_terms.pooled_kurtosis_over_n(steps))
    return replace(estimates, kurtosis_over_n=kurtosis_over_n, degrees_of_freedom=runs - 1)
