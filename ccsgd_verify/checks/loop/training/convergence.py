"""Claim: with the correction, the loop does not give back what it would have gained without it.

No theorem covers Adam, or many epochs. So the loop itself is run three ways, on the same seed: on clean rows, on noisy
rows with V removed, and as written. Each result is scored by its loss on clean rows. The theory needs a fresh W at
every step. Over many epochs on rows that were noised once, the corrected loss of those rows may have no lower bound,
and a loop that is right in every step then ends far worse than no correction at all.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from ...._util.arrays import Array, take
from ....analysis.model_guard import require_corrected
from ....method.adapter import ScoreError
from ....method.bias_check.check import needs_check, require_unbiased
from ....method.bias_check.sample import NoisyRows
from ....problems.problem import DataRows
from ....results import Chart, Role, Series, Verdict
from ....results.causes import NOT_HOLOMORPHIC
from ....stats.budget import LOOKS, TAIL_ALLOWANCE
from ...check import Check, CheckContext, Finding
from .clean_loss import CleanLoss, Rescaling
from .responses import response_map
from .runs import Rows, Run, Trainer, WatchedTraining

MOST_GIVEN_BACK = 0.1  # of what uncorrected training gained
ONE_SIDED = 0.05  # the level at which a loss that is surely above zero must also exceed that share
RUNS = (3, 6, 12, 24, 48)  # each way, that have been made at each look
TEST_ROWS = 16_384  # of a sample, on which the clean loss is measured
CLEAN_RUNS = 3  # they only show what noise costs, and need no precision
UNITS = "of what uncorrected training gained"
OVERFITS = "overfits the noise"
ADVICE = (
    "The correction is unbiased for a fresh W at each step. Over many epochs on rows that were noised once, the "
    "corrected loss can fall without bound while the clean loss rises. Train for fewer epochs, with smaller steps or "
    "weight decay, on more rows, or with a smaller model. If the gradients are merely noisy, raise m."
)
ARMS: dict[str, Role] = {"clean rows": "theory", "uncorrected": "control", "as written": "measured"}


@dataclass(frozen=True)
class Outcome:
    """The clean loss before and after one run, and what it returned. ``refusal`` is why it could not finish."""

    start: float
    end: float
    run: Run | None = None
    rescaling: Rescaling | None = None
    refusal: str = ""


class Comparison:
    """Runs of the loop in each arm, which are added to until the verdict is clear."""

    def __init__(self, pilot: WatchedTraining, rng: np.random.Generator) -> None:
        self.trainer, self.first, self.rng = pilot.trainer, pilot.first, rng
        problem = self.trainer.problem
        data = problem.sample
        test_rows = (data.z, data.y) if isinstance(data, DataRows) else problem.draw(rng, TEST_ROWS)
        self.clean_loss = CleanLoss(problem, *test_rows)
        self.usual_rescaling = _rescaling(self.trainer, self.first)
        self.outcomes: dict[str, list[Outcome]] = {arm: [] for arm in ARMS}

    def extend_to(self, count: int) -> None:
        while (done := len(self.outcomes["as written"])) < count and not self.diverged:
            rows = self.trainer.new_rows(self.rng) if done else self.first.rows
            if done < CLEAN_RUNS:
                self.outcomes["clean rows"].append(self._outcome(replace(rows, w=rows.z), removes_v=True))
            self.outcomes["uncorrected"].append(self._outcome(rows, removes_v=True))
            self.outcomes["as written"].append(self._outcome(rows, removes_v=False, run=None if done else self.first))

    def _outcome(self, rows: Rows, *, removes_v: bool, run: Run | None = None) -> Outcome:
        assert self.usual_rescaling is not None
        rescales = not self.usual_rescaling.is_identity
        try:
            run = run or self.trainer.run(rows, removes_v=removes_v, records=rescales)
        except ScoreError as error:
            return Outcome(np.nan, np.inf, refusal=error.message)
        rescaling = (_rescaling(self.trainer, run) if rescales else None) or self.usual_rescaling
        start, end = (self.clean_loss(theta, rescaling) for theta in (self.trainer.problem.theta0, run.theta.real))
        return Outcome(start, end, replace(run, watch=replace(run.watch, calls=[], finishers=[])), rescaling)

    def losses(self, arm: str) -> Array:
        return np.array([outcome.end for outcome in self.outcomes[arm]])

    @property
    def diverged(self) -> str | None:
        """The arm in which a run has diverged, if any. That the uncorrected one has says nothing of the correction."""
        return next((arm for arm in ("uncorrected", "as written") if np.isinf(self.losses(arm)).any()), None)

    @property
    def start(self) -> float:
        return float(np.mean([outcome.start for outcome in self.outcomes["uncorrected"]]))

    @property
    def gain(self) -> float:
        """What uncorrected training gained. A loop that starts near the optimum gains nothing, and loses to noise."""
        uncorrected, clean = self.losses("uncorrected").mean(), self.losses("clean rows").mean()
        return float(np.fmax(self.start - uncorrected, uncorrected - clean))

    @property
    def given_back(self) -> Array:
        """By each run, as a share of the gain."""
        return np.asarray((self.losses("as written") - self.losses("uncorrected")) / self.gain)


def design(context: CheckContext[WatchedTraining]) -> Finding:
    comparison = Comparison(context.pilot, context.rng)
    if comparison.usual_rescaling is None:
        return Finding(Verdict.INCONCLUSIVE, "Not run, because the loop's inputs were not recognised.", "See wiring.")
    # There is no second sample to confirm a failure, so the case's whole error budget is split over the looks.
    failing_level = LOOKS * TAIL_ALLOWANCE * context.level**2 / len(RUNS)
    for count in (count for count in RUNS if count >= context.effort.training_least_runs):
        comparison.extend_to(count)
        finding = _judged(comparison, context.level, failing_level)
        if finding.verdict is not Verdict.INCONCLUSIVE or not np.isfinite(finding.shortfall):
            break
        # A loop that seems to fail is worth the further runs that will prove it.
        if count >= context.effort.training_most_runs and not _seems_to_fail(comparison.given_back):
            break
    if finding.verdict is Verdict.PASS:
        finding = _biased_when_trained(comparison) or finding
    count = len(comparison.outcomes["as written"])
    scope = comparison.trainer.scope(comparison.first, f"{count} runs each way")
    evidence = {f"clean loss, {arm}": float(comparison.losses(arm).mean()) for arm in ARMS}
    evidence |= {"clean loss, before training": comparison.start, "runs each way": count}
    return replace(finding, evidence=evidence, charts=(_chart(comparison),), scope=scope)


def _judged(comparison: Comparison, passing_level: float, failing_level: float) -> Finding:
    clean, uncorrected, corrected = (float(comparison.losses(arm).mean()) for arm in ARMS)
    measure = "loss" if comparison.clean_loss.loss else "loss, less its value at theta0,"
    losses = (
        f"The clean {measure} is {corrected:.4g} as written, {uncorrected:.4g} with V removed, and {clean:.4g} after "
        "training on clean rows."
    )
    if (arm := comparison.diverged) == "as written":
        message = f"With the correction the loop diverges. {comparison.outcomes[arm][-1].refusal or losses}"
        return Finding(Verdict.FAIL, message, ADVICE, cause=OVERFITS)
    if arm is not None or not comparison.gain > 0:
        refusal = comparison.outcomes["uncorrected"][-1].refusal
        message = f"Even without the correction the loop does not learn, so there is no comparison. {refusal or losses}"
        return Finding(Verdict.INCONCLUSIVE, message, "Check the step size and the sign.", shortfall=np.inf)

    # Capped, so that one wild run does not make the interval useless.
    shares = np.clip(comparison.given_back, -1, 1)
    mean, margin = float(shares.mean()), _margin(shares, ONE_SIDED)
    finding = Finding(Verdict.PASS, "", estimate=mean, tolerance=MOST_GIVEN_BACK, units=UNITS, one_sided=True)
    # Harm is proven on a scale that is logarithmic for large shares, where capped ones would show no spread at all.
    harm = np.arcsinh(comparison.given_back / MOST_GIVEN_BACK)
    if _seems_to_fail(shares) and harm.mean() > _margin(harm, failing_level):
        message = f"The correction gives back {'all' if mean == 1 else f'{mean:.0%}'} {UNITS}. {losses}"
        return replace(finding, verdict=Verdict.FAIL, message=message, advice=ADVICE, cause=OVERFITS)
    if mean + _margin(shares, passing_level) <= MOST_GIVEN_BACK:
        effect = "helps" if mean < -margin else "makes no clear difference"
        effect = f"hurts a little: it gives back {mean:.1%} {UNITS}" if mean > margin else effect
        return replace(finding, message=f"The correction {effect}. {losses}")
    message = f"The correction gives back {mean:.0%} ± {margin:.0%} {UNITS}, which is too vague to judge. {losses}"
    return replace(finding, verdict=Verdict.INCONCLUSIVE, message=message, advice=f"Raise the effort. {ADVICE}")


def _seems_to_fail(given_back: Array) -> bool:
    shares = np.clip(given_back, -1, 1)
    return bool(shares.mean() - _margin(shares, ONE_SIDED) > MOST_GIVEN_BACK)


def _margin(values: Array, level: float) -> float:
    """From the mean to Student's one-sided bound at this level."""
    return float(-stdtrit(len(values) - 1, level) * values.std(ddof=1) / len(values) ** 0.5)


