"""Lets the convergence check make do with a few dozen runs when there are many parameters.

With p parameters a run sees some 100 p rows, so that a few runs already place each parameter far inside its
tolerance, and a squared error over p coordinates hardly varies. Hundreds of runs would serve only the tail guard.

So this is the method of batch means. The runs' results get Student's t intervals, which hold if each result is a sum
of many terms, none of which carries its variance. The tail guard is therefore applied to those terms: to the
gradients of the steps, and not to the runs.
"""

from dataclasses import replace

import numpy as np

from ...._util.arrays import Array
from ...._util.blocks import CACHE_VALUES
from ....stats.estimates import Estimates
from ....stats.moments import Moments
from ...check import Sample
from ...conclusions import replicates_for
from ...effort import Effort

MANY_PARAMETERS = 32  # from here a squared error is nearly normal: χ² has a kurtosis of 3 + 12 / 32
# A batch is cut into parts, each of which is one term, and is evaluated on its own to save memory.
MOST_PARTS, LEAST_TERMS = 16, 4096
LEAST_RUNS = 24  # fewer would widen Student's intervals more than they save
LEAST_STEPS = 576  # over all runs: the tail guard wants 100 times their kurtosis, which is a little over 3
# Heavy tails may call for as many runs as a few parameters would get, if those evaluate no more numbers than this.
MOST_RUNS, MOST_VALUES = 4000, 10**9
INEFFICIENCY = 1.6  # times the sample that would do if the standard errors were known


def runs_needed(effort: Effort, steps: int, batch: int, slope_sd: float) -> int:
    """The runs that usually settle true claims about each parameter's limit, and about the slope."""
    for_limit = replicates_for(effort.sd_share) // (steps * batch)
    for_slope = replicates_for(effort.convergence_tolerance, slope_sd)
    return max(LEAST_RUNS, -(-LEAST_STEPS // steps), int(INEFFICIENCY * max(for_limit, for_slope)))


def most_runs(needed: int, values_per_run: int) -> int:
    return max(16 * needed, min(MOST_RUNS, MOST_VALUES // values_per_run))


def parts_needed(steps_of_all_runs: int, values_per_batch: int) -> int:
    """Enough terms for the tail guard, in parts that fit the processor's cache."""
    return min(max(-(-LEAST_TERMS // steps_of_all_runs), values_per_batch // CACHE_VALUES), MOST_PARTS)


def terms(corrected: Array, clean: Array, step_sizes: Array, to_parameters: Array) -> Sample:
    """Summaries of the terms behind each of the check's estimates, with a group of columns for each step.

    ``corrected`` and ``clean`` are the whitened mean gradients (run, step, part, dim) of each part of each batch.
    """
    # What is left of a step in the last iterate, once the later steps have shrunk it.
    weights = np.array([size * np.prod(1 - step_sizes[t + 1 :]) for t, size in enumerate(step_sizes)])

    def in_last_iterate(gradients: Array) -> Moments:
        runs, _, parts, dim = gradients.shape
        by_part = (weights[:, None, None] * gradients).swapaxes(1, 2)
        return Moments.of((by_part.reshape(-1, dim) @ to_parameters).reshape(runs * parts, -1))

    return {
        "limit terms": in_last_iterate(corrected - clean),
        "root terms": in_last_iterate(clean),
        "slope terms": Moments.of((corrected.mean(axis=2) ** 2).sum(axis=2)),
    }


def as_batch_means(estimates: Estimates, of_terms: Moments, runs: int, steps: int) -> Estimates:
    """The same estimates with Student's intervals, trusted if the runs or their terms pass the tail guard."""
    kurtosis_over_n = np.minimum(estimates.kurtosis_over_n, of_terms.pooled_kurtosis_over_n(steps))
    return replace(estimates, kurtosis_over_n=kurtosis_over_n, degrees_of_freedom=runs - 1)
