"""What a check needs of the optimum, and its verdict where that is missing."""

import numpy as np

from .._util.arrays import Array
from .._util.text import vector
from ..analysis.pilot import Pilot
from ..analysis.preconditioner import Preconditioner
from ..analysis.stability import Stability
from ..analysis.whitened_problem import NoiselessGradientError, OverflowAtOptimumError, WhitenedProblem
from ..method.noise.base import Noise
from ..results import Verdict
from .check import Decided

REVERSED_SIGN = "SGD moves against the score, so it must be the gradient of a loss: check its sign."


def strongly_convex_optimum(pilot: Pilot) -> tuple[Array, Preconditioner]:
    """The optimum and the preconditioner there, or else the reason why no rate can be checked."""
    if pilot.problem.sample is None:
        raise Decided(Verdict.SKIPPED, "No sample was given, so there is no optimum to converge to.")
    if pilot.overparameterised:
        message = "The objective is not convex and most parameters are redundant, so no rate theorem applies."
        raise Decided(Verdict.SKIPPED, message)
    if (optimum := pilot.optimum) is None:
        raise Decided(
            Verdict.INCONCLUSIVE,
            f"No isolated minimum of the clean objective was found from θ = {vector(pilot.problem.theta0)}.",
            "Give optimum= or a nearer theta0=, and look for collinear columns.",
        )
    if optimum.stability is Stability.UNSTABLE:
        message = f"θ = {vector(optimum.theta)} is not a minimum: SGD runs away from it."
        raise Decided(Verdict.FAIL, message, REVERSED_SIGN)
    if optimum.preconditioner is None or optimum.stability is Stability.UNCLEAR:
        raise Decided(Verdict.SKIPPED, "The Hessian is singular at the optimum, so the rate theorem does not apply.")
    return optimum.theta, optimum.preconditioner


def whiten(pilot: Pilot, noise: Noise, rng: np.random.Generator) -> WhitenedProblem:
    """The problem in whitened coordinates about its optimum, or else the reason why it has none."""
    optimum, preconditioner = strongly_convex_optimum(pilot)
    try:
        return WhitenedProblem.of(pilot, optimum, preconditioner, noise, rng)
    except OverflowAtOptimumError:
        raise Decided(Verdict.INCONCLUSIVE, "The score overflows at the optimum.", "See the growth check.") from None
    except NoiselessGradientError:
        message = "The gradient has no noise at the optimum, so no stochastic rate applies."
        raise Decided(Verdict.SKIPPED, message) from None
