"""Claim: the loop ends where it would on clean rows.

No theorem covers Adam, early stopping or many epochs. So the loop itself is run three ways, on the same seed: on clean
rows, on noisy rows with V removed, and as written. Three things are asked of the runs as written.

- None collapses. The theory needs a fresh W at every step. Over many epochs on rows that were noised once the corrected
  loss may have no lower bound, and a loop that is right in every step is then ruined in some runs.
- They leave little of the bias, which is the way from the clean runs' predictions to the uncorrected ones'. A loop may
  pass by its loss instead, if that is as low as on clean rows, or if it has a floor, which keeps some bias on purpose.
- Their clean loss is no higher than without V. That covers the variance of the correction, and any other bias.
"""

from dataclasses import replace

import numpy as np

from ...._util.arrays import Array
from ....results import Chart, Mark, Role, Series, Verdict
from ....stats.budget import LOOKS, TAIL_ALLOWANCE
from ....stats.estimates import critical_value
from ...check import Check, CheckContext, Finding
from ..mistakes import BIAS_IS_LEFT, COLLAPSE, WORSE_THAN_NOTHING
from .arms import ARMS, AS_WRITTEN, CLEAN, UNCORRECTED, ThreeArms
from .runs import WatchedTraining
from .share import ShareLeft

TOLERANCE = 0.25  # of the bias: a sound network that stops long before it converges leaves a tenth
REPLICATES = (6, 12, 24, 48, 96)  # at each look
COLLAPSED = 10  # times the whole range of the losses without V: a run that ends so far above them is no chance
BETTER_WITH_NOISE = (
    "With V removed it does better than on clean rows. So it makes a second correction beside V, or it stops long "
    "before it converges, and the noise only lengthens its steps."
)


def design(context: CheckContext[WatchedTraining]) -> Finding:
    arms, effort = ThreeArms(context.pilot, context.rng), context.effort
    # There is no second sample to confirm a failure, so the case's whole error budget is split over the looks.
    failing_level = LOOKS * TAIL_ALLOWANCE * context.level**2 / len(REPLICATES)
    for count in REPLICATES:
        runs = count
        if finding := _without_comparison(arms, count) or _collapse(arms, count):
            break
        finding = _compared(arms, count, context.level, failing_level)
        is_hopeless = count >= effort.training_most_replicates and count * finding.shortfall > max(REPLICATES)
        if finding.verdict is Verdict.PASS:
            # Further runs look for a collapse. Only its own controls can show that a bad one is not due to its seed.
            runs, worst = max(count, effort.training_least_runs), _controls(arms, count).max()
            if all(arms.outcome(AS_WRITTEN, k).loss <= worst for k in range(count, runs)):
                break
        elif finding.verdict is Verdict.FAIL or is_hopeless:
            break
    assert finding is not None

    if finding.verdict is Verdict.PASS:
        rare = f"It collapsed at none of {runs} seeds, so with 95% confidence at under {1 - 0.05 ** (1 / runs):.0%}."
        finding = replace(finding, message=f"{finding.message} {rare}")
    evidence = {f"clean loss, {arm}": arms.losses(arm, count).mean() for arm in ARMS}
    return replace(
        finding,
        evidence={**evidence, "seeds with all three ways": count, "seeds as written": runs},
        charts=(*finding.charts, _losses_chart(arms, count)),
        scope=arms.trainer.scope(context.pilot.first, f"{count} seeds, three ways"),
    )


def _controls(arms: ThreeArms, count: int) -> Array:
    return np.append(arms.losses(CLEAN, count), arms.losses(UNCORRECTED, count))


def _without_comparison(arms: ThreeArms, count: int) -> Finding | None:
    """A loop that starts at the optimum gains nothing, but only one that climbs raises most rows' losses."""
    if np.isfinite(_controls(arms, count)).all() and -arms.gains.mean() < TOLERANCE * arms.gains.std():
        return None
    refusals = (outcome.refusal for arm in (CLEAN, UNCORRECTED) for outcome in arms.outcomes(arm, count))
    seen = next((refusal.message for refusal in refusals if refusal), "")
    message = f"Even without V the loop diverges or does not learn, so there is no comparison. {seen}"
    return Finding(Verdict.INCONCLUSIVE, message.strip(), "Check the step size and the sign.")


def _collapse(arms: ThreeArms, count: int) -> Finding | None:
    controls, losses = _controls(arms, count), arms.losses(AS_WRITTEN, count)
    if not (collapses := np.count_nonzero(losses > controls.max() + COLLAPSED * np.ptp(controls))):
        return None
    worst = arms.outcomes(AS_WRITTEN, count)[losses.argmax()]
    opening = f"With the correction the loop collapses in {collapses} of {losses.size} runs."
    if error := worst.refusal:
        message = f"{opening} {error.message}"
        return Finding(Verdict.FAIL, message, error.advice, cause=error.cause, locations=error.locations)
    reached = f"reaches {worst.loss:.4g}" if np.isfinite(worst.loss) else "is not finite"
    seen = f"{opening} The {_loss_name(arms)} {reached}, where without V it is at most {controls.max():.4g}."
    return COLLAPSE.failure(seen).finding


