"""Claim: the loop ends where it would on clean rows.

No theorem covers Adam, early stopping or many epochs. So the loop itself is run three ways, on the same seed: on clean
rows, on noisy rows with V removed, and as written. Three things are asked of the runs as written.

- None collapses. The theory needs a fresh W at every step. Over many epochs on rows that were noised once the corrected
  loss may have no lower bound, and a loop that is right in every step is then ruined in some runs.
- They leave little of the bias, which is the way from the clean runs' predictions to the uncorrected ones'. A loop may
  pass by its loss instead, if that is as low as on clean rows, or if a floor is to blame, which keeps some bias on
  purpose. The loop is then run without its floor too, and must either remove the bias or reach a higher loss.
- Their clean loss is no higher than without V. That covers the variance of the correction, and any other bias.
"""

from dataclasses import replace

import numpy as np

from ...._util.arrays import Array
from ....results import Chart, Mark, Series, Verdict
from ....stats.budget import LOOKS, TAIL_ALLOWANCE
from ....stats.estimates import critical_value
from ...check import Check, CheckContext, Finding
from ..mistakes import BIAS_IS_LEFT, COLLAPSE, WORSE_THAN_NOTHING
from .arms import ARMS, AS_WRITTEN, CLEAN, UNCORRECTED, WITHOUT_FLOOR, ThreeArms
from .runs import WatchedTraining

TOLERANCE = 0.25  # of the bias: a sound network that stops long before it converges leaves a tenth
REPLICATES = (6, 12, 24, 48, 96)  # at each look
COLLAPSED = 10  # times the whole range of the losses without V: a run that ends so far above them is no chance
BETTER_WITH_NOISE = (
    "With V removed it does better than on clean rows. If it weights rows or classes, put the weights into the "
    "problem's loss, as a part of y. Otherwise it makes a second correction beside V, or it stops long before it "
    "converges, and the noise only lengthens its steps."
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
        rate = 1 - 0.05 ** (1 / runs)
        rare = f"None of {runs} runs collapsed, so with 95% confidence fewer than {rate:.0%} of all runs do."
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
    controls = arms.outcomes(CLEAN, count) + arms.outcomes(UNCORRECTED, count)
    seen = next((outcome.refusal.message for outcome in controls if outcome.refusal), "")
    message = f"Even without V the loop diverges or does not learn, so there is no comparison. {seen}"
    advice = "Check the step size and the sign, and return the weights for the inputs that the model was shown."
    return Finding(Verdict.INCONCLUSIVE, message.strip(), advice)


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
    share = arms.share_left(AS_WRITTEN, count)
    low, high = share.interval(level)
    clean, uncorrected, written = (arms.losses(arm, count).mean(axis=1) for arm in ARMS)
    cost, harm, excess = uncorrected - clean, written - uncorrected, written - clean
    figures = (
        f"{_removed(share.estimate, low, high)} The {_loss_name(arms)} is {written.mean():.4g} as written, "
        f"{uncorrected.mean():.4g} with V removed, and {clean.mean():.4g} after training on clean rows."
    )
    by_share = Finding(Verdict.INCONCLUSIVE, figures, shortfall=np.inf)
    if np.isfinite(high):
        by_share = replace(
            by_share,
            estimate=share.estimate,
            tolerance=TOLERANCE,
            units="of the bias",
            charts=(_share_chart(share.estimate, low, high),),
            shortfall=((high - low) / 2 / (TOLERANCE - abs(share.estimate))) ** 2,
        )

    suspects_floor = arms.pilot.first.watch.has_floor and high > TOLERANCE
    unfloored = WITHOUT_FLOOR if suspects_floor else AS_WRITTEN
    own_share = arms.share_left(unfloored, count)
    # The loss that the floor saves. It is capped, or one run that collapses would hide that in its variance.
    saved = np.minimum(arms.losses(unfloored, count).mean(axis=1), uncorrected) - written
    is_biased = all(part.exceeds(TOLERANCE, failing_level) for part in (share, own_share)) and saved.mean() <= 0

    # V that the loop uses outside the model stays in the clean runs, which may then be the ones that are off.
    if is_biased and (excess.mean() > 0 or not arms.knows_the_loss):
        return replace(by_share, verdict=Verdict.FAIL, advice=BIAS_IS_LEFT.advice, cause=BIAS_IS_LEFT.cause)
    # Weights on rows move the optimum, and the noise may then lower the loss. So the excess must outweigh either sign.
    if arms.knows_the_loss and all(_is_positive(part, failing_level) for part in (harm, excess + cost)):
        return WORSE_THAN_NOTHING.failure(f"The loop ends worse than with no correction. {figures}").finding
    if harm.mean() > 0:
        message = f"The loop ends no better than with no correction. {figures}"
        advice = BETTER_WITH_NOISE if _is_positive(-cost, level) else WORSE_THAN_NOTHING.advice
        return Finding(Verdict.INCONCLUSIVE, message, advice, shortfall=np.inf)

    helps = _is_positive(-harm, level)
    is_no_worse = helps or (arms.knows_the_loss and _is_positive(TOLERANCE * cost - harm, level))
    if max(-low, high) <= TOLERANCE and is_no_worse:
        return replace(by_share, verdict=Verdict.PASS)
    if helps and suspects_floor and (own_share.estimate < min(low, TOLERANCE) or _is_positive(saved, level)):
        return Finding(Verdict.PASS, f"{figures} Its floor keeps some bias on purpose, so the lower loss decides.")
    # Near an optimum, the loss grows as the square of the bias.
    if helps and arms.knows_the_loss and _is_positive(TOLERANCE**2 * cost - excess, level):
        return Finding(Verdict.PASS, f"{figures} It passes by that loss, as low as on clean rows.")
    return replace(
        by_share,
        message=f"{figures} A pass needs no higher loss, and at most {TOLERANCE:.0%} of the bias left unless a floor "
        f"is to blame. {count} seeds do not show that.",
        advice="Raise the effort, or train on more rows, or until the loop settles.",
    )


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


def _share_chart(left: float, low: float, high: float) -> Chart:
    series = Series(AS_WRITTEN, "measured", (0.0,), (left,), (low,), (high,), "the test's interval")
    marks = (
        Mark("as on clean rows", "y", 0.0),
        Mark("as with no correction", "y", 1.0),
        Mark("tolerance", "y", -TOLERANCE, TOLERANCE),
    )
    return Chart("The bias that is left", "", "share of the bias", (series,), marks, categories=(AS_WRITTEN,))


def _losses_chart(arms: ThreeArms, count: int) -> Chart:
    losses = np.array([arms.losses(arm, count) for arm in ARMS])
    mean, low, high = (tuple(summary(losses, axis=(1, 2)).tolist()) for summary in (np.mean, np.min, np.max))
    return Chart(
        "Loss on clean rows, after training three ways",
        "how the loop was run",
        "mean loss on clean rows",
        (Series("clean loss", "measured", (0.0, 1.0, 2.0), mean, low, high, "range over the runs"),),
        log_y=bool(0 < 10 * losses.min() < losses.max()),
        categories=ARMS,
    )


CONVERGENCE = Check("convergence", "The loop ends where it would on clean rows.", design)
