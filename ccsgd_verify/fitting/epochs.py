"""Epochs over the data with fresh V, averaged until the Monte Carlo error is small beside the standard error.

Each round averages its epochs row by row and takes one Newton step. The simulation noise left in the
rows adds to the sandwich exactly the Monte Carlo variance of the estimate, which the stopping rule holds
under 0.03% of it. So the sandwich is that of the exactly corrected score.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._util.arrays import Array
from ..analysis.linearisation import Linearisation, same_branch
from ..analysis.preconditioner import Preconditioner
from .branch import LostRootError
from .equation import Equation
from .replicates import Nudge

EPOCHS = 8  # to a round: enough for their scatter to measure the Monte Carlo error
ROWS_HEAD_START = 4  # times the slopes' first draws: it costs about as much, and often saves a round
# Monte Carlo sd of the estimates, in standard errors: the promised 0.1 is more than six of them.
ESTIMATE_ERROR = 0.015
# Relative Monte Carlo sd of the standard errors: the promised 5% is more than six of them.
BSE_ERROR = 0.0075
# The last step is under this many standard errors, and changes them by under this share of themselves.
# What it leaves is of the order of the square.
LAST_STEP = 0.1
# Draws grow by at most this factor in a round, so that the costly rounds start from a good θ.
MAX_GROWTH = 32
MAX_ROUNDS = 8  # a regression takes two or three


class Budget(NamedTuple):
    """The most draws in an epoch: ``in_all``, or on many rows so many per row.

    The estimates' precision is set by the draws per row, and the slopes' by the draws in all.
    """

    in_all: int
    per_row: int
    slopes_per_row: int
    retries: bool  # whether a round that took the most may be tried again


AMPLE = Budget(2**22, 2**13, 2**6, retries=False)
# Near a pole the slopes have Cauchy tails, and their mean is no better for more draws. But a round
# that met no wild draw is as good as it looks.
FRUGAL = Budget(2**16, 2**8, 2, retries=True)


class UnsettledError(ArithmeticError):
    """The draws ran out near ``last``."""

    def __init__(self, last: Linearisation) -> None:
        super().__init__(last)
        self.last = last


@dataclass(frozen=True)
class Estimate:
    linearisation: Linearisation
    draws: int = 0  # per row in the last round; 0 where nothing was simulated
    monte_carlo_error: float = 0.0  # in standard errors


def settle(
    equation: Equation,
    nudges: Sequence[Nudge],
    preconditioner: Preconditioner,
    pilot: Linearisation,
    m: int,
    budget: Budget,
    rng: np.random.Generator,
) -> Estimate:
    """The root of the exactly corrected equation, from a ``pilot`` near it and m draws per row for the first slopes."""
    if not equation.simulated:
        linearisation = preconditioner.linearise(equation.corrected(1, 0), pilot.root)
        extra = _noise_influence(equation, nudges, preconditioner, linearisation, 1, 0)
        return Estimate(replace(linearisation, rows=linearisation.rows + extra))
    most = max(budget.in_all // len(equation.w), budget.per_row)
    most_slopes = max(budget.in_all // len(equation.w), budget.slopes_per_row)
    last, m_slopes, m = pilot, m, ROWS_HEAD_START * m
    for _ in range(MAX_ROUNDS):
        linearisation, error, bse_error = _round(equation, nudges, preconditioner, last, m, m_slopes, rng)
        drift = linearisation.share_of_sandwich(linearisation.sandwich - last.sandwich) / 2
        if error <= ESTIMATE_ERROR and bse_error <= BSE_ERROR and max(linearisation.step_length, drift) <= LAST_STEP:
            return Estimate(linearisation, EPOCHS * m, error)
        hopeless = m * (error / ESTIMATE_ERROR) ** 2 > MAX_GROWTH * most
        if not budget.retries and (hopeless or m >= most or m_slopes >= most_slopes):
            break
        m_slopes = min(m_slopes * _growth(bse_error / BSE_ERROR), most_slopes)
        m = min(max(m * _growth(error / ESTIMATE_ERROR), m_slopes), most)
        last = linearisation
    raise UnsettledError(last)


def _growth(excess: float) -> int:
    """The power of two by which draws must grow to remove an error ``excess`` times too large."""
    return int(2 ** np.ceil(np.log2(np.clip(excess**2, 1, MAX_GROWTH))))


def _round(
    equation: Equation,
    nudges: Sequence[Nudge],
    preconditioner: Preconditioner,
    last: Linearisation,
    m: int,
    m_slopes: int,
    rng: np.random.Generator,
) -> tuple[Linearisation, float, float]:
    """The tangent at ``last.root``, and the Monte Carlo errors of its root and of its standard errors.

    Slopes cost p + 1 passes but need fewer draws than the rows do, so each has an m of its own.
    """
    theta, rows, extras, jacobians = last.root, [], [], []
    for seed, slope_seed in rng.integers(2**63, size=(EPOCHS, 2)).tolist():
        rows.append(equation.corrected(m, seed)(theta) @ preconditioner.left)
        # At the epoch's own root, so that the slopes' scatter includes what the error in θ does to them.
        own_root = replace(last, theta=theta, rows=rows[-1]).root
        slopes = preconditioner.linearise(equation.corrected(m_slopes, slope_seed), own_root)
        jacobians.append(slopes.jacobian)
        extras.append(_noise_influence(equation, nudges, preconditioner, slopes, m_slopes, slope_seed))
    mean = np.mean(rows, axis=0)
    linearisation = Linearisation(
        theta, preconditioner.basis, mean + np.mean(extras, axis=0), np.mean(jacobians, axis=0)
    )
    if not same_branch(last, linearisation):
        raise LostRootError(1.0, last)
    scatter = np.concatenate([linearisation.influence_of(epoch - mean) for epoch in rows])
    drifts = [
        linearisation.share_of_sandwich(
            Linearisation(theta, preconditioner.basis, mean + extra, jacobian).sandwich - linearisation.sandwich
        )
        for extra, jacobian in zip(extras, jacobians, strict=True)
    ]
    pairs = EPOCHS * (EPOCHS - 1)
    error = (linearisation.share_of_sandwich(scatter.T @ scatter) / pairs) ** 0.5
    return linearisation, error, float(np.linalg.norm(drifts) / 2 / pairs**0.5)


def _noise_influence(
    equation: Equation, nudges: Sequence[Nudge], preconditioner: Preconditioner, at: Linearisation, m: int, seed: int
) -> Array:
    """What each row adds to the equation through the estimate of Ω. It sums to zero, so moves no root."""
    total = np.zeros_like(at.rows)
    for nudge in nudges:
        moved = equation.with_noise(nudge.noise).corrected(m, seed)(at.theta) @ preconditioner.left
        total += np.outer(nudge.influence, (moved - at.rows).mean(axis=0))
    return total
