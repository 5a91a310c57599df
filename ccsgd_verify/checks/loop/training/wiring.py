"""Claim: the model saw W + iV, and the optimiser got the gradient of the real part of the loss.

The real parts of the inputs must be the rows that the loop was given, up to one affine map. How much of the gradient
can be seen depends on the framework. PyTorch shows what comes back into the module's output, and what the optimiser
holds. JAX shows what comes back into the loss. A NumPy loop is run again with answers that differ only where a sound
loop does not look.
"""

import numpy as np

from ...._util.arrays import Array
from ...._util.precision import ROUNDING_ALLOWANCE, SINGLE
from ....results import Verdict
from ....subjects.model_watch import Watch
from ...check import Check, CheckContext, Decided, Finding
from ..calling import ROUNDING
from ..equal_rows import distinct_rows
from ..mistakes import (
    ANOTHER_LOSS,
    COMPLEX_PARAMETERS,
    COMPLEX_RANDN,
    INPUT_NOT_FINITE,
    NO_V,
    NOT_CLEARED,
    NOT_THE_REAL_PART,
    NOT_THE_ROWS,
    RESPONSES_OUT_OF_STEP,
)
from .complex_randn import shows_complex_randn
from .responses import OutputGradients, Rescaling
from .row_matching import Match, match_rows
from .runs import Trainer, TrainingRun, WatchedTraining
from .validation import not_a_number
from .watched_score import Alteration

OTHER_IMAGINARY = -3  # times the true imaginary part of the score, in a run that must end as the true one does


def design(context: CheckContext[WatchedTraining]) -> Finding:
    trainer, run = context.pilot.trainer, context.pilot.first
    _require_real_weights(run)
    _require_v(trainer, run)
    match = _require_the_rows(trainer, run)
    gradients = OutputGradients.of(run, match)
    if Rescaling.of(run) is None:
        raise _wrong_loss(gradients)
    compared = "The gradient that came back into it was that of the real part of the loss."
    seen = _require_real_part(trainer, run) if gradients is None else compared
    if run.watch.stale_gradient:
        raise NOT_CLEARED.failure("The optimiser got the last step's gradient again, on top of the new one.")

    inputs = "W + iV" if match.map.is_identity else "W + iV, rescaled,"
    warm_start = run.watch.corrected.index(True)
    opening = f"After {warm_start:,} uncorrected calls, the" if warm_start else "The"
    return Finding(
        Verdict.PASS,
        f"{opening} model saw {inputs} in each of {sum(run.watch.corrected):,} calls. {seen}",
        evidence={"inputs that were matched to rows": len(run.seen)},
        scope=trainer.scope(run, "one run"),
    )


def _require_real_weights(run: TrainingRun) -> None:
    if run.watch.complex_weights or np.nan_to_num(run.theta.imag).any():
        raise COMPLEX_PARAMETERS.failure(
            "The loop trains complex parameters: their imaginary parts move, and learn to cancel V."
        )


def _require_v(trainer: Trainer, run: TrainingRun) -> None:
    """From the first call that has V, every step must have it."""
    corrected = run.watch.corrected
    if not corrected:
        message = "The loop never trained the model that it was given, so nothing could be seen."
        raise Decided(Verdict.INCONCLUSIVE, message, "Use the first argument of train, and no other copy of the model.")
    if not any(corrected):
        raise NO_V.failure("The model's input has no imaginary part: the loop makes no correction.")
    missed = corrected[corrected.index(True) :].count(False)
    if missed and trainer.noise.per_row:  # a batch may hold only rows without error
        missed = _missed_on_noisy_rows(trainer, run)
    # Where gradients are not seen, a call on real rows may only be there to log the loss.
    message = f"In {missed:,} of {len(corrected):,} calls the model's input has no imaginary part."
    if missed and (run.watch.sees_gradients or (run.model is None and _steps_without_v(trainer, run, message))):
        raise NO_V.failure(message)


def _steps_without_v(trainer: Trainer, run: TrainingRun, opening: str) -> bool:
    """Whether a NumPy loop steps along its answers on real rows, after any warm start. Raises Decided if in doubt."""

    def lacks_v(watch: Watch) -> bool:
        return not watch.corrected[-1] and any(watch.corrected)

    if trainer.ignores(run, lacks_v) or not np.isfinite(run.theta).all():
        return False
    with_nan = trainer.altered(run, Alteration(not_a_number, lacks_v))
    if with_nan is None or not np.isfinite(with_nan.theta).all():
        return True
    if not _is_reproduced(run, with_nan):  # so the first run could not have ended the same
        return False
    raise Decided(
        Verdict.INCONCLUSIVE,
        f"{opening} Their answers change the result, but NaN in them does not reach it. So the loop either steps "
        "along them and skips a step that is not finite, or uses them only to decide when to stop.",
        f"{NO_V.advice} Compute a validation loss without the score.",
    )


