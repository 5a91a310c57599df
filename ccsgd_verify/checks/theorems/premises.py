"""What the theorems assume. Where it is missing a check is skipped, and a standard check gives the verdict."""

from ...method.noise import Noise
from ...results import Verdict
from ..basin import strongly_convex_optimum
from ..check import Decided, Setting
from ..envelope import steepest_envelope
from ..noises import affordable_noise
from ..study import Study


def require_sample(study: Study) -> None:
    if study.problem.sample is None:
        raise Decided(Verdict.SKIPPED, "No sample was given, and this theorem is about the data's distribution.")


def require_optimum(study: Study) -> None:
    require_sample(study)
    try:
        strongly_convex_optimum(study)
    except Decided as decided:
        reason = f"This check works around a strongly convex optimum. {decided.finding.message}"
        raise Decided(Verdict.SKIPPED, reason, decided.finding.advice) from None


def has_infinite_variance(setting: Setting[Study], noise: Noise) -> bool:
    probe = setting.study.probes(setting.rng, 1, rows=64)[0]
    return steepest_envelope(probe, noise, setting.rng).diverges(2)


def noise_of_finite_variance(setting: Setting[Study]) -> Noise:
    noise = affordable_noise(setting)
    if has_infinite_variance(setting, noise):
        raise Decided(Verdict.SKIPPED, "The variance is infinite, as the growth check explains.")
    return noise