def _compared(arms: ThreeArms, count: int, level: float, failing_level: float) -> Finding:
    share = ShareLeft.of(*(arms.predictions(arm, count) for arm in ARMS))
    clean, uncorrected, written = (arms.losses(arm, count).mean(axis=1) for arm in ARMS)
    cost, harm, excess = uncorrected - clean, written - uncorrected, written - clean
    has_floor, (low, high) = arms.pilot.first.watch.has_floor, share.interval(level)
    figures = (
        f"{_removed(share.estimate, low, high)} The {_loss_name(arms)} is {written.mean():.4g} as written, "
        f"{uncorrected.mean():.4g} with V removed, and {clean.mean():.4g} after training on clean rows."
    )

    def finding(verdict: Verdict, message: str, advice: str = "", cause: str = "", by_loss: bool = False) -> Finding:
        plain = Finding(verdict, message, advice, cause=cause, shortfall=np.inf)
        if not np.isfinite(high):
            return plain
        tolerance = None if by_loss or has_floor else TOLERANCE
        return replace(
            plain,
            estimate=share.estimate,
            tolerance=tolerance,
            units="of the bias",
            charts=(_share_chart(share.estimate, low, high, tolerance),),
            shortfall=((high - low) / 2 / (tolerance - abs(share.estimate))) ** 2 if tolerance else np.inf,
        )

    surely_low, surely_high = share.interval(failing_level)
    # V that the loop uses outside the model stays in the clean runs, which may then be the ones that are off.
    if not has_floor and max(surely_low, -surely_high) > TOLERANCE and (excess.mean() > 0 or not arms.knows_the_loss):
        return finding(Verdict.FAIL, figures, BIAS_IS_LEFT.advice, BIAS_IS_LEFT.cause)
    if arms.knows_the_loss and _is_positive(harm, failing_level) and _is_positive(excess, failing_level):
        message = f"The loop ends worse than with no correction. {figures}"
        return finding(Verdict.FAIL, message, WORSE_THAN_NOTHING.advice, WORSE_THAN_NOTHING.cause, by_loss=True)
    if harm.mean() > 0:
        message = f"The loop ends no better than with no correction. {figures}"
        advice = BETTER_WITH_NOISE if _is_positive(-cost, level) else WORSE_THAN_NOTHING.advice
        return finding(Verdict.INCONCLUSIVE, message, advice, by_loss=True)

    helps = _is_positive(-harm, level)
    is_no_worse = helps or (arms.knows_the_loss and _is_positive(TOLERANCE * cost - harm, level))
    if max(-low, high) <= TOLERANCE and is_no_worse:
        return finding(Verdict.PASS, figures)
    if helps and has_floor:
        return finding(Verdict.PASS, f"{figures} A floor keeps some bias on purpose, so the lower loss decides.")
    # Near an optimum, the loss grows as the square of the bias.
    if helps and arms.knows_the_loss and _is_positive(TOLERANCE**2 * cost - excess, level):
        return finding(Verdict.PASS, f"{figures} It passes by that loss, as low as on clean rows.", by_loss=True)
    due = "a surely lower loss" if has_floor else f"at most {TOLERANCE:.0%} of the bias left, and no higher loss"
    message = f"{figures} A pass needs {due}, and {count} seeds do not show that."
    return finding(Verdict.INCONCLUSIVE, message, "Raise the effort, or train on more rows, or until the loop settles.")


def _removed(left: float, low: float, high: float) -> str:
    if not np.isfinite(high):
        return "No bias from the noise shows beside the differences between runs."
    overshoot = ", so it overshoots" if high < -TOLERANCE else ""
    return f"The loop removes {1 - left:.0%} of the bias (between {1 - high:.0%} and {1 - low:.0%}){overshoot}."


def _is_positive(values: Array, level: float) -> bool:
    """Whether their mean surely is, by Student's one-sided test."""
    return bool(values.mean() > critical_value(2 * level, len(values) - 1) * values.std(ddof=1) / len(values) ** 0.5)


def _loss_name(arms: ThreeArms) -> str:
    problem = arms.trainer.problem
    return "clean loss" if problem.model or problem.loss else "clean loss, up to a constant,"


def _share_chart(left: float, low: float, high: float, tolerance: float | None) -> Chart:
    series = Series(AS_WRITTEN, "measured", (0.0,), (left,), (low,), (high,), "the test's interval")
    marks = [Mark("as on clean rows", "y", 0.0), Mark("as with no correction", "y", 1.0)]
    if tolerance:
        marks.append(Mark("tolerance", "y", -tolerance, tolerance))
    return Chart("The bias that is left", "", "share of the bias", (series,), tuple(marks), categories=(AS_WRITTEN,))


def _losses_chart(arms: ThreeArms, count: int) -> Chart:
    losses = np.array([arms.losses(arm, count) for arm in ARMS])
    roles: tuple[Role, ...] = ("theory", "control", "measured")
    series = []
    for place, (arm, role, own) in enumerate(zip(ARMS, roles, losses, strict=True)):
        mean, low, high = ((float(value),) for value in (own.mean(), own.min(), own.max()))
        series.append(Series(arm, role, (float(place),), mean, low, high, "range over the runs"))
    return Chart(
        "Loss on clean rows, after training three ways",
        "how the loop was run",
        "mean loss on clean rows",
        tuple(series),
        log_y=bool(0 < 10 * losses.min() < losses.max()),
        categories=ARMS,
    )


CONVERGENCE = Check("convergence", "The loop ends where it would on clean rows.", design)