def _missed_on_noisy_rows(trainer: Trainer, run: TrainingRun) -> int:
    """The calls without V after any warm start, or 0 if none of their rows has an error."""
    without_v = [call for call in run.watch.calls[run.watch.corrected.index(True) :] if not call.q.imag.any()]
    match = match_rows(np.concatenate([call.q.real for call in without_v]), run.rows.z) if without_v else None
    return len(without_v) if match is None or trainer.noise.factor[match.positions].any() else 0


def _require_the_rows(trainer: Trainer, run: TrainingRun) -> Match:
    if run.match is not None:
        return run.match
    if not np.isfinite(run.seen).all():
        raise INPUT_NOT_FINITE.failure("The model's input is not finite.")
    message = "The real part of the model's input is not the rows w, nor any shift and rescaling of them."
    if shows_complex_randn(trainer.noise, run):
        raise COMPLEX_RANDN.failure(message)
    if len(distinct_rows(run.seen.real)) < len(run.rows):
        raise Decided(
            Verdict.INCONCLUSIVE,
            "The model's inputs were not recognised as rows of w. The loop trains on only some of them, and has either "
            "mixed their columns or changed them in a way that is not linear.",
            "Rescale each column by itself, or do the rest inside the model, where it comes after V is added.",
        )
    raise NOT_THE_ROWS.failure(message)


def _wrong_loss(gradients: OutputGradients | None) -> Decided:
    """The failure of a loop whose responses or gradients no rescaling of y explains."""
    if gradients is None:
        return RESPONSES_OUT_OF_STEP.failure("The responses are not those of the rows that they came with.")
    opening = "The gradient that comes back into the model is not that of the real part of the problem's loss."
    if gradients.seen.any() and not gradients.seen.imag.any():
        what = "It is real: the loop takes .real of the output before the loss, which removes the correction."
    elif gradients.seen.any() and _is_of_a_modulus(gradients):
        what = "The loop takes abs before or within the loss, which adds V's variance where it should subtract it."
    else:
        return ANOTHER_LOSS.failure(opening)
    return NOT_THE_REAL_PART.failure(f"{opening} {what}")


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
        if (weights.real < 0).any():
            raise NOT_THE_REAL_PART.failure(
                f"{message}: some rows' losses count negatively, as under abs or a reversed sign."
            )
        return "The gradient that was taken was that of the real part of the loss."
    if run.model is None:
        if changed := _uses_the_imaginary_part(trainer, run):
            what = "The loop uses the imaginary part of the score, as abs would, where it should take .real alone."
            raise NOT_THE_REAL_PART.failure(what)
        if changed is not None:
            return "Only the real part of the score moved θ."
    return "What became of the gradient could not be seen."


def _is_real(values: Array) -> bool:
    """To within the rounding of single precision."""
    finite = values[np.isfinite(values)]
    return bool((np.abs(finite.imag) <= ROUNDING_ALLOWANCE * SINGLE * np.abs(finite)).all())


def _uses_the_imaginary_part(trainer: Trainer, run: TrainingRun) -> bool | None:
    """Of a NumPy score. None if that cannot be told, because the loop cannot be reproduced."""

    def with_another(answer: Array) -> Array:
        return answer if np.isrealobj(answer) else np.real(answer) + OTHER_IMAGINARY * 1j * np.imag(answer)

    if (again := trainer.altered(run, Alteration(with_another))) is None:
        return True
    if not _is_reproduced(run, again):
        return None
    return not np.allclose(again.theta, run.theta, rtol=ROUNDING, atol=0, equal_nan=True)


def _is_reproduced(run: TrainingRun, again: TrainingRun) -> bool:
    """Whether the seed fixes the loop's random numbers, as far as its first input shows."""
    return np.array_equal(again.calls[0].q, run.calls[0].q)


WIRING = Check(
    "wiring",
    "The model sees W + iV, and the optimiser gets the gradient of the real part of the loss.",
    design,
    prerequisite=True,
)
