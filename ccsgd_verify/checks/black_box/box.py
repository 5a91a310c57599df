"""A loop with its score in place, and the reference that it is compared with."""

from dataclasses import dataclass

import numpy as np

from ...method.adapter import Score
from ...method.arguments import Array, take
from ...method.gradient import corrected_at
from ...method.noise import Noise
from ...method.numpy_engine import descend
from ...problems.black_box import BlackBox
from ...problems.implementation import Loop
from ...results import Verdict
from ..check import Decided, Setting
from ..noises import affordable_noise, noisy_residuals
from ..probe import ROUNDING_ALLOWANCE, Probe, root_mean_square
from ..study import Study, study_problem

MOVE = 0.25  # how far a short run takes θ, in parameter units: well above rounding, and far from diverging


@dataclass(frozen=True)
class Box:
    """``run`` takes no score. Long runs start ``far`` times further from the optimum than the probes are."""

    run: Loop
    study: Study
    far: float = 2.0
    most_draws: int = 32  # for each step, where the mean is tested: the power grows with T · m


def study_black_box(black_box: BlackBox, rng: np.random.Generator) -> Box:
    return Box(black_box.run, study_problem(black_box.problem, rng))


def noise_of(setting: Setting[Box]) -> Noise:
    return affordable_noise(Setting(setting.study.study, setting.variant or "dense", setting.effort, setting.rng))


def total_step(study: Study, probe: Probe, noise: Noise, rng: np.random.Generator) -> float:
    """The sum of step sizes over which no parameter moves by more than ``MOVE``."""
    size = probe.size + root_mean_square(noisy_residuals(probe, noise, rng, 2)[0], (0, 1))
    if not np.isfinite(size).all():
        raise Decided(Verdict.INCONCLUSIVE, "The score overflows at this noise.", "Verify the problem itself first.")
    return MOVE / float((size / study.centres[-1].units).max() or 1.0)


def require_v_to_matter(probe: Probe, noise: Noise, rng: np.random.Generator) -> None:
    change = probe.near(1j * noise.conjugates(rng, (len(probe), 1)))[:, 0] - probe.clean
    if (root_mean_square(change) <= ROUNDING_ALLOWANCE * probe.precision * probe.size).all():
        raise Decided(Verdict.SKIPPED, "V does not move this score, so no result can show how it is drawn.")


def reference(score: Score, thetas: Array, w: Array, y: Array | None, v: Array, step_sizes: Array) -> Array:
    """θ_{T+1} of R runs from ``thetas`` (R, p), on rows w (R, T, d) and draws v (R, T, m, d).

    Unlike an engine, it lets some runs diverge while the others go on.
    """
    for t, eta in enumerate(step_sizes):
        step = np.s_[:, t : t + 1]
        thetas = descend(thetas, eta, corrected_at(score, thetas, w[step], take(y, step), v[step]), 0.0, None)
    return thetas
