"""A loop with its score in place, and the reference that it is compared with."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from ..._util.arrays import Array, root_mean_square, take
from ..._util.precision import ROUNDING_ALLOWANCE
from ...method.adapter import Score
from ...method.gradient import corrected_at
from ...method.noise.base import Noise
from ...pilot.pilot import Pilot
from ...pilot.runs import simulate_runs
from ...results import Verdict
from ...subjects.loops import Loop
from ...validity.score_at import ScoreAt
from ..check import CheckContext, Decided
from ..noises import affordable_noise, noisy_residuals

MOVE = 0.25  # how far a short run takes θ, in parameter units: well above rounding, and far from diverging


@dataclass(frozen=True)
class RunPlan:
    """A kind of run, which ``words`` names in messages.

    With ``one_row``, every step takes the same row, so that the effects of a reused V add up.
    """

    words: str
    step_sizes: Array
    m: int
    noise: Noise
    one_row: bool = False


@dataclass(frozen=True)
class LoopUnderTest:
    """A loop that takes no score, with the pilot study of the problem whose score is built into it."""

    run: Loop
    pilot: Pilot
    start_distance: float = 2.0  # of long runs from the optimum, as a multiple of that of short runs
    draws_measured: bool = False  # V itself has been tested, so that runs with a small m will do

    @property
    def thetas(self) -> str:
        """Where its runs start, in words that follow "θ"."""
        return "near the optimum" if len(self.pilot.centres) > 1 else self.pilot.centres_in_words

    def scope(self, plans: Sequence[RunPlan]) -> str:
        """In a line, what runs of these kinds cover."""
        most_draws = max(plan.m for plan in plans)
        most_steps = max(len(plan.step_sizes) for plan in plans)
        # A loop whose draws were measured takes any score, so it matters which one it was given.
        score = f"the {self.pilot.problem.name} score; " if self.draws_measured else ""
        return f"{score}{self.pilot.scope(self.thetas, plans[0].noise)}; m ≤ {most_draws}, T ≤ {most_steps:,}"


AnyLoop = TypeVar("AnyLoop", bound=LoopUnderTest)


def noise_of(context: CheckContext[AnyLoop]) -> Noise:
    """The problem's own noise, or else a random one of the case's family."""
    loop, family = context.pilot, context.variant or "dense"
    return affordable_noise(CheckContext(loop.pilot, family, context.effort, context.rng))


def total_step(pilot: Pilot, score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> float:
    """The sum of step sizes over which no parameter moves by more than ``MOVE``."""
    corrected_residuals, _ = noisy_residuals(score_at, noise, rng, 2)
    size = score_at.size + root_mean_square(corrected_residuals, (0, 1))
    if not np.isfinite(size).all():
        raise Decided(Verdict.INCONCLUSIVE, "The score overflows at this noise.", "Verify the problem itself first.")
    fastest = float((size / pilot.centres[-1].units).max())
    return MOVE / (fastest or 1.0)


def require_v_to_matter(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> None:
    """Skips the check if Re g is the same with V as without, as it is for a score that is affine in z."""
    change = score_at.near(1j * noise.draw_v(rng, (len(score_at), 1)))[:, 0] - score_at.clean
    if (root_mean_square(change) <= ROUNDING_ALLOWANCE * score_at.precision * score_at.size).all():
        raise Decided(Verdict.SKIPPED, "V does not move this score, so no result can show how it is drawn.")


def reference(score: Score, thetas: Array, w: Array, y: Array | None, v: Array, step_sizes: Array) -> Array:
    """θ_{T+1} of R runs from ``thetas`` (R, p), on rows w (R, T, d) and draws v (R, T, m, d)."""

    def gradients(done: int, iterates: Array) -> Array:
        step = np.s_[:, done : done + 1]
        return corrected_at(score, iterates, w[step], take(y, step), v[step])

    (last,) = deque(simulate_runs(thetas, step_sizes, gradients), maxlen=1)
    return last
