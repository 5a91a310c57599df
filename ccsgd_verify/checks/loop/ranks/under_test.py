"""A loop with its score in place, and runs of it beside the reference's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...._util.arrays import Array, repeat, root_mean_square, take
from ...._util.global_state import seeded_globals
from ...._util.precision import DOUBLE, SINGLE
from ....method.gradient import corrected_at
from ....method.noise.base import Noise
from ....method.update_rule import sgd_step
from ....pilot.batches import Batches
from ....pilot.pilot import Pilot
from ....results import Verdict
from ....subjects.loops import Loop
from ....validity.score_at import ScoreAt
from ...check import CheckContext, Decided, Finding
from ...noises import affordable_noise, noisy_residuals
from ..calling import LoopArguments, in_single_precision, new_seed

COPIES = 7  # runs of the reference for each of the loop's: 78% of the information of infinitely many
MOVE = 0.25  # how far a short run takes θ, in parameter units: well above rounding, and far from diverging
LOST = 1e6  # parameter units from the start, beyond which a run has diverged
# Every result is blurred by this many times its rounding, so that precision alone never decides a rank.
BLUR = 50
EXACT_SUM = 32  # draws that can be summed at the cost of about one rounding


@dataclass(frozen=True)
class RunPlan:
    """A kind of run, which ``words`` names in messages.

    With ``one_row``, every step takes the same row, so that the effects of a reused V add up.
    """

    words: str
    start: Array
    step_sizes: Array
    m: int
    noise: Noise
    one_row: bool = False

    def divided(self, steps: int, m: int, *, one_row: bool = False) -> "RunPlan":
        """The same total step, in so many. They shrink, so that a loop which ignores their order ends elsewhere."""
        shares = np.linspace(1.5, 1, steps)
        length = "in one step" if steps == 1 else f"over {steps} steps"
        words = f"{length} on one row" if one_row else f"{length} with m = {m}"
        return RunPlan(words, self.start, self.step_sizes.sum() * shares / shares.sum(), m, self.noise, one_row)

    def arguments(self, w: Array, y: Array | None) -> LoopArguments:
        """Those of one run, on these rows."""
        noise = self.noise
        return LoopArguments(self.start, w, y, noise.cov, self.step_sizes, self.m, f"an Ω of rank {noise.rank}")


@dataclass(frozen=True)
class LoopUnderTest:
    """A loop that takes no score, with the pilot study of the problem whose score is built into it."""

    run: Loop
    pilot: Pilot
    start_distance: float = 2.0  # of long runs from the optimum, as a multiple of that of short runs
    draws_measured: bool = False  # V itself has been tested, so that runs with a small m will do
    miswired: Finding | None = None  # how its runs without noise have failed, if they have

    @property
    def thetas(self) -> str:
        """Where its runs start, in words that follow "θ"."""
        return "near the optimum" if len(self.pilot.centres) > 1 else self.pilot.centres_in_words

    @property
    def units(self) -> Array:
        """Those of the parameters."""
        return self.pilot.centre.units

    def scope(self, plans: Sequence[RunPlan]) -> str:
        """In a line, what runs of these kinds cover."""
        most_draws = max(plan.m for plan in plans)
        most_steps = max(len(plan.step_sizes) for plan in plans)
        # A loop whose draws were measured takes any score, so it matters which one it was given.
        score = f"the {self.pilot.problem.name} score; " if self.draws_measured else ""
        return f"{score}{self.pilot.scope(self.thetas, plans[0].noise)}; m ≤ {most_draws}, T ≤ {most_steps:,}"

    def total_step(self, score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> float:
        """The sum of step sizes over which no parameter moves by more than ``MOVE``."""
        corrected_residuals, _ = noisy_residuals(score_at, noise, rng, 2)
        size = score_at.size + root_mean_square(corrected_residuals, (0, 1))
        if not np.isfinite(size).all():
            advice = "Verify the problem itself first."
            raise Decided(Verdict.INCONCLUSIVE, "The score overflows at this noise.", advice)
        return MOVE / float((size / self.units).max() or 1)

    def reference(self, start: Array, w: Array, y: Array | None, v: Array, step_sizes: Array) -> Array:
        """θ_{T+1} of C runs on each of R sets of rows w (R, T, d), with the draws v (R, C, T, m, d): (R, C, p)."""
        count, copies, *shape = v.shape
        w, y, v = np.repeat(w, copies, axis=0), repeat(y, copies), v.reshape(-1, *shape)
        thetas = start * np.ones((len(w), 1))
        for t, step_size in enumerate(step_sizes):
            step = np.s_[:, t : t + 1]
            gradients = corrected_at(self.pilot.score, thetas, w[step], take(y, step), v[step])
            thetas = sgd_step(thetas, step_size, gradients, centre=0, radius=None)
        return thetas.reshape(count, copies, -1)

    def ends(self, plan: RunPlan, size: int, rng: np.random.Generator) -> Array:
        """Blurred results (replicate, run, parameter): the loop's, the reference's, and last uncorrected SGD's."""
        steps = len(plan.step_sizes)
        rows = Batches.draw(self.pilot, plan.noise, rng, size, 1 if plan.one_row else steps, m=0)
        w, y = rows.by_batch(rows.w), rows.by_batch(rows.rows.y)
        if plan.one_row:
            w, y = np.repeat(w, steps, axis=1), repeat(y, steps, axis=1)

        with seeded_globals(rng):
            of_loop = [[self._end(plan.arguments(w[r], take(y, r)), new_seed(rng))] for r in range(size)]
        v = plan.noise.draw_v(rng, (size, COPIES + 1, steps, plan.m))
        v[:, -1] = 0
        ends = np.hstack([of_loop, self.reference(plan.start, w, y, v, plan.step_sizes)])
        return ends + BLUR * self._rounding(ends, plan) * rng.standard_normal(ends.shape)

    def _end(self, arguments: LoopArguments, seed: int) -> Array:
        try:
            return arguments.result_of(self.run, seed)
        except Decided:
            # A loop may raise when it diverges. If that was the reason, it does not with far shorter steps.
            return np.nan * replace(arguments, step_sizes=arguments.step_sizes / LOST).result_of(self.run, seed)

    def _rounding(self, ends: Array, plan: RunPlan) -> Array:
        """What rounding may do to a result: θ is kept in the loop's precision, and a gradient may be in single."""
        precision = SINGLE if in_single_precision(ends[:, 0]).mean() > 0.5 else DOUBLE
        theta_size = np.abs(plan.start) + self.units
        moves = np.abs(ends[:, :-1] - plan.start)
        move_size = np.nan_to_num(np.median(moves, axis=1, keepdims=True), posinf=0)
        move_size += np.median(move_size, axis=0)  # a gradient that is small by cancellation rounds as a typical one
        in_one_step = precision * theta_size + max(plan.m / EXACT_SUM, 1) * SINGLE * move_size
        return len(plan.step_sizes) ** 0.5 * in_one_step


def noise_of(context: CheckContext[LoopUnderTest]) -> Noise:
    """The problem's own noise, or else a random one of the case's family."""
    return affordable_noise(replace(context.about(context.pilot.pilot), variant=context.variant or "dense"))
