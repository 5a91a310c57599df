"""Whether the clean score has a finite variance over the data, as every theorem assumes.

If P(|g| > x) falls as x^−α, the variance is finite only for α > 2. Hill's estimator reads α from the largest
values of a sample: it is one over their mean logarithmic excess. It is applied to the score and to its change with
θ, which has the heavier tail in a regression.

A score that grows exponentially misleads that estimator both ways, so there the tails of z decide. On Gaussian z
the variance is finite, however heavy it looks. On tails heavier than exponential it is infinite, however light it
looks, and that is for ``far_tails`` to find.

A polynomial of high degree misleads it too, and has its tails from those of its columns. 1/α adds up over a product
(Hölder's inequality), as a degree does. So a trace in which each column has that for its degree bounds the score's.
Powers of a light-tailed column change no tail index, so they are divided out before the response's tail is read.

A wide lognormal column cannot be told from a power tail, although its moments are finite. Nor can t(14), or a lighter
power tail, be told for sure from an exponential one. A data set has every moment, and needs no such test.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._util.arrays import Array, ratio, with_responses
from .._util.blocks import block_length
from .._util.text import vector
from ..stats.estimates import critical_value
from ..subjects.rows import Rows, joined
from ..validity.bias import DOUBT
from ..validity.budget import FEW_ROWS
from ..validity.trace.numpy import trace_score
from .pilot import Pilot

FINITE_VARIANCE = 2  # the tail index that must be exceeded
# Rows, and how many of the largest values are read. The second look is taken only if the first does not clear.
# It reads two depths, since a rare group on a larger scale looks like a heavy tail at the depth of its edge.
LOOKS = ((50_000, (200,)), (2_000_000, (1000, 100)))
SMALL_STEP = 0.1  # of the usual spread of θ, so that the change is nearly a derivative

# Shares of the sample beyond two thresholds, whose mean excesses give the shape of a column's tail.
SHALLOW, DEEP = 2e-2, 1e-3
# That shape is 0 for an exponential tail and −0.094 for a Gaussian one, give or take 0.011 on a million rows.
GAUSSIAN_SHAPE, SHAPE_ROWS, MOST_SHAPE_VALUES = -0.06, 4_000_000, 20_000_000
# A power tail's shape is 1/α. At these depths Student's t(14) shows 0.061 less, and heavier tails are nearer. A smaller
# sample than a million rows widens that margin with its error. A light tail counts as 0.001.
SHAPE_MARGIN, LEAST_SHAPE = 0.061, 1e-3
LIGHT_SHAPE = 0.03  # an exponential tail's, plus about three standard errors
FAR_DEPTHS = np.array([20.0, 25.0])  # minus the log of the probability at which the score is read


@dataclass(frozen=True)
class ColumnTail:
    """One end of a column. Its mean excess over ``threshold`` grows by the factor e^shape for each unit of depth."""

    column: int
    sign: int
    threshold: float
    mean_excess: float
    shape: float

    def far_rows(self, sample: Rows) -> Iterator[Rows]:
        """The tail's own rows, moved out to each far quantile. Its column counts those of y after those of z."""
        z, y = sample.z, sample.y
        table = with_responses(z, y)
        rows = table[np.argsort(-self.sign * table[:, self.column])[:FEW_ROWS]]
        for depth in FAR_DEPTHS + np.log(DEEP):
            excess = self.mean_excess * np.expm1(self.shape * depth) / self.shape
            rows[:, self.column] = self.sign * (self.threshold + excess)
            yield Rows(
                rows[:, : z.shape[1]].copy(), None if y is None else rows[:, z.shape[1] :].reshape(-1, *y.shape[1:])
            )


