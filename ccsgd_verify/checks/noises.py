"""The noise that a case is about: the user's own, or a random Ω of one family."""

import numpy as np

from ..method.arguments import Array
from ..method.gaussian import GaussianNoise
from ..method.noise import Noise
from ..method.psd import FAMILIES, random_psd
from ..problems.problem import Problem
from ..results import Verdict
from .check import Decided, Effort, Setting
from .probe import Probe, ratio, root_mean_square
from .study import Study, noise_scales

# Doubling the noise multiplies a linear score's variance by 4. This much more is θ'Ωθ = 0.4 for
# exp(θ'z), beyond which the kurtosis soon outruns any sample.
MOST_EXCESS_VARIANCE = 1.4
SMALLEST_SCALE = 0.3  # of the largest affordable noise


def every_family(problem: Problem, effort: Effort) -> tuple[str, ...]:
    if problem.noise is not None:
        return ("",)
    return FAMILIES if problem.dim > 1 else ("dense",)


def some_families(problem: Problem, effort: Effort) -> tuple[str, ...]:
    """For the dearer checks: one family at quick effort."""
    return effort.pick(one_family(problem, effort), *2 * [every_family(problem, effort)])


def one_family(problem: Problem, effort: Effort) -> tuple[str, ...]:
    """For the dearest checks."""
    return ("dense",) if problem.noise is None else ("",)


def full_noise(setting: Setting[Study]) -> Noise:
    """The user's noise, or a random one as large as the spread of the data."""
    problem = setting.study.problem
    if problem.noise is not None:
        if not problem.noise.rank:
            raise Decided(Verdict.SKIPPED, "The noise is zero, so there is nothing to correct.")
        return problem.noise
    scales = noise_scales(problem, setting.study.z)
    noisy = np.flatnonzero(scales)
    cov = np.zeros((problem.dim, problem.dim))
    cov[np.ix_(noisy, noisy)] = random_psd(setting.rng, len(noisy), family=setting.variant)
    return GaussianNoise(cov=cov * np.outer(scales, scales))


def affordable_noise(setting: Setting[Study]) -> Noise:
    """The user's noise, never rescaled, or a random one small enough for Monte Carlo to measure."""
    noise, study, rng = full_noise(setting), setting.study, setting.rng
    if study.problem.noise is not None:
        return noise
    probes = study.probes(rng, 3, rows=1024)
    draws = noise.errors(rng, (1024, 1)) + 1j * noise.conjugates(rng, (1024, 1))
    scales = 0.7 ** np.arange(30)
    scale = next((s for s in scales if all(_nearly_linear(probe, s * draws) for probe in probes)), 0.1)
    return noise.scaled(scale * SMALLEST_SCALE ** rng.random())


def row_weights(clean: Array, size: Array) -> Array:
    """Weights (..., 1) that cap the influence of rows whose clean score is extreme.

    They depend on θ and z alone, given which a corrected residual has mean zero, so they bias nothing.
    Clipping the residuals themselves would.
    """
    extremity = ratio(np.abs(clean), size).max(axis=-1, keepdims=True)
    return np.asarray(1 / np.maximum(extremity / 3, 1))


def noisy_residuals(probe: Probe, noise: Noise, rng: np.random.Generator, draws: int) -> tuple[Array, Array]:
    """The corrected and the uncorrected score less the clean one, (rows, draws, p), on the same U."""
    errors = noise.errors(rng, (len(probe), draws))
    corrected = probe.near(errors + 1j * noise.conjugates(rng, (len(probe), draws)))
    return corrected - probe.clean[:, None], probe.near(errors) - probe.clean[:, None]


def _nearly_linear(probe: Probe, draws: Array) -> bool:
    weights = row_weights(probe.clean, probe.size)
    whole, half = (root_mean_square(weights * (probe.near(s * draws)[:, 0] - probe.clean)) for s in (1, 0.5))
    # A component that is quadratic in the noise is tame at every scale, once it is small.
    matters = whole > 0.05 * probe.size
    return bool(np.isfinite(whole).all() and (whole**2 <= 4 * MOST_EXCESS_VARIANCE * half**2)[matters].all())
