"""Compares a score with the finite-difference gradient of its loss.

Every row is screened by the derivative along one random direction, which costs six calls of the loss whatever the
number of parameters. The worst rows, and some typical ones, are then compared in every component. Many
components are first compared in groups, and one by one only where a group does not agree.
"""

from dataclasses import dataclass, replace

import numpy as np

from .._util.arrays import Array, ratio
from .._util.precision import DOUBLE, ROUNDING_ALLOWANCE
from ..method.adapter import Score
from ..solving.derivatives import jacobian
from ..validity.budget import CLOSE_ROWS
from ..validity.score_at import ScoreAt

# In parameter units. Each entry takes its best step: long ones cross kinks, and short ones drown in rounding.
STEPS = (3e-2, 1e-3, 1e-5)
TOLERANCE = 1e-6  # central differences of a double-precision loss are good to about 1e-9
SINGLE_TOLERANCE = 3e-3  # and those of a single-precision one to about 1e-4
NOT_DOUBLE = 1e3 * DOUBLE  # a score that is less precise than this gets the wider tolerance
MOST_GROUPS = 16
GROUP_MARGIN = 0.1  # of the tolerance: a group must agree this closely, since errors in two members may partly cancel


@dataclass(frozen=True)
class GradientGap:
    """The largest gap, as a share of the score's size, and where it is among the rows of ``score_at``.

    ``gradient`` (n, p) is the loss's on those rows. Where a group agreed with the score, it is the score.
    """

    size: float
    tolerance: float
    score_at: ScoreAt
    gradient: Array
    row: int
    component: int

    @property
    def matters(self) -> bool:
        return self.size > self.tolerance


def gradient_gap(loss: Score, score_at: ScoreAt, units: Array, rng: np.random.Generator) -> GradientGap:
    """The largest gap between the score and the gradient of ``loss``. ``units`` are the parameters' natural steps."""
    moves = units * rng.uniform(0.5, 1, len(units)) * rng.choice([-1, 1], len(units))
    direction = moves[:, None] / len(units) ** 0.5
    _, screened = _compared(loss, score_at, direction)
    worst_first = np.argsort(-screened[:, 0])[:CLOSE_ROWS]
    rows = score_at[np.union1d(worst_first, np.arange(min(3 * CLOSE_ROWS, len(score_at))))]
    tolerance = _tolerance(loss, rows, units)

    gradient = rows.clean.copy()
    gaps = _gaps_in_groups(loss, rows, moves) if len(units) > MOST_GROUPS else np.full(gradient.shape, np.inf)
    if len(in_doubt := np.flatnonzero(gaps.max(axis=0) > GROUP_MARGIN * tolerance)):
        # A row whose loss has a kink at this very θ has none at another close by, while a wrong derivative stays wrong.
        close_by = ScoreAt.of(rows.score, rows.theta + 3 * STEPS[1] * direction[:, 0], rows)
        axes = np.diag(units)[:, in_doubt]
        found, gaps_here = _compared(loss, rows, axes)
        _, gaps_close_by = _compared(loss, replace(close_by, size=rows.size), axes)
        gaps[:, in_doubt] = np.minimum(gaps_here, gaps_close_by)
        gradient[:, in_doubt] = found / units[in_doubt]
    row, component = np.unravel_index(np.argmax(gaps), gaps.shape)
    return GradientGap(float(gaps.max()), tolerance, rows, gradient, int(row), int(component))


def _gaps_in_groups(loss: Score, rows: ScoreAt, moves: Array) -> Array:
    """For each row and component (n, p), the gap that it would need to explain its whole group's error alone.

    A group's parameters move together, each by its entry of ``moves``, and an error in any of them shows in the
    derivative along that direction. Parameters with like effects on the loss share a group, so that the rounding
    of a large effect does not cast doubt on a small one.
    """
    group_of = np.argsort(np.argsort(np.abs(moves) * rows.size)) * MOST_GROUPS // len(moves)
    moves = moves * (MOST_GROUPS / len(moves)) ** 0.5
    directions = moves[:, None] * (group_of[:, None] == np.arange(MOST_GROUPS))
    derivatives, _ = _compared(loss, rows, directions)
    errors = np.abs(derivatives - rows.clean @ directions)[:, group_of]
    effects = np.abs(moves) * rows.size
    # Any error at all may belong to a component that is zero on every row.
    return np.where(np.isfinite(errors) & ((effects > 0) | (errors == 0)), ratio(errors, effects), np.inf)


def _compared(loss: Score, score_at: ScoreAt, directions: Array) -> tuple[Array, Array]:
    """The loss's derivatives (n, k) along k directions, and their gaps from the score's, as shares of its size.

    Each is taken at the step that comes nearest to the score.
    """

    def losses(theta: Array) -> Array:
        return score_at.scores(loss, theta)[:, 0]

    tries = np.array([jacobian(losses, score_at.theta, step, directions=directions, central=True) for step in STEPS])
    errors = np.nan_to_num(np.abs(tries - score_at.clean @ directions), nan=np.inf)
    derivatives, size = errors.argmin(axis=0).choose(tries), score_at.size @ np.abs(directions)
    return derivatives, np.nan_to_num(ratio(errors.min(axis=0), size + np.abs(derivatives)), nan=np.inf)


def _tolerance(loss: Score, rows: ScoreAt, units: Array) -> float:
    values = rows.scores(loss, rows.theta)
    if rows.precision > NOT_DOUBLE or np.array_equal(values, values.astype(np.float32)):
        return SINGLE_TOLERANCE
    # A loss that is large beside its change has lost digits before any difference is taken.
    lost = ratio(8 * DOUBLE * np.abs(values) / (STEPS[0] * units), rows.size + np.abs(rows.clean))
    return float(
        np.clip(np.nan_to_num(lost).max(), max(TOLERANCE, ROUNDING_ALLOWANCE * rows.precision), SINGLE_TOLERANCE)
    )
