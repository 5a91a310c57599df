"""Claim: the model can be called as ``corrected_loss`` calls it, and backpropagation gives its loss's gradient.

The pilot study holds the loss to the rules of a score. What is left is particular to automatic differentiation: a
hand-written backward pass can be right for real numbers and wrong for complex ones, and a loss can mix the rows of
its batch, which no check of single rows would see.
"""

import numpy as np

from ...pilot.models import ModelPilot
from ...results import Verdict
from ...validity.budget import FEW_ROWS
from ...validity.model_guard import MEND_BACKWARD, WRONG_BACKWARD, has_wrong_backward
from ..check import Check, CheckContext, Finding

DIRECTIONS = 4  # of θ, along which a batch's loss is differenced
BATCHES = 3  # a difference that straddles a kink is wrong by chance, and will not be so on each of these
ALLOWANCE = 100  # times the error of a central difference
MOST_GAP = 0.05  # of the gradient's size, which bounds that allowance in single precision


def design(context: CheckContext[ModelPilot]) -> Finding:
    pilot, rng = context.pilot, context.rng
    tolerance = min(ALLOWANCE * pilot.losses.precision ** (1 / 2), MOST_GAP)
    if all(_gradient_gap(pilot, rng) > tolerance for _ in range(BATCHES)):
        return Finding(
            Verdict.FAIL,
            "On real rows, the gradient of a batch's loss is not the mean of the gradients of its rows' losses.",
            "Look for an output of shape (n, 1) that meets a y of shape (n,), which compares every row with every "
            "other; for a loss that is no mean or sum over the rows; and for detach or stop_gradient.",
        )
    # If the loss itself is at fault, the holomorphy check says so, and that is the more useful finding.
    if has_wrong_backward(pilot.model, pilot.start.near(rng), pilot.batch[-FEW_ROWS:], rng):
        return Finding(Verdict.FAIL, WRONG_BACKWARD, MEND_BACKWARD)
    return Finding(
        Verdict.PASS,
        "The model keeps every rule, and backpropagation gives the gradient of the real part of its loss.",
        tolerance=tolerance,
        detectable=2 * tolerance,
        units="of the gradient's size",
        evidence={"framework": pilot.model.framework},
        scope=pilot.losses.scope(pilot.losses.centres_in_words, pilot.losses.noise, searched_rows=FEW_ROWS),
    )


def _gradient_gap(pilot: ModelPilot, rng: np.random.Generator) -> float:
    """How far backpropagation is from a positive multiple of central differences, along a few random directions."""
    model, theta = pilot.model, pilot.start.near(rng)
    z, y = pilot.problem.draw(rng, FEW_ROWS)
    steps = pilot.losses.precision ** (1 / 3) * model.units * rng.standard_normal((DIRECTIONS, len(theta)))
    differences = np.array([(model.loss(theta + step, z, y) - model.loss(theta - step, z, y)).mean() for step in steps])
    predicted = steps @ model.gradient(theta, z, y)
    unit_vectors = [values / (np.linalg.norm(values) or 1) for values in (differences, predicted)]
    return float(np.linalg.norm(np.subtract(*unit_vectors)))


MODEL_CONTRACT = Check(
    "contract",
    "The model takes complex input, is finite and real on real input, is deterministic, keeps rows apart, and has the "
    "gradient of its loss for its backward pass.",
    design,
    prerequisite=True,
)
