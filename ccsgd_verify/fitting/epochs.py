"""Epochs over the data with fresh V, averaged until the Monte Carlo error is small beside the standard error.

Each round averages its epochs row by row and takes one Newton step. The simulation noise left in the
rows adds to the sandwich exactly the Monte Carlo variance of the estimate, which the stopping rule holds
under 0.03% of it. So the sandwich is that of the exactly corrected score.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..analysis.linearisation import Linearisation, same_branch
from ..analysis.preconditioner import Preconditioner
from .continuation import LostRootError
from .equation import Equation

EPOCHS = 8  # to a round: enough for their scatter to measure the Monte Carlo error
# The rows start with this many times the Jacobian's draws. That costs about as much, and often saves a round.
ROWS_HEAD_START = 4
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


class DrawLimits(NamedTuple):
    """The most draws of V in an epoch: ``in_all``, or so many per row if that is more.

    The precision of the estimates depends on the draws per row, and that of the Jacobian on the draws in all.
    """

    in_all: int
    per_row: int
    jacobian_per_row: int
    retries: bool  # whether a round that reached these limits may be tried again


ENTIRE_LIMITS = DrawLimits(2**22, 2**13, 2**6, retries=False)
# Near a pole the score's derivative has Cauchy tails, so more draws do not improve its mean. A small round in
# which no draw came near the pole is as precise as it appears, so small rounds are repeated instead.
NEAR_POLE_LIMITS = DrawLimits(2**16, 2**8, 2, retries=True)


class UnsettledError(ArithmeticError):
    """The draws ran out near ``last``."""

    def __init__(self, last: Linearisation) -> None:
        super().__init__(last)
        self.last = last


@dataclass(frozen=True)
class CorrectedRoot:
    """The corrected equation linearised about its root, and what simulating it took."""

    linearisation: Linearisation
    draws: int = 0  # per row in the last round; 0 where nothing was simulated
    monte_carlo_error: float = 0.0  # in standard errors


def average_epochs(
    equation: Equation,
    preconditioner: Preconditioner,
    start: Linearisation,
    m: int,
    limits: DrawLimits,
    rng: np.random.Generator,
) -> CorrectedRoot:
    """The root of the exactly corrected equation, from a ``start`` near it.

    The first round's Jacobian takes m draws per row. Raises ``UnsettledError`` if the ``limits`` allow too few.
    """
    if not equation.simulated:
        at_root = preconditioner.linearise(equation.corrected(1, 0), start.root)
        if not at_root.finite:
            raise LostRootError(1.0, start)
        return CorrectedRoot(at_root)
    most = max(limits.in_all // len(equation.w), limits.per_row)
    most_for_jacobian = max(limits.in_all // len(equation.w), limits.jacobian_per_row)
    last, m_jacobian, m = start, m, ROWS_HEAD_START * m
    for _ in range(MAX_ROUNDS):
        linearisation, error, bse_error = _round(equation, preconditioner, last, m, m_jacobian, rng)
        # A standard error changes by half the share that its variance does.
        bse_change = linearisation.share_of_sandwich(linearisation.sandwich - last.sandwich) / 2
        precise = error <= ESTIMATE_ERROR and bse_error <= BSE_ERROR
        if precise and max(linearisation.step_length, bse_change) <= LAST_STEP:
            return CorrectedRoot(linearisation, EPOCHS * m, error)
        hopeless = m * (error / ESTIMATE_ERROR) ** 2 > MAX_GROWTH * most
        if not limits.retries and (hopeless or m >= most or m_jacobian >= most_for_jacobian):
            break
        m_jacobian = min(m_jacobian * _growth(bse_error / BSE_ERROR), most_for_jacobian)
        m = min(max(m * _growth(error / ESTIMATE_ERROR), m_jacobian), most)
        last = linearisation
    raise UnsettledError(last)


def _growth(excess: float) -> int:
    """The power of two by which draws must grow to remove an error ``excess`` times too large."""
    return int(2 ** np.ceil(np.log2(np.clip(excess**2, 1, MAX_GROWTH))))


def _round(
    equation: Equation,
    preconditioner: Preconditioner,
    last: Linearisation,
    m: int,
    m_jacobian: int,
    rng: np.random.Generator,
) -> tuple[Linearisation, float, float]:
    """The equation linearised at ``last.root``, and the Monte Carlo errors of its root and of its standard errors.

    Both errors come from the scatter between epochs. A Jacobian costs p + 1 passes over the data but needs fewer
    draws than the rows do, so each has an m of its own.
    """
    theta, basis = last.root, preconditioner.basis
    rows, jacobians = [], []
    for seed, jacobian_seed in rng.integers(2**63, size=(EPOCHS, 2)).tolist():
        rows.append(equation.corrected(m, seed)(theta) @ preconditioner.left)
        # At the epoch's own root, so that the Jacobians' scatter includes what the error in θ does to them.
        own_root = replace(last, theta=theta, rows=rows[-1]).root
        jacobians.append(preconditioner.linearise(equation.corrected(m_jacobian, jacobian_seed), own_root).jacobian)
    mean_rows = np.mean(rows, axis=0)
    pooled = Linearisation(theta, basis, mean_rows, np.mean(jacobians, axis=0))
    if not same_branch(last, pooled):
        raise LostRootError(1.0, last)

    divisor = EPOCHS * (EPOCHS - 1)  # takes a sum of squared deviations to the variance of a mean
    deviations = np.concatenate([pooled.influence_of(epoch - mean_rows) for epoch in rows])
    error = (pooled.share_of_sandwich(deviations.T @ deviations) / divisor) ** 0.5
    sandwich_deviations = []
    for jacobian in jacobians:
        of_epoch = Linearisation(theta, basis, mean_rows, jacobian)
        sandwich_deviations.append(pooled.share_of_sandwich(of_epoch.sandwich - pooled.sandwich))
    return pooled, error, float(np.linalg.norm(sandwich_deviations) / 2 / divisor**0.5)