def _biased_when_trained(comparison: Comparison) -> Finding | None:
    """A sound loop still misleads if the model is not holomorphic at the weights that it reaches."""
    outcome, problem, noise = comparison.outcomes["as written"][0], comparison.trainer.problem, comparison.trainer.noise
    assert outcome.run is not None
    assert outcome.rescaling is not None
    w, y = outcome.rescaling(outcome.run.rows.w, outcome.run.rows.y)
    sample = NoisyRows.of(w[None], take(y, None), noise.with_factor(outcome.rescaling.inputs.matrix.T @ noise.factor))
    try:
        if problem.model is not None:
            require_corrected(problem.model, outcome.run.theta.real, sample)
        elif needs_check(problem.score, noise):
            require_unbiased(comparison.clean_loss.score, outcome.run.theta.real, sample)
    except ScoreError as error:
        message = f"The loop is sound, but its model is not, at the weights that it returned. {error.message}"
        return Finding(Verdict.FAIL, message, error.advice, cause=NOT_HOLOMORPHIC, locations=error.locations)
    return None


def _rescaling(trainer: Trainer, run: Run) -> Rescaling | None:
    responses = run.match and response_map(trainer.problem.model, run, run.match)
    return Rescaling(run.match.map, responses) if run.match and responses else None


def _chart(comparison: Comparison) -> Chart:
    series = []
    for place, (arm, role) in enumerate(ARMS.items()):
        losses = comparison.losses(arm)
        mean, low, high = ((float(summary),) for summary in (losses.mean(), losses.min(), losses.max()))
        series.append(Series(arm, role, (float(place),), mean, low, high, "range over the runs"))
    everything = np.concatenate([comparison.losses(arm) for arm in ARMS])
    is_wide = bool(everything.min() > 0 and everything.max() > 10 * everything.min())
    return Chart(
        "Loss on clean rows, after training three ways",
        "how the loop was run",
        "mean loss on clean rows",
        tuple(series),
        log_y=is_wide,
        categories=tuple(ARMS),
    )


CONVERGENCE = Check(
    "convergence",
    "On clean rows, training with the correction neither diverges nor gives back what training without it gains.",
    design,
)
