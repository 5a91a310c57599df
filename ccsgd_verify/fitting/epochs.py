"""Epochs over the data with fresh V, averaged until the Monte Carlo error is small beside the standard error.

Each round averages its epochs row by row and takes one Newton step. The simulation noise left in the
rows adds to the sandwich exactly the Monte Carlo variance of the estimate, which the stopping rule holds
under 0.03% of it. So the sandwich is that of the exactly corrected score.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..method.arguments import Array
from .branch import LostRootError
from .equation import Equation
from .frame import Frame
from .replicates import Nudge
from .tangent import Tangent, same_branch

EPOCHS = 8  # to a round: enough for their scatter to measure the Monte Carlo error
FIRST_DRAWS = 2**12  # in a first epoch, over all rows: fewer would cost as much, in overhead
# Monte Carlo sd of the estimates, in standard errors: the promised 0.1 is more than six of them.
ESTIMATE_ERROR = 0.015
# Relative Monte Carlo sd of the standard errors: the promised 5% is ten of them.
BSE_ERROR = 0.005
# The sandwich is taken before the last step, which must be under this many standard errors ...
LAST_STEP = 0.1
# ... and follow a step that moved the standard errors by under this share.
BSE_DRIFT = 0.02
# Draws grow by at most this factor in a round, so that the costly rounds start from a good θ.
MAX_GROWTH = 32
# An epoch may take this many draws in all, about a third of a second's worth ...
MAX_DRAWS_IN_ALL = 2**22
# ... or on many rows this many per row: the estimates' precision is set by draws per row, the slopes' by all.
MAX_DRAWS_PER_ROW, MAX_SLOPE_DRAWS_PER_ROW = 2**13, 2**6


class UnsettledError(ArithmeticError):
    """The draws ran out near ``last``."""

    def __init__(self, last: Tangent) -> None:
        super().__init__(last)
        self.last = last


@dataclass(frozen=True)
class Estimate:
    tangent: Tangent
    draws: int = 0  # per row in the last round; 0 where nothing was simulated
    monte_carlo_error: float = 0.0  # in standard errors


def settle(
    equation: Equation, nudges: Sequence[Nudge], frame: Frame, pilot: Tangent, rng: np.random.Generator
) -> Estimate:
    """The root of the exactly corrected equation, from a ``pilot`` near it."""
    if not equation.simulated:
        tangent = frame.tangent(equation.corrected(1, 0), pilot.root)
        extra = _noise_influence(equation, nudges, frame, tangent, 1, 0)
        return Estimate(replace(tangent, rows=tangent.rows + extra))
    most = MAX_DRAWS_IN_ALL // len(equation.w)
    last, m = pilot, FIRST_DRAWS // len(equation.w) + 1
    m_slopes = m
    while m <= max(most, MAX_DRAWS_PER_ROW) and m_slopes <= max(most, MAX_SLOPE_DRAWS_PER_ROW):
        tangent, error, bse_error = _round(equation, nudges, frame, last, m, m_slopes, rng)
        drift = tangent.share_of_sandwich(tangent.sandwich - last.sandwich) / 2
        precise = error <= ESTIMATE_ERROR and bse_error <= BSE_ERROR
        if precise and tangent.step_length <= LAST_STEP and drift <= BSE_DRIFT:
            return Estimate(tangent, EPOCHS * m, error)
        m *= 2 if precise else _growth(error / ESTIMATE_ERROR)
        m_slopes *= 2 if precise else _growth(bse_error / BSE_ERROR)
        last = tangent
    raise UnsettledError(last)


def _growth(excess: float) -> int:
    """The power of two by which draws must grow to remove an error ``excess`` times too large."""
    return int(2 ** np.ceil(np.log2(np.clip(excess**2, 1, MAX_GROWTH))))


def _round(
    equation: Equation,
    nudges: Sequence[Nudge],
    frame: Frame,
    last: Tangent,
    m: int,
    m_slopes: int,
    rng: np.random.Generator,
) -> tuple[Tangent, float, float]:
    """The tangent at ``last.root``, and the Monte Carlo errors of its root and of its standard errors.

    Slopes cost p + 1 passes but need fewer draws than the rows do, so each has an m of its own.
    """
    theta, rows, extras, jacobians = last.root, [], [], []
    for seed, slope_seed in rng.integers(2**63, size=(EPOCHS, 2)).tolist():
        slopes = frame.tangent(equation.corrected(m_slopes, slope_seed), theta)
        jacobians.append(slopes.jacobian)
        extras.append(_noise_influence(equation, nudges, frame, slopes, m_slopes, slope_seed))
        rows.append(equation.corrected(m, seed)(theta) @ frame.gauges)
    mean = np.mean(rows, axis=0)
    tangent = Tangent(theta, frame.basis, mean + np.mean(extras, axis=0), np.mean(jacobians, axis=0))
    if not same_branch(last, tangent):
        raise LostRootError(1.0, last)
    scatter = np.concatenate([tangent.influence_of(epoch - mean) for epoch in rows])
    drifts = [
        tangent.share_of_sandwich(
            Tangent(theta, frame.basis, mean + extra, jacobian).sandwich - tangent.sandwich
        )
        for extra, jacobian in zip(extras, jacobians, strict=True)
    ]
    pairs = EPOCHS * (EPOCHS - 1)
    error = (tangent.share_of_sandwich(scatter.T @ scatter) / pairs) ** 0.5
    return tangent, error, float(np.linalg.norm(drifts) / 2 / pairs**0.5)


def _noise_influence(
    equation: Equation, nudges: Sequence[Nudge], frame: Frame, at: Tangent, m: int, seed: int
) -> Array:
    """What each row adds to the equation through the estimate of Ω. It sums to zero, so moves no root."""
    total = np.zeros_like(at.rows)
    for nudge in nudges:
        moved = equation.with_noise(nudge.noise).corrected(m, seed)(at.theta) @ frame.gauges
        total += np.outer(nudge.influence, (moved - at.rows).mean(axis=0))
    return total
