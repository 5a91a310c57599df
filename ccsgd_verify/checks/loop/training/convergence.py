"""Claim: with the correction, the loop does not give back what it would have gained without it.

No theorem covers Adam, or many epochs. So the loop itself is run three ways, on the same seed: on clean rows, on noisy
rows with V removed, and as written. Each result is scored by its loss on clean rows. The theory needs a fresh W at
every step. Over many epochs on rows that were noised once, the corrected loss of those rows may have no lower bound,
and a loop that is right in every step then ends far worse than no correction at all.
"""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np

from ...._util.arrays import Array
from ....method.adapter import ScoreError
from ....results import Chart, Role, Series, Verdict
from ....results.causes import NOT_HOLOMORPHIC
from ....stats.budget import LOOKS, TAIL_ALLOWANCE
from ....stats.estimates import critical_value
from ....subjects.rows import Rows
from ....validity.examination import examine
from ....validity.model_guard import examine_model
from ....validity.samples import sample_of
from ....validity.score_guard import ScoreGuard
from ...check import Check, CheckContext, Finding
from ..mistakes import NO_V, NOT_THE_REAL_PART
from .clean_loss import CleanLoss
from .responses import Rescaling
from .runs import WatchedTraining

MOST_GIVEN_BACK = 0.1  # of what uncorrected training gained
ONE_SIDED = 0.05  # the level at which a loss that is surely above zero must also exceed that share
RUNS = (3, 6, 12, 24, 48)  # each way, that have been made at each look
LEAST_COUNTED = 0.01  # of the gain since theta0, where the loss is known only up to a constant
CONVERTED = 0.02  # of the gain: a returned θ that is so much worse than the last one tried may be in other units
TEST_ROWS = 16_384  # of a sample, on which the clean loss is measured
UNITS = "of what uncorrected training gained"
OVERFITS = "overfits the noise"
ADVICE = (
    "The correction is unbiased for a fresh W at each step. Over many epochs on rows that were noised once, the "
    "corrected loss can fall without bound while the clean loss rises. Train for fewer epochs, with smaller steps or "
    "weight decay, on more rows, or with a smaller model. If the gradients are merely noisy, raise m."
)
ARMS: dict[str, Role] = {"clean rows": "theory", "uncorrected": "control", "as written": "measured"}


class ThreeArms:
    """Runs of the loop in each arm, which are added to until the verdict is clear.

    Attributes
    ----------
    rescaling
        What must be done to clean rows, for the weights that the first run returned.
    losses
        The clean loss of each run, by arm. For each uncorrected run, also the loss "before training" and that of a
        "constant" prediction.
    refusals
        By arm, why a run stopped. Its loss is then infinite.
    first_thetas
        By arm, the weights from the rows of the first run.
    """

    def __init__(self, pilot: WatchedTraining, rescaling: Rescaling, rng: np.random.Generator) -> None:
        self.trainer, self.first, self.first_clean, self.rng = pilot.trainer, pilot.first, pilot.clean, rng
        self.test_rows = self.trainer.clean_rows(rng, TEST_ROWS)
        self.clean_loss = CleanLoss(self.trainer.problem, self.test_rows, self.first.model)
        self.rescaling = rescaling.undone if self._is_converted_back(rescaling) else rescaling
        self.losses: defaultdict[str, list[float]] = defaultdict(list)
        self.refusals: dict[str, str] = {}
        self.first_thetas: dict[str, Array] = {}

    def _is_converted_back(self, rescaling: Rescaling) -> bool:
        """A NumPy loop may convert θ back to the data's units, and it then suits the rescaled rows no longer."""
        last, returned, start = self.first.watch.last_theta, self.first.theta.real, self.trainer.problem.theta0
        if rescaling.is_identity or last.shape != returned.shape:
            return False
        at_start, at_last, at_end = (self.clean_loss(at, rescaling(self.test_rows)) for at in (start, last, returned))
        raw_start, raw_end = (self.clean_loss(at, self.test_rows) for at in (start, returned))
        suits_raw_rows = raw_end < (at_end if rescaling.responses.is_identity else raw_start)
        return suits_raw_rows and at_end - at_last > CONVERTED * abs(at_start - at_last)

    def extend_to(self, count: int) -> None:
        """Adds runs until there are so many each way, or one has diverged. The arms share their rows and seeds."""
        while (done := len(self.losses["as written"])) < count and not self.diverged:
            clean = self.trainer.clean_rows(self.rng) if done else self.first_clean
            rows, seed = self.trainer.noised(clean, self.rng) if done else (self.first.rows, self.first.seed)
            if done < min(RUNS):  # these only show what noise costs, and need no more than a first look
                self._add_run("clean rows", clean, seed)
            self._add_run("uncorrected", rows, seed)
            self._add_run("as written", rows, seed)

    def _add_run(self, arm: str, rows: Rows, seed: int) -> None:
        run, rescaling = self.first, self.rescaling
        if arm != "as written" or rows is not run.rows:
            try:
                run = self.trainer.run(rows, seed, removes_v=arm != "as written", records=not rescaling.is_identity)
            except ScoreError as error:
                self.refusals[arm] = error.message
                self.losses[arm].append(np.inf)
                return
            rescaling = Rescaling.of(run) or rescaling
        self.first_thetas.setdefault(arm, run.theta)
        theta, test_rows = run.theta.real, rescaling(self.test_rows)
        clean_loss = self.clean_loss if run.model is None else replace(self.clean_loss, model=run.model)
        self.losses[arm].append(clean_loss(theta, test_rows))
        if arm == "uncorrected":
            self.losses["before training"].append(clean_loss(self.trainer.problem.theta0, test_rows))
            self.losses["constant"].append(clean_loss.of_a_constant(theta, test_rows))

    def mean(self, name: str) -> float:
        """That of some ``losses``, or NaN if there are none."""
        return float(np.mean(self.losses[name]))

    @property
    def diverged(self) -> str | None:
        """The arm in which a run has diverged, if any. That the uncorrected one has says nothing of the correction."""
        return next((arm for arm in ("uncorrected", "as written") if np.inf in self.losses[arm]), None)

    @property
    def gain(self) -> float:
        """What uncorrected training gained.

        Learning the mean of a response that is far from zero can be most of that, and would hide any harm. So no more
        counts than the gain over a constant prediction or, if that is small, than the loss that is left. A loop that
        starts near the optimum gains nothing, and is judged by what the noise costs it.
        """
        start, constant, uncorrected, clean = map(
            self.mean, ("before training", "constant", "uncorrected", "clean rows")
        )
        over_start = start - uncorrected
        left = abs(uncorrected) if self.clean_loss.loss else LEAST_COUNTED * over_start
        return float(np.fmax(min(over_start, max(constant - uncorrected, left)), uncorrected - clean))

    @property
    def given_back(self) -> Array:
        """By each run, as a share of the gain."""
        return np.subtract(self.losses["as written"], self.losses["uncorrected"]) / self.gain


