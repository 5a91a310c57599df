"""Epochs over the data with fresh V, averaged until the Monte Carlo error is small beside the standard error.

Each round averages its epochs row by row and takes one Newton step. The simulation noise left in the
rows adds to the sandwich exactly the Monte Carlo variance of the estimate, which the stopping rule holds
under 0.03% of it. So the sandwich is that of the exactly corrected score.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._util.arrays import Array, column_means
from ..solving.linearisation import Linearisation, same_branch
from ..solving.preconditioner import Preconditioner
from .continuation import LostRootError
from .equation import Averaged, Equation
from .rules import MANY_ROWS, Draws, LessQuadratic, quadratic_term

EPOCHS = 8  # to a round: enough for their scatter to measure the Monte Carlo error
TO_VARIANCE_OF_MEAN = EPOCHS * (EPOCHS - 1)  # from a sum of squared deviations
# The rows start with this many times the Jacobian's draws. That costs about as much, and often saves a round.
ROWS_HEAD_START = 4
# Monte Carlo sd of the estimates, in standard errors: the promised 0.1 is more than six of them.
ESTIMATE_ERROR = 0.015
# Relative Monte Carlo sd of the standard errors: the promised 5% is more than six of them.
BSE_ERROR = 0.0075
FEW_PARAMETERS = 8  # up to which a plain bound on that error is within a factor of about 2
# The last step is under this many standard errors, and changes them by under this share of themselves.
# What it leaves is of the order of the square.
LAST_STEP = 0.1
# Draws grow by at most this factor in a round, so that the costly rounds start from a good θ.
MAX_GROWTH = 32
MAX_ROUNDS = 8  # a regression takes two or three
# The quadratic term is taken out of the draws if, on so many rows, it holds all but this share of their variance.
TRIAL_ROWS, WORTH_A_CONTROL = 256, 0.25
CONTROL_PRECISION = 1e-10  # it magnifies rounding errors, which must start under this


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
    *,
    smooth: bool,
) -> CorrectedRoot:
    """The root of the exactly corrected equation, from a ``start`` near it.

    The first round's Jacobian takes m draws per row. Raises ``UnsettledError`` if the ``limits`` allow too few.
    ``smooth`` says that no row has a singularity within the reach of the noise.
    """
    most = max(limits.in_all // len(equation.w), limits.per_row)
    most_for_jacobian = max(limits.in_all // len(equation.w), limits.jacobian_per_row)
    # A step's length is over all parameters at once, so Monte Carlo error alone makes it grow like √p.
    last_step = LAST_STEP * max(len(start.theta) / FEW_PARAMETERS, 1) ** 0.5
    with_short_cuts = smooth and len(equation.w) >= MANY_ROWS
    controlled = with_short_cuts and _control_pays(equation, preconditioner, start.root, rng)
    last, m_jacobian, m = start, m, m if controlled else ROWS_HEAD_START * m
    if with_short_cuts:  # a first round never ends the search, and here its Jacobians would cost more than they tell
        seeds = rng.integers(2**63, size=EPOCHS).tolist()
        rows, _, products = _epochs(equation, preconditioner, start.root, m, controlled, seeds)
        last = Linearisation(start.root, start.basis, rows, start.jacobian)
        if not last.finite:
            raise LostRootError(1.0, start)
        m = min(m * _growth(_error(last, products) / ESTIMATE_ERROR), most)
    for _ in range(MAX_ROUNDS):
        linearisation, error, bse_error = _round(equation, preconditioner, last, m, m_jacobian, controlled, rng)
        # A standard error changes by half the share that its variance does.
        bse_change = linearisation.share_of_sandwich(linearisation.sandwich - last.sandwich) / 2
        precise = error <= ESTIMATE_ERROR and bse_error <= BSE_ERROR
        if precise and linearisation.step_length <= last_step and bse_change <= LAST_STEP:
            return CorrectedRoot(linearisation, EPOCHS * m, error)
        hopeless = m * (error / ESTIMATE_ERROR) ** 2 > MAX_GROWTH * most
        if not limits.retries and (hopeless or m >= most or m_jacobian >= most_for_jacobian):
            break
        m_jacobian = min(m_jacobian * _growth(bse_error / BSE_ERROR), most_for_jacobian)
        m = min(max(m * _growth(error / ESTIMATE_ERROR), 1 if controlled else m_jacobian), most)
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
    controlled: bool,
    rng: np.random.Generator,
) -> tuple[Linearisation, float, float]:
    """The equation linearised at ``last.root``, and the Monte Carlo errors of its root and of its standard errors.

    Both errors come from the scatter between epochs. A Jacobian costs p + 1 passes over the data but needs fewer
    draws than the rows do, so each has an m of its own.
    """
    theta, basis = last.root, preconditioner.basis
    seeds, jacobian_seeds = rng.integers(2**63, size=(EPOCHS, 2)).T.tolist()
    rows, means, products = _epochs(equation, preconditioner, theta, m, controlled, seeds)
    jacobians = []
    for mean, seed in zip(means, jacobian_seeds, strict=True):
        # At the epoch's own root, so that the Jacobians' scatter includes what the error in θ does to them.
        own_root = theta - basis @ (last.inverse @ mean)
        jacobians.append(Averaged(equation, Draws(m_jacobian, seed)).linearise(preconditioner, own_root).jacobian)
    pooled = Linearisation(theta, basis, rows, np.mean(jacobians, axis=0))
    if not same_branch(last, pooled):
        raise LostRootError(1.0, last)

    of_rows = rows.T @ rows
    sandwiches = [Linearisation(theta, basis, rows, jacobian).sandwich_of(of_rows) for jacobian in jacobians]
    return pooled, _error(pooled, products), _bse_error(pooled, np.array(sandwiches) - pooled.sandwich)


def _bse_error(pooled: Linearisation, deviations: Array) -> float:
    """The relative Monte Carlo error of the standard errors, from the ``deviations`` of each epoch's sandwich.

    Each epoch's largest deviation, over parameters and their combinations, bounds it. Among many parameters that is
    mostly the luck of the search, and overstates the error of any given combination by a factor near √p. There the
    combination that is worst in one epoch is judged by the others.
    """
    if len(pooled.theta) <= FEW_PARAMETERS:
        bounds = [pooled.share_of_sandwich(deviation) for deviation in deviations]
        return float(np.linalg.norm(bounds) / 2 / TO_VARIANCE_OF_MEAN**0.5)
    variances = [np.var([pooled.shares_of_parameters(deviation) for deviation in deviations], axis=0, ddof=1).max()]
    for epoch, deviation in enumerate(deviations):
        worst = pooled.worst_combination(deviation)
        variances.append(np.var(np.delete(deviations @ worst @ worst, epoch), ddof=1))
    return float(np.sqrt(np.max(variances) / EPOCHS) / 2)


def _epochs(
    equation: Equation, preconditioner: Preconditioner, theta: Array, m: int, controlled: bool, seeds: list[int]
) -> tuple[Array, list[Array], Array]:
    """Each row's mean over the epochs, each epoch's mean over the rows, and the squares and products of the deviations.

    Welford's update keeps one epoch in memory at a time.
    """
    left, rule = preconditioner.left, LessQuadratic if controlled else Draws
    shared = Averaged(equation, quadratic_term(equation.noise.rank))(theta) if controlled else 0.0
    rows, means, products = np.zeros((len(equation.w), len(theta))), [], np.zeros_like(left)
    for done, seed in enumerate(seeds):
        epoch = (Averaged(equation, rule(m, seed))(theta) + shared) @ left
        means.append(column_means(epoch))
        epoch -= rows
        products += epoch.T @ epoch * (done / (done + 1))
        rows += epoch / (done + 1)
    return rows, means, products


def _error(pooled: Linearisation, products: Array) -> float:
    """The Monte Carlo error of the root, in standard errors."""
    return float(pooled.share_of_sandwich(pooled.sandwich_of(products) / TO_VARIANCE_OF_MEAN) ** 0.5)


def _control_pays(equation: Equation, preconditioner: Preconditioner, theta: Array, rng: np.random.Generator) -> bool:
    if equation.precision > CONTROL_PRECISION:
        return False
    some, seeds = equation.on_rows(rng.integers(len(equation.w), size=TRIAL_ROWS)), rng.integers(2**63, size=2).tolist()

    def scatter(rule: type[Draws | LessQuadratic]) -> float:
        first, second = (Averaged(some, rule(1, seed))(theta) for seed in seeds)
        return float(np.square((first - second) @ preconditioner.left).sum())

    return scatter(LessQuadratic) < WORTH_A_CONTROL * scatter(Draws)
