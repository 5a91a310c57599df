"""Claim: the score can be called as CCSGD calls it, and is the gradient of its loss.

A pass admits the score to the other checks, and says nothing of the method. A failure names the rule that
was broken, and the other checks are skipped. The rules themselves are in ``admission``.
"""

from dataclasses import replace

import numpy as np

from ..._util.arrays import Array, ratio
from ..._util.precision import DOUBLE, ROUNDING_ALLOWANCE
from ..._util.text import vector
from ...analysis.derivatives import jacobian
from ...analysis.pilot import Pilot
from ...analysis.score_at import ScoreAt
from ...method.adapter import Form, Score, ScoreError, ScoreFunction
from ...method.form_detection import adapt
from ...results import Verdict
from ..check import Check, CheckContext, Finding

# In parameter units. Each entry takes its best step: long ones cross kinks, and short ones drown in rounding.
LOSS_STEPS = (3e-2, 1e-3, 1e-5)
LOSS_TOLERANCE = 1e-6  # central differences of a double-precision loss are good to about 1e-9
SINGLE_LOSS_TOLERANCE = 3e-3  # and those of a single-precision one to about 1e-4
UNITS = "of the score's size"
SLOW = "This score takes one row at a time; written for a batch, it would be verified some 20 times faster."


def design(context: CheckContext[Pilot]) -> Finding:
    pilot, problem = context.pilot, context.pilot.problem
    message = "The score keeps every rule."
    if problem.sample is None:
        message += " No sample was given, so z is standard normal" + ("." if pilot.y is None else " and y is 0 or 1.")
    evidence = {
        "written for": pilot.score.form.value,
        "inputs and parameters": f"d = {problem.dim}, p = {problem.n_params}",
        "arithmetic": "double precision" if pilot.precision < 1e3 * DOUBLE else f"good to {pilot.precision:.0e}",
        "noise": "random Ω of every family" if problem.noise is None else repr(problem.noise),
        "θ probed near": " and ".join(vector(centre.theta) for centre in pilot.centres),
    }
    finding = Finding(
        Verdict.PASS,
        message,
        SLOW if pilot.score.form is Form.ROW else "",
        detectable=ROUNDING_ALLOWANCE * pilot.precision,
        units=UNITS,
        evidence=evidence,
    )
    if problem.loss is None:
        return replace(finding, message=f"{message} Without loss=, nothing shows that it is the right gradient.")
    return _against_loss(finding, context, problem.loss)


def _against_loss(finding: Finding, context: CheckContext[Pilot], function: ScoreFunction) -> Finding:
    pilot = context.pilot
    try:
        loss = adapt(function, pilot.centres[0].theta, pilot.z, pilot.y, width=1)
    except ScoreError as error:
        advice = "A loss takes the score's arguments and returns one number per observation."
        return Finding(Verdict.FAIL, error.message.replace("score", "loss"), advice)

    largest, tolerance = 0.0, max(LOSS_TOLERANCE, ROUNDING_ALLOWANCE * pilot.precision)
    for centre in pilot.centres:
        score_at = pilot.score_at(centre.near(context.rng), context.rng)
        values = loss(score_at.theta, score_at.z, score_at.y)
        if pilot.precision > 1e3 * DOUBLE or np.array_equal(values, values.astype(np.float32)):
            tolerance = SINGLE_LOSS_TOLERANCE
        # A loss that is large beside its change has lost digits before any difference is taken.
        lost = ratio(
            8 * DOUBLE * np.abs(values) / (LOSS_STEPS[0] * centre.units), score_at.size + np.abs(score_at.clean)
        )
        tolerance = max(tolerance, min(float(np.nan_to_num(lost).max()), SINGLE_LOSS_TOLERANCE))
        gradient = _differences(loss, score_at, centre.units)
        gaps = np.nan_to_num(ratio(np.abs(gradient - score_at.clean), score_at.size + np.abs(gradient)), nan=np.inf)
        largest = max(largest, float(gaps.max()))
        finding = replace(finding, estimate=largest, tolerance=tolerance, detectable=2 * tolerance)
        if largest > tolerance:
            row, component = np.unravel_index(np.argmax(gaps), gaps.shape)
            message = (
                f"The score is not the gradient of the loss: at {score_at.place(int(row))}, component {component} is "
                f"{score_at.clean[row, component]:.6g} where the loss gives {gradient[row, component]:.6g}."
            )
            return replace(finding, verdict=Verdict.FAIL, message=message, advice=_mismatch(score_at.clean, gradient))
    return replace(finding, message=f"{finding.message} It is the gradient of the loss, to {tolerance:.0e}.")


def _differences(loss: Score, score_at: ScoreAt, units: Array) -> Array:
    """The loss's gradient (n, p), each entry at the step that comes nearest to the score."""

    def losses(theta: Array) -> Array:
        return loss(theta, score_at.z, score_at.y)[:, 0]

    tries = np.array([jacobian(losses, score_at.theta, step * units, central=True) for step in LOSS_STEPS])
    nearest = np.nan_to_num(np.abs(tries - score_at.clean), nan=np.inf).argmin(axis=0)
    return np.take_along_axis(tries, nearest[None], axis=0)[0]  # type: ignore[no-any-return]


def _mismatch(score: Array, gradient: Array) -> str:
    factor = np.vdot(gradient, score) / np.vdot(gradient, gradient)
    if not np.linalg.norm(score - factor * gradient) < 0.02 * np.linalg.norm(score):
        return "Derive that component again: look for a missing term, or a factor from the chain rule."
    if abs(factor + 1) < 0.02:
        return "The sign is reversed: the score is the gradient of the loss, not of the log-likelihood."
    return f"The score is {factor:.4g} times the gradient: look for a constant factor."


CONTRACT = Check(
    "contract",
    "The score takes complex z, is finite and real on real z, is deterministic, keeps rows apart, leaves θ "
    "alone, and is the gradient of the loss if one is given.",
    design,
    prerequisite=True,
)