def design(context: CheckContext[WatchedTraining]) -> Finding:
    if (rescaling := Rescaling.of(context.pilot.first)) is None:
        return Finding(Verdict.INCONCLUSIVE, "Not run, because the loop's inputs were not recognised.", "See wiring.")
    arms = ThreeArms(context.pilot, rescaling, context.rng)
    # There is no second sample to confirm a failure, so the case's whole error budget is split over the looks.
    failing_level = LOOKS * TAIL_ALLOWANCE * context.level**2 / len(RUNS)
    for count in (count for count in RUNS if count >= context.effort.training_least_runs):
        arms.extend_to(count)
        finding = _judged(arms, context.level, failing_level)
        if finding.verdict is not Verdict.INCONCLUSIVE or not np.isfinite(finding.shortfall):
            break
        # A loop that seems to fail is worth the further runs that will prove it.
        if count >= context.effort.training_most_runs and not _seems_to_fail(arms.given_back):
            break
    if finding.verdict is Verdict.PASS:
        finding = _biased_when_trained(arms) or _without_effect(arms) or finding
    count = len(arms.losses["as written"])
    evidence = {f"clean loss, {name}": arms.mean(name) for name in (*ARMS, "before training")}
    evidence["runs each way"] = count
    scope = arms.trainer.scope(arms.first, f"{count} runs each way")
    return replace(finding, evidence=evidence, charts=(_chart(arms),), scope=scope)


