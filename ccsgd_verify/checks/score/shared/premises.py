"""What the theorems assume. Where it is missing a check is skipped, and a standard check gives the verdict."""

from ....analysis.envelope import steepest_envelope
from ....analysis.pilot import Pilot
from ....method.noise.base import Noise
from ....results import Verdict
from ...check import CheckContext, Decided
from ...noises import affordable_noise
from ...optimum import strongly_convex_optimum


def require_sample(pilot: Pilot) -> None:
    if pilot.problem.sample is None:
        raise Decided(Verdict.SKIPPED, "No sample was given, and this theorem is about the data's distribution.")


def require_optimum(pilot: Pilot) -> None:
    require_sample(pilot)
    try:
        strongly_convex_optimum(pilot)
    except Decided as decided:
        reason = f"This check works around a strongly convex optimum. {decided.finding.message}"
        raise Decided(Verdict.SKIPPED, reason, decided.finding.advice) from None


def has_infinite_variance(context: CheckContext[Pilot], noise: Noise) -> bool:
    score_at = context.pilot.near_centres(context.rng, 1, rows=64)[0]
    return steepest_envelope(score_at, noise, context.rng).diverges(2)


def noise_of_finite_variance(context: CheckContext[Pilot]) -> Noise:
    noise = affordable_noise(context)
    if has_infinite_variance(context, noise):
        raise Decided(Verdict.SKIPPED, "The variance is infinite, as the growth check explains.")
    return noise
