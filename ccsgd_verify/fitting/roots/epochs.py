"""Epochs over the data with fresh V, averaged until the Monte Carlo error is small beside the standard error.

Each round averages two halves of its draws row by row, and takes one Newton step. Their difference measures the Monte
Carlo error. The simulation noise left in the rows adds to the sandwich exactly the Monte Carlo variance of the
estimate, which the stopping rule holds under 0.03% of it. So the sandwich is that of the exactly corrected score.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._util.arrays import Array
from ...solving.continuation import LostRootError
from ...solving.linearisation import Linearisation, same_branch
from ..data.sampling import some_of
from ..equation.general import GeneralEquation
from ..equation.rules import SHRUNK, Draws, LessQuadratic, quadratic_term
from .naive import NaiveFit
from .path import CorrectedRoot, follow_from_naive

# The draws of V with which the root is followed: (in all, at least per row). If it is lost with few, many are tried.
# Many also give the derivative of the equation in an estimated Ω, to about 0.4%.
FEW_DRAWS, MANY_DRAWS = (2**13, 1), (2**17, 8)
EPOCHS = 8  # Jacobians to a round: enough for their scatter to measure their error
# Monte Carlo sd of the estimates, in standard errors: the promised 0.1 is more than six of them.
ESTIMATE_ERROR = 0.015
# Relative Monte Carlo sd of the standard errors: the promised 5% is more than six of them.
BSE_ERROR = 0.0075
# The last step moves no parameter by this many standard errors, nor a standard error by this share of itself. On a
# level with three rows, a standard error was seen to change by a quarter of the step.
LAST_STEP = 0.05
# Draws grow by at most this factor in a round, so that the costly rounds start from a good θ.
MAX_GROWTH = 32
MAX_ROUNDS = 12  # a regression takes two or three, and the rest are for repeats near a pole
# The quadratic term is taken out of the draws if it holds all but this share of their variance.
WORTH_A_CONTROL = 0.25


class DrawLimits(NamedTuple):
    """The most draws of V in an epoch: ``in_all``, or so many per row if that is more.

    The precision of the estimates depends on the draws per row, and that of the Jacobian on the draws in all.
    """

    in_all: int
    per_row: int
    jacobian_per_row: int


ENTIRE_LIMITS = DrawLimits(2**22, 2**13, 2**6)
# Near a pole the score's derivative has Cauchy tails, so more draws do not improve its mean. A small round in
# which no draw came near the pole is as precise as it appears, so small rounds are repeated instead.
NEAR_POLE_LIMITS = DrawLimits(2**16, 2**8, 2)


@dataclass(eq=False)
class UnsettledError(ArithmeticError):
    """The draws ran out near ``last``."""

    last: Linearisation


def first_root(naive: NaiveFit, rng: np.random.Generator) -> Linearisation:
    """The root with one fixed set of draws. Raises ``LostRootError`` if there is none."""
    equation = naive.equation
    with suppress(LostRootError):
        return follow_from_naive(_drawn(equation, _per_row(equation, *FEW_DRAWS), rng), naive.linearisation)
    return follow_from_naive(_drawn(equation, _per_row(equation, *MANY_DRAWS), rng), naive.linearisation)


def average_epochs(naive: NaiveFit, start: Linearisation, rng: np.random.Generator, *, smooth: bool) -> CorrectedRoot:
    """The root of the exactly corrected equation, from a ``start`` near it.

    ``smooth`` says that no row has a singularity within the reach of the noise. Raises ``UnsettledError`` if the limits
    allow too few draws.
    """
    equation, limits = naive.equation, ENTIRE_LIMITS if smooth else NEAR_POLE_LIMITS
    most = _per_row(equation, limits.in_all, limits.per_row)
    most_for_jacobian = _per_row(equation, limits.in_all, limits.jacobian_per_row)
    has_control = smooth and naive.equation.rows.noise.has_plain_v
    rule = LessQuadratic if has_control and _control_pays(naive, start, rng) else Draws
    last = start
    m = m_jacobian = _per_row(equation, *FEW_DRAWS)
    for _ in range(MAX_ROUNDS):
        first, second = _halves(equation, last, rule, EPOCHS * m // 2, rng)
        here = replace(last, theta=last.root, rows=(first + second) / 2)
        if not here.finite:
            raise LostRootError(1.0, last)
        error, bse_error = here.shift_by((first - second) / 2), 0.0
        # A Jacobian costs p + 1 passes over the data, so it waits for rows that could end the search.
        if error <= ESTIMATE_ERROR and here.shares_of_parameters(np.outer(here.step, here.step)).max() <= LAST_STEP**2:
            here, bse_error = _with_own_jacobian(equation, here, m_jacobian, rng)
            error = here.shift_by((first - second) / 2)
            # A standard error changes by half the share that its variance does.
            bse_change = np.abs(here.shares_of_parameters(here.sandwich - last.sandwich)).max() / 2
            if bse_change <= LAST_STEP and bse_error <= BSE_ERROR and error <= ESTIMATE_ERROR:
                return CorrectedRoot(_drawn(equation, _per_row(equation, *MANY_DRAWS), rng), here, EPOCHS * m, error)
        excess = error / ESTIMATE_ERROR
        if smooth and (m * excess**2 > MAX_GROWTH * most or m >= most or m_jacobian >= most_for_jacobian):
            break
        m_jacobian = min(m_jacobian * _growth(bse_error / BSE_ERROR), most_for_jacobian)
        last, m = here, min(m * _growth(excess), most)
    raise UnsettledError(last)


def _per_row(equation: GeneralEquation, in_all: int, least: int) -> int:
    return max(in_all // len(equation.rows), least)


def _drawn(equation: GeneralEquation, m: int, rng: np.random.Generator, rule: type[Draws] = Draws) -> GeneralEquation:
    return replace(equation, rule=rule(m, int(rng.integers(2**63))))


def _growth(excess: float) -> int:
    """The power of two by which draws must grow to remove an error ``excess`` times too large."""
    return int(2 ** np.ceil(np.log2(np.clip(excess**2, 1, MAX_GROWTH))))


def _halves(
    equation: GeneralEquation, at: Linearisation, rule: type[Draws], m: int, rng: np.random.Generator
) -> list[Array]:
    """Two independent means of each row over m draws, at the root of ``at`` and in its coordinates."""
    shared = 0.0 if rule is Draws else replace(equation, rule=quadratic_term(equation.rows.noise.rank))(at.root)
    return [(_drawn(equation, m, rng, rule)(at.root) + shared) @ at.preconditioner.left for _ in range(2)]


def _with_own_jacobian(
    equation: GeneralEquation, here: Linearisation, m: int, rng: np.random.Generator
) -> tuple[Linearisation, float]:
    """``here`` with the Jacobian at its root, and the relative Monte Carlo error of its standard errors.

    A Jacobian that is far from the last is not taken. Near a pole, one draw can do that.
    """
    jacobians = [_drawn(equation, m, rng).linearise(here.preconditioner, here.root).jacobian for _ in range(EPOCHS)]
    pooled = replace(here, jacobian=np.mean(jacobians, axis=0))
    if not same_branch(here, pooled):
        return here, np.inf
    variances = [pooled.shares_of_parameters(replace(here, jacobian=jacobian).sandwich) for jacobian in jacobians]
    return pooled, float(np.std(variances, axis=0, ddof=1).max() / np.sqrt(EPOCHS) / 2)


def _control_pays(naive: NaiveFit, at: Linearisation, rng: np.random.Generator) -> bool:
    some = replace(naive.equation, rows=some_of(naive.equation.rows))
    with_control, without = (np.var(np.subtract(*_halves(some, at, rule, 1, rng))) for rule in (LessQuadratic, Draws))
    # The control divides the score's rounding errors by SHRUNK², and they must end under the errors that it leaves.
    return bool(naive.precision < SHRUNK**4 and with_control < WORTH_A_CONTROL * without)