def _judged(arms: ThreeArms, passing_level: float, failing_level: float) -> Finding:
    clean, uncorrected, corrected = map(arms.mean, ARMS)
    measure = "loss" if arms.clean_loss.loss else "loss, less its value at theta0,"
    losses = (
        f"The clean {measure} is {corrected:.4g} as written, {uncorrected:.4g} with V removed, and {clean:.4g} after "
        "training on clean rows."
    )
    if arms.diverged == "as written":
        message = f"With the correction the loop diverges. {arms.refusals.get('as written', losses)}"
        return Finding(Verdict.FAIL, message, ADVICE, cause=OVERFITS)
    if arms.diverged or not arms.gain > 0:
        seen = arms.refusals.get("uncorrected", losses)
        message = f"Even without the correction the loop does not learn, so there is no comparison. {seen}"
        return Finding(Verdict.INCONCLUSIVE, message, "Check the step size and the sign.", shortfall=np.inf)

    # Capped, so that one wild run does not make the interval useless.
    shares = np.clip(arms.given_back, -1, 1)
    mean, margin = float(shares.mean()), _margin(shares, ONE_SIDED)
    finding = partial(Finding, estimate=mean, tolerance=MOST_GIVEN_BACK, units=UNITS, one_sided=True)
    # Harm is proven on a scale that is logarithmic for large shares, where capped ones would show no spread at all.
    harm = np.arcsinh(arms.given_back / MOST_GIVEN_BACK)
    if _seems_to_fail(shares) and harm.mean() > _margin(harm, failing_level):
        message = f"The correction gives back {'all' if mean == 1 else f'{mean:.0%}'} {UNITS}. {losses}"
        return finding(Verdict.FAIL, message, ADVICE, cause=OVERFITS)
    if mean + _margin(shares, passing_level) <= MOST_GIVEN_BACK:
        if mean > margin:
            effect = f"hurts a little: it gives back {mean:.1%} {UNITS}"
        else:
            effect = "helps" if mean < -margin else "makes no clear difference"
        return finding(Verdict.PASS, f"The correction {effect}. {losses}")
    message = f"The correction gives back {mean:.0%} ± {margin:.0%} {UNITS}, which is too vague to judge. {losses}"
    return finding(Verdict.INCONCLUSIVE, message, f"Raise the effort. {ADVICE}")


def _seems_to_fail(given_back: Array) -> bool:
    shares = np.clip(given_back, -1, 1)
    return bool(shares.mean() - _margin(shares, ONE_SIDED) > MOST_GIVEN_BACK)


def _margin(values: Array, level: float) -> float:
    """From the mean to Student's one-sided bound at this level."""
    return float(critical_value(2 * level, len(values) - 1) * values.std(ddof=1) / len(values) ** 0.5)


def _biased_when_trained(arms: ThreeArms) -> Finding | None:
    """A sound loop still misleads if the model is not holomorphic at the weights that it reaches."""
    model, theta, noise = arms.first.model, arms.first.theta.real, arms.trainer.noise
    rows, noise = arms.rescaling(arms.first.rows), noise.with_factor(arms.rescaling.inputs.matrix.T @ noise.factor)
    sample = sample_of(Rows.numbered(rows.z, rows.y, noise))
    try:
        if model is not None:
            examine_model(model, theta, sample, len(rows))
        else:
            score = arms.clean_loss.score
            trace = ScoreGuard.of(score, theta, rows.z, rows.y, sample.noise, len(rows)).trace
            examine(score, theta, sample, trace, len(rows), "there")
    except ScoreError as error:
        message = f"The loop is sound, but its model is not, at the weights that it returned. {error.message}"
        return Finding(Verdict.FAIL, message, error.advice, cause=NOT_HOLOMORPHIC, locations=error.locations)
    return None


def _without_effect(arms: ThreeArms) -> Finding | None:
    """Where gradients cannot be seen, a loop may show V to the model and take no step along the answer."""
    run, trainer = arms.first, arms.trainer
    if not np.array_equal(run.theta, arms.first_thetas["uncorrected"]):
        return None

    def mean_gradient(q: Array) -> Array:
        rows = arms.rescaling(Rows(q, run.rows.y))
        arguments = run.theta.real, rows.z, rows.y
        return run.model.gradient(*arguments) if run.model else arms.clean_loss.score(*arguments).mean(axis=0)

    w = run.rows.z
    v = trainer.noise.draw_v(arms.rng, (len(w),))
    if np.allclose(mean_gradient(w + 1j * v), mean_gradient(w)):  # the score is affine in z, and needs no correction
        return None
    if run.model is None and not trainer.ignores(run, lambda watch: watch.corrected[-1]):
        return None  # its steps are too coarse for V to change them, as those by the sign alone may be
    message = "The loop returns the very same weights when V is removed, so it makes no correction."
    return Finding(Verdict.FAIL, message, (NOT_THE_REAL_PART if run.model else NO_V).advice, cause=NO_V.cause)


def _chart(arms: ThreeArms) -> Chart:
    series = []
    for place, (arm, role) in enumerate(ARMS.items()):
        low, high = min(arms.losses[arm]), max(arms.losses[arm])
        series.append(Series(arm, role, (float(place),), (arms.mean(arm),), (low,), (high,), "range over the runs"))
    everything = [loss for arm in ARMS for loss in arms.losses[arm]]
    return Chart(
        "Loss on clean rows, after training three ways",
        "how the loop was run",
        "mean loss on clean rows",
        tuple(series),
        log_y=0 < 10 * min(everything) < max(everything),
        categories=tuple(ARMS),
    )


CONVERGENCE = Check(
    "convergence",
    "On clean rows, training with the correction neither diverges nor gives back what training without it gains.",
    design,
)
