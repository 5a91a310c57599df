"""What the theorems assume, tested by the standard checks' own code before a theorem's check may pass.

Short runs cannot show that a premise holds: a bias that stalls long runs is lost in the noise of the first steps.
Where a theorem says nothing about a problem, its check is skipped. Where a fault makes the conclusion false, as a
biased gradient does, the check fails.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...method.noise.base import Noise
from ...pilot.pilot import Pilot
from ...results import Verdict
from ...solving.stability import Stability
from ..check import CheckContext, Decided, Experiment, Finding, Sample
from ..noises import affordable_noise
from ..optimum import strongly_convex_optimum
from ..score.growth import heavy_tails
from ..score.identity import IDENTITY
from ..score.shared.counterexamples import steepest_growth
from ..score.shared.given_optimum import GivenOptimum

UNBIASED = "the corrected gradient is unbiased"
FINITE_VARIANCE = "the gradient has finite variance"
ROOT = "optimum= is a root of the mean clean score"


def require_sample(pilot: Pilot) -> None:
    if pilot.problem.sample is None:
        raise Decided(Verdict.SKIPPED, "No sample was given, and this theorem is about the data's distribution.")


def require_optimum(pilot: Pilot, *, if_unstable: Verdict) -> None:
    """Skips a problem with no strongly convex optimum. A root that SGD runs away from gets ``if_unstable``."""
    require_sample(pilot)
    try:
        strongly_convex_optimum(pilot)
    except Decided as decided:
        verdict = if_unstable if decided.finding.verdict is Verdict.FAIL else Verdict.SKIPPED
        reason = f"This check works around a strongly convex optimum. {decided.finding.message}"
        raise Decided(verdict, reason, decided.finding.advice) from None


def skip_if_unstable(pilot: Pilot) -> None:
    """For a check that needs no optimum, but would otherwise vouch for a score on which SGD diverges."""
    if pilot.optimum is not None and pilot.optimum.stability is Stability.UNSTABLE:
        require_optimum(pilot, if_unstable=Verdict.SKIPPED)


def design_on_premises(
    theorem: Callable[[CheckContext[Pilot], Noise], Experiment],
    context: CheckContext[Pilot],
    *,
    if_infinite_variance: Verdict = Verdict.SKIPPED,
) -> Experiment:
    """The experiment ``theorem(context, noise)``, which passes only if the premises of all the theorems hold.

    They are that the corrected gradient has finite variance and no bias, and that a given optimum is a root.
    """
    noise = affordable_noise(context)
    at_this_noise = _with_noise(context, noise)
    _require_finite_variance(at_this_noise, noise, if_infinite_variance)

    premises: dict[str, Experiment] = {}
    identity = IDENTITY.design(at_this_noise)
    if isinstance(identity, Experiment):
        premises[UNBIASED] = identity
    elif identity.verdict is not Verdict.PASS:
        unmet = _unmet(UNBIASED, identity)
        raise Decided(unmet.verdict, unmet.message, unmet.advice)
    if (optimum := context.pilot.problem.optimum) is not None:
        premises[ROOT] = GivenOptimum(context.pilot, optimum, context.effort, Finding(Verdict.PASS, ""))
    return WithPremises(theorem(context, noise), premises)


@dataclass
class WithPremises(Experiment):
    """A theorem's experiment, simulated together with those of its premises that need Monte Carlo."""

    theorem: Experiment
    premises: dict[str, Experiment]

    def __post_init__(self) -> None:
        self.first_size, self.largest_size = self.theorem.first_size, self.theorem.largest_size
        self.kept_per_replicate = self.theorem.kept_per_replicate
        self.values_per_replicate = self.theorem.values_per_replicate
        # A premise's replicates for each of the theorem's, so that no sample is smaller than in its own check.
        self.multiples = {}
        for name, premise in self.premises.items():
            multiple = max(premise.first_size / self.first_size, premise.largest_size / self.largest_size)
            self.multiples[name] = int(np.ceil(multiple))
            values = self.multiples[name] * premise.values_per_replicate
            self.values_per_replicate = max(self.values_per_replicate, values)

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        sample = dict(self.theorem.simulate(size, rng))
        for name, premise in self.premises.items():
            of_premise = premise.simulate(size * self.multiples[name], rng)
            sample |= {name + key: value for key, value in of_premise.items()}
        return sample

    def judge(self, sample: Sample, level: float) -> Finding:
        finding = self.theorem.judge(sample, level)
        if finding.verdict is Verdict.FAIL:
            return finding
        for name, premise in self.premises.items():
            own = {key.removeprefix(name): value for key, value in sample.items() if key.startswith(name)}
            of_premise = premise.judge(own, level)
            if of_premise.verdict is Verdict.FAIL:
                return _unmet(name, of_premise)
            if of_premise.verdict is not Verdict.PASS and finding.verdict is Verdict.PASS:
                finding = _unmet(name, of_premise)
        return finding


def _unmet(premise: str, finding: Finding) -> Finding:
    state = "fails" if finding.verdict is Verdict.FAIL else "could not be shown"
    return replace(finding, message=f"The theorem's premise that {premise} {state}. {finding.message}")


def _with_noise(context: CheckContext[Pilot], noise: Noise) -> CheckContext[Pilot]:
    """The same case with ``noise`` as the problem's own, so that another check's code draws no random Ω."""
    return replace(context, pilot=replace(context.pilot, noise=noise))


def _require_finite_variance(context: CheckContext[Pilot], noise: Noise, otherwise: Verdict) -> None:
    """As the growth check does, but for poles: one that biases nothing is too far out for any run to meet."""
    pilot, worst, advice = context.pilot, steepest_growth(context, noise), "The growth check says more."
    if worst.diverges(2):
        raise Decided(otherwise, "The variance is infinite at this noise, so no σ² bounds it.", advice)
    if doubt := heavy_tails(pilot, worst, noise) if worst.converges(2) else "The score overflows within reach.":
        unmet = _unmet(FINITE_VARIANCE, Finding(Verdict.INCONCLUSIVE, doubt))
        raise Decided(unmet.verdict, unmet.message, advice)
