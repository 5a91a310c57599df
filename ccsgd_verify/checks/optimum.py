"""What a check needs of the optimum, and its verdict where that is missing."""

import numpy as np

from .._util.arrays import Array
from .._util.text import vector
from ..analysis.pilot import Pilot
from ..analysis.whitened_problem import NoiselessGradientError, OverflowAtOptimumError, WhitenedProblem
from ..method.noise.base import Noise
from ..results import Verdict
from .check import Decided

SADDLE = -0.05  # a relative curvature below this is no accident of the pilot sample


def strongly_convex_optimum(pilot: Pilot) -> tuple[Array, Array]:
    """The optimum and its Hessian, or else the reason why no rate can be checked."""
    if pilot.problem.sample is None:
        raise Decided(Verdict.SKIPPED, "No sample was given, so there is no optimum to converge to.")
    if pilot.overparameterised:
        message = "The objective is not convex and most parameters are redundant, so no rate theorem applies."
        raise Decided(Verdict.SKIPPED, message)
    reversed_sign = "SGD moves against the score, so it must be the gradient of a loss: check its sign."
    if pilot.uphill:
        raise Decided(Verdict.FAIL, "The score's root is a maximum, and SGD runs away from it.", reversed_sign)
    if pilot.optimum is None or pilot.hessian is None:
        raise Decided(
            Verdict.INCONCLUSIVE,
            f"No isolated minimum of the clean objective was found from θ = {vector(pilot.problem.theta0)}.",
            "Give optimum= or a nearer theta0=, and look for collinear columns.",
        )
    if pilot.curvature < SADDLE:
        message = f"θ = {vector(pilot.optimum)} is not a minimum: the objective curves downwards there."
        raise Decided(Verdict.FAIL, message, reversed_sign)
    if pilot.curvature <= 0:
        raise Decided(Verdict.SKIPPED, "The Hessian is singular at the optimum, so the rate theorem does not apply.")
    return pilot.optimum, pilot.hessian


def whiten(pilot: Pilot, noise: Noise, rng: np.random.Generator) -> WhitenedProblem:
    """The problem in whitened coordinates about its optimum, or else the reason why it has none."""
    strongly_convex_optimum(pilot)
    try:
        return WhitenedProblem.of(pilot, noise, rng)
    except OverflowAtOptimumError:
        raise Decided(Verdict.INCONCLUSIVE, "The score overflows at the optimum.", "See the growth check.") from None
    except NoiselessGradientError:
        message = "The gradient has no noise at the optimum, so no stochastic rate applies."
        raise Decided(Verdict.SKIPPED, message) from None
