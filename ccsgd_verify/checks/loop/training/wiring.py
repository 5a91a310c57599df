"""Claim: the model saw W + iV, and the optimiser got the gradient of the real part of the loss.

Only a mistake that is seen fails: anything else that is unusual is put into words, and left to the outcome. How much of
the gradient can be seen depends on the framework. PyTorch shows what comes back into the module's output, and what the
optimiser holds. JAX shows what comes back into the loss. A NumPy loop is run again with answers that differ only where
a sound loop does not look.
"""

import numpy as np

from ...._util.arrays import Array
from ...._util.precision import ROUNDING_ALLOWANCE, SINGLE
from ....results import Verdict
from ...check import Check, CheckContext, Decided, Finding
from ..calling import ROUNDING
from ..mistakes import COMPLEX_PARAMETERS, INPUT_NOT_FINITE, NO_V, NOT_CLEARED, NOT_THE_REAL_PART, RESPONSES_OUT_OF_STEP
from .responses import OutputGradients, response_columns, response_map, seen_responses
from .runs import Trainer, TrainingRun, WatchedTraining

LEFT_TO_THE_OUTCOME = "That need be no fault, and convergence judges the outcome."
OTHER_IMAGINARY = -3  # times the true imaginary part of the score, in a run that must end as the true one does


def design(context: CheckContext[WatchedTraining]) -> Finding:
    trainer, run = context.pilot.trainer, context.pilot.first
    _require_real_weights(run)
    _require_v(run)
    if run.watch.stale_gradient:
        raise NOT_CLEARED.failure("The optimiser got the last step's gradient again, on top of the new one.")
    gradients = OutputGradients.of(run)
    seen = _require_real_part(trainer, run) if gradients is None else _require_the_loss(run, gradients)
    if run.match is None:
        message = "The real parts of the model's inputs were not recognised as rows of w, shifted or rescaled."
        raise Decided(Verdict.SKIPPED, f"{message} {LEFT_TO_THE_OUTCOME}")
    _require_own_responses(run)

    inputs = "W + iV" if run.match.map.is_identity else "W + iV, rescaled,"
    with_v, calls = sum(run.watch.corrected), len(run.watch.corrected)
    where = f"each of {calls:,} calls" if with_v == calls else f"{with_v:,} of {calls:,} calls, and no V in the others"
    return Finding(
        Verdict.PASS,
        f"The model saw {inputs} in {where}. {seen}",
        evidence={"inputs that were matched to rows": len(run.seen)},
        scope=trainer.scope(run, "one run"),
    )


def _require_real_weights(run: TrainingRun) -> None:
    if run.watch.complex_weights or np.nan_to_num(run.theta.imag).any():
        raise COMPLEX_PARAMETERS.failure(
            "The loop trains complex parameters: their imaginary parts move, and learn to cancel V."
        )


def _require_v(run: TrainingRun) -> None:
    """A call without V may be a warm start, or only log a loss, so it is a fault only if there is no other."""
    if not run.watch.corrected:
        message = "The loop never trained the model that it was given, so nothing could be seen."
        raise Decided(Verdict.INCONCLUSIVE, message, "Use the first argument of train, and no other copy of the model.")
    if not any(run.watch.corrected):
        raise NO_V.failure("The model's input has no imaginary part: the loop makes no correction.")
    if not np.isfinite(run.seen).all():
        raise INPUT_NOT_FINITE.failure("The model's input is not finite.")


def _require_own_responses(run: TrainingRun) -> None:
    if (pairs := seen_responses(run)) is None or response_map(run) is not None:
        return
    if np.isin(pairs[1].astype(np.float32), response_columns(run.rows).astype(np.float32)).all():
        raise RESPONSES_OUT_OF_STEP.failure("The model's inputs come with the responses of other rows.")
    message = "The responses that come with the model's inputs are not those rows' own, shifted or rescaled."
    raise Decided(Verdict.SKIPPED, f"{message} {LEFT_TO_THE_OUTCOME}")


def _require_the_loss(run: TrainingRun, gradients: OutputGradients) -> str:
    """What came back into a module's output, in a sentence."""
    if gradients.explaining_map(response_columns(run.rows)) is not None:
        return "The gradient that came back into it was that of the real part of each row's loss."
    opening = "The gradient that comes back into the model is not that of the real part of the problem's loss."
    if not gradients.seen.imag.any():
        raise NOT_THE_REAL_PART.failure(f"{opening} It is real, as when .real of the output is taken before the loss.")
    if _is_of_a_modulus(gradients):
        raise NOT_THE_REAL_PART.failure(f"{opening} It is that of abs, which adds V's variance instead of removing it.")
    message = f"{opening} The loop has another loss, or gives rows other responses than their own."
    raise Decided(Verdict.SKIPPED, f"{message} {LEFT_TO_THE_OUTCOME}")


def _is_of_a_modulus(gradients: OutputGradients) -> bool:
    """The gradient of abs(output − y) has the output's own imaginary part, and that of abs(output) its phase."""
    outputs = np.concatenate([output.columns() for output in gradients.outputs])
    same_sign = (gradients.seen.imag * outputs.imag >= 0).all()
    return bool(same_sign or _is_real(gradients.seen * outputs.conj()))


def _require_real_part(trainer: Trainer, run: TrainingRun) -> str:
    """What could be seen of the gradient where no output was compared, in a sentence."""
    gradients = [(call.gradient, len(call.q)) for call in run.calls if call.gradient is not None and not call.output]
    responses = 1 if run.rows.y is None else run.rows.y[0].size
    if any(gradient.size == rows**2 and responses < rows for gradient, rows in gradients):
        message = "The loss has a value for every pair of rows: a y of shape (n, 1) meets an output of shape (n,)."
        raise RESPONSES_OUT_OF_STEP.failure(message)
    message = "The loop does not step along the gradient of the real part of the loss"
    if gradients:
        weights = np.concatenate([gradient for gradient, _ in gradients], axis=None)
        if not _is_real(weights):
            raise NOT_THE_REAL_PART.failure(f"{message}: it takes abs of the loss, or its imaginary part.")
        return "The gradient that was taken was that of the real part of the loss."
    if run.model is None:
        again = trainer.run(run.rows, run.seed, imaginary_factor=OTHER_IMAGINARY)
        if again.calls and np.array_equal(again.calls[0].q, run.calls[0].q):  # or the seed does not fix its draws
            if np.allclose(again.theta, run.theta, rtol=ROUNDING, atol=0, equal_nan=True):
                return "Only the real part of the score moved θ."
            raise NOT_THE_REAL_PART.failure(
                "The loop uses the imaginary part of the score, as abs would, where it should take .real alone."
            )
    return "What became of the gradient could not be seen."


def _is_real(values: Array) -> bool:
    """To within the rounding of single precision."""
    finite = values[np.isfinite(values)]
    return bool((np.abs(finite.imag) <= ROUNDING_ALLOWANCE * SINGLE * np.abs(finite)).all())


WIRING = Check(
    "wiring",
    "The model sees W + iV, and the optimiser gets the gradient of the real part of the loss.",
    design,
    prerequisite=True,
)
