"""The smallest batch at which runs near the optimum behave as a linear recursion with light tails.

The gradient is tried along random steps as long as a run's longest. What the recursion leaves out there falls
as one over the batch size, so each trial says how many times larger the batch must be.

Over half a Newton step, the mean gradient must be nearly linear and its variance nearly constant, no single row may
throw θ past the optimum, and the batch's mean must have light tails. If the largest batch does not meet the first two,
a random Ω is shrunk. The user's own noise never is: the check is inconclusive, and says what smaller noise would do.
"""

import numpy as np

from ...pilot.pilot import SIZING_ROWS, SIZING_THETAS
from ...solving.derivatives import nonlinearity
from ...stats.moments import Moments
from ..effort import Effort
from .whitening import WhitenedProblem

LONGEST_STEP = 0.5  # of Newton's. Later iterates have under a third of the variance that this one leaves
MOST_EXTRA_VARIANCE = 0.08  # the share by which the gradient's variance may change over that step
KURTOSIS_PER_ROW = 8  # of G, for each row of a batch: the iterates' excess kurtosis is then under 1/2
FEW_PARAMETERS = 10  # beyond these, the batch that a regression needs grows in proportion


def largest_batch(whitened: WhitenedProblem, effort: Effort) -> int:
    return effort.most_batch * max(whitened.dim, FEW_PARAMETERS) // FEW_PARAMETERS


def smallest_batch(whitened: WhitenedProblem, least: int, effort: Effort, rng: np.random.Generator) -> int | None:
    """None if the ``largest_batch`` will not do. Tails alone never rule it out, since the tail guard judges those."""
    most, rows = largest_batch(whitened, effort), whitened.batches(rng, SIZING_THETAS, SIZING_ROWS // SIZING_THETAS)
    directions = np.zeros((SIZING_THETAS, whitened.dim))
    directions[:, whitened.varying] = rng.standard_normal((SIZING_THETAS, whitened.rank))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    here = whitened.by_row("corrected", 0 * directions, rows)
    kurtosis = Moments.of(np.concatenate(here)).kurtosis_over_n[whitened.varying].max() * SIZING_ROWS

    def shortfall(batch: int) -> float:
        length = LONGEST_STEP * (whitened.rank / batch) ** 0.5
        ahead, further = (whitened.by_row("corrected", k * length * directions, rows) for k in (1, 2))
        # In one dimension a drift whose nonlinearity over a typical error is q changes the variance by some 8q². Over
        # this step q² is three times as large, so this holds that change to a third of the tolerance.
        bend = 8 * nonlinearity(*np.mean([here, ahead, further], axis=2)) ** 2 / effort.recursion_tolerance
        of_slopes = (ahead - here).var(axis=1).sum(axis=1) / whitened.rank
        of_curvature = np.abs(np.mean((further - 2 * ahead + here) * here, axis=(1, 2)))
        # The median leaves out rare steep rows. A batch as large as the steepest one's slope absorbs that row.
        extra_variance = np.median(of_slopes + of_curvature) / MOST_EXTRA_VARIANCE
        steepest = np.linalg.norm(ahead - here, axis=2).max() / length
        for_tails = min(max(steepest, kurtosis / KURTOSIS_PER_ROW), most)
        return float(np.max([bend, extra_variance, for_tails / batch]))

    batch = least
    while not (times := shortfall(batch)) <= 1:
        if batch >= most:
            return None
        # Far out a score may grow much faster than it does near the optimum, so the batch at most doubles.
        batch = min(int(batch * np.fmin(times, 2)) + least // 4, most)
    return batch
