"""What the theorems assume, tested by the standard checks' own code before a theorem's check may pass.

Short runs cannot show that a premise holds: a bias that stalls long runs is lost in the noise of the first steps.
Where a theorem says nothing about a problem, its check is skipped. Where a fault makes the conclusion false, as a
biased gradient does, the check fails.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...pilot.pilot import Pilot
from ...results import Verdict, worst
from ...solving.stability import Stability
from ..check import Check, CheckContext, Decided, Experiment, Finding, Sample
from ..near_optimum.given_optimum import GivenOptimum
from ..noises import affordable_noise, one_family
from ..optimum import strongly_convex_optimum
from ..score.counterexamples.visited import steepest_growth
from ..score.growth import heavy_tails
from ..score.identity import IDENTITY
from ..setting import Setting

UNBIASED = "the corrected gradient is unbiased"
FINITE_VARIANCE = "the gradient has finite variance"
ROOT = "optimum= is a root of the mean clean score"
# For a failure that no premise explains. A wrong optimum or a biased limit too small for them also misses a prediction.
ADVICE = (
    "If the convergence check fails too, it names the cause. Otherwise check that sample returns independent "
    "rows, drawn with the rng it is given, with no effect that the rows of one call share."
)


@dataclass(frozen=True)
class Theorem:
    """The design of a theorem's check: its ``experiment``, which passes only if the premises hold.

    They are that the corrected gradient has finite variance and no bias, that a given optimum is a root, and that SGD
    does not run away from the root. The two verdicts are for premises whose breach may or may not refute the theorem.
    """

    experiment: Callable[[Setting], Experiment]
    needs_optimum: bool = True
    if_unstable: Verdict = Verdict.FAIL
    if_infinite_variance: Verdict = Verdict.SKIPPED

    def check(self, name: str, claim: str) -> Check:
        return Check(name, claim, self.design, one_family, optional=True)

    def design(self, context: CheckContext[Pilot]) -> Finding | Experiment:
        pilot = context.pilot
        if pilot.invented:
            return Finding(Verdict.SKIPPED, "No sample was given, and this theorem is about the data's distribution.")
        if self.needs_optimum or (pilot.optimum is not None and pilot.optimum.stability is Stability.UNSTABLE):
            self._require_optimum(pilot)

        # With this noise as the problem's own, another check's code draws no random Ω.
        noise = affordable_noise(context)
        with_own_noise = context.about(replace(pilot, noise=noise))
        setting = Setting.of(with_own_noise, noise)
        # As in the growth check, but for poles: one that biases nothing is too far out for any run to meet.
        steepest, advice = steepest_growth(setting), "The growth check says more."
        if steepest.diverges(2):
            message = "The variance is infinite at this noise, so no σ² bounds it."
            return Finding(self.if_infinite_variance, message, advice)
        doubt = heavy_tails(setting, steepest) if steepest.converges(2) else "The score overflows within reach."
        if doubt:
            return _unmet(FINITE_VARIANCE, Finding(Verdict.INCONCLUSIVE, doubt, advice))
        identity = IDENTITY.design(with_own_noise)
        if isinstance(identity, Finding) and identity.verdict is not Verdict.PASS:
            return _unmet(UNBIASED, Finding(identity.verdict, identity.message, identity.advice))

        experiment = self.experiment(Setting.of(context, noise))
        if isinstance(identity, Experiment):
            experiment = WithPremise(experiment, UNBIASED, identity)
        if (given := pilot.problem.optimum) is None:
            return experiment
        return WithPremise(experiment, ROOT, GivenOptimum(pilot, given, context.effort, Finding(Verdict.PASS, "")))

    def _require_optimum(self, pilot: Pilot) -> None:
        try:
            strongly_convex_optimum(pilot)
        except Decided as decided:
            verdict = self.if_unstable if decided.finding.verdict is Verdict.FAIL else Verdict.SKIPPED
            reason = f"This check works around a strongly convex optimum. {decided.finding.message}"
            raise Decided(verdict, reason, decided.finding.advice) from None


@dataclass
class WithPremise(Experiment):
    """A theorem's experiment, simulated together with that of a premise. Their samples must have no key in common."""

    theorem: Experiment
    statement: str
    premise: Experiment

    def __post_init__(self) -> None:
        theorem, premise = self.theorem, self.premise
        self.first_size, self.largest_size = theorem.first_size, theorem.largest_size
        # The premise's replicates for each of the theorem's, so that no sample is smaller than in its own check.
        self.multiple = 1 + max(premise.first_size // self.first_size, premise.largest_size // self.largest_size)
        self.values_per_replicate = max(theorem.values_per_replicate, self.multiple * premise.values_per_replicate)

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        return dict(**self.theorem.simulate(size, rng), **self.premise.simulate(self.multiple * size, rng))

    def judge(self, sample: Sample, level: float) -> Finding:
        theorem, premise = self.theorem.judge(sample, level), _unmet(self.statement, self.premise.judge(sample, level))
        return theorem if theorem.verdict is worst([theorem.verdict, premise.verdict]) else premise


def _unmet(premise: str, finding: Finding) -> Finding:
    state = "fails" if finding.verdict is Verdict.FAIL else "could not be shown"
    return replace(finding, message=f"The theorem's premise that {premise} {state}. {finding.message}")