def heavy_tail(pilot: Pilot, rng: np.random.Generator, *, grows_exponentially: bool) -> str | None:
    """A tail that cannot be told from one of infinite variance, in words, if there is one."""
    centre = pilot.centre
    thetas, p = (centre.theta, centre.near(rng, SMALL_STEP)), len(centre.theta)

    def lower_bounds(rows: int, depths: tuple[int, ...], envelope: Callable[[Array], Any] = lambda z: 1) -> Array:
        largest = _largest_values(pilot, thetas, rows, max(depths) + 1, envelope, rng)
        return np.max(
            [_hill(largest[: depth + 1]) * (1 - critical_value(2 * DOUBT) / depth**0.5) for depth in depths], axis=0
        )

    for look in LOOKS:
        if (indices := lower_bounds(*look)).min() > FINITE_VARIANCE:
            return None
    z = many_rows(pilot, rng, min(SHAPE_ROWS, MOST_SHAPE_VALUES // pilot.problem.dim)).z
    shapes, margin = np.full(z.shape[1], -np.inf), SHAPE_MARGIN * max(1, SHAPE_ROWS / 4 / len(z)) ** 0.5
    for tail in column_tails(z):
        shapes[tail.column] = max(shapes[tail.column], tail.shape)

    # If z is cleared, a response's tail is left. It is read with the score at the optimum, since the two may cancel.
    if grows_exponentially:
        if shapes.max() < GAUSSIAN_SHAPE and indices[:p].min() > FINITE_VARIANCE:
            return None
    elif _degree(pilot, np.maximum(shapes + margin, LEAST_SHAPE)) < 1 / FINITE_VARIANCE:
        weights = ratio(shapes < LIGHT_SHAPE, z.std(axis=0))
        centres, degree = z.mean(axis=0), _degree(pilot, np.sign(weights))
        indices = lower_bounds(*LOOKS[-1], lambda z: (1 + np.abs(z - centres) @ weights[:, None]) ** degree)
        if pilot.rows.y is None or indices[:p].min() > FINITE_VARIANCE:
            return None
    return (
        f"near θ = {vector(centre.theta)}, component {np.argmin(indices) % p} of the clean score may have a tail index "
        f"as low as {indices.min():.2g}, and a finite variance needs more than 2"
    )


def _degree(pilot: Pilot, degrees: Array) -> float:
    """That of the score as a polynomial in z, if the columns have these ``degrees``. It is infinite for any other."""
    trace = trace_score(
        pilot.score, pilot.centre.theta, pilot.rows.z, pilot.rows.y, degrees, [FEW_ROWS], degrees=degrees
    )
    return trace.degree if trace.is_entire else np.inf


def many_rows(pilot: Pilot, rng: np.random.Generator, count: int) -> Rows:
    """Drawn in blocks, so that the sample's own working memory stays small beside the result."""
    block = block_length(pilot.problem.dim)
    return joined([pilot.draw(rng, block) for _ in range(0, count, block)])


def _largest_values(
    pilot: Pilot,
    thetas: tuple[Array, Array],
    rows: int,
    count: int,
    envelope: Callable[[Array], Any],
    rng: np.random.Generator,
) -> Array:
    """The ``count`` largest sizes (count, 2p), falling, of the score at one θ and of its change to the other.

    Each is divided by its row's ``envelope``.
    """
    largest, block = np.zeros((count, 2 * pilot.score.n_params)), block_length(pilot.width, least=4 * count)
    for _ in range(0, rows, block):
        drawn = pilot.draw(rng, block)
        here, there = (drawn.scores(pilot.score, theta) for theta in thetas)
        sizes = np.fmin(np.abs(np.hstack([here, there - here])) / envelope(drawn.z), np.finfo(float).max)
        largest = np.partition(np.concatenate([largest, sizes]), -count, axis=0)[-count:]
    return np.sort(largest, axis=0)[::-1]


def _hill(largest: Array) -> Array:
    """Infinite for a component that is bounded, or that is zero on nearly every row."""
    excess = np.log(largest[:-1] / largest[-1]).mean(axis=0)
    return np.where((largest[-1] > 0) & (excess > 0), 1 / excess, np.inf)


def column_tails(z: Array) -> Iterator[ColumnTail]:
    shallow, deep = (int(len(z) * share) for share in (SHALLOW, DEEP))
    for column in range(z.shape[1]):
        for sign in (1, -1):
            top = np.sort(np.partition(sign * z[:, column], -shallow - 1)[-shallow - 1 :])[::-1]
            if len(np.unique(top)) > deep / 2:  # a coded column has no tail
                shallow_excess, deep_excess = (top[:count].mean() - top[count] for count in (shallow, deep))
                shape = np.log(deep_excess / shallow_excess) / np.log(SHALLOW / DEEP)
                yield ColumnTail(column, sign, top[deep], deep_excess, shape)
