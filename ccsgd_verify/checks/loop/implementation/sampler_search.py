"""Searches for inputs at which V goes grossly wrong: in its units, Ω's structure, d, m, its tails or T.

A sampler that is right on typical inputs may hold a cutoff, a clip, a buffer or a cap. Each trial here goes far
in one direction and keeps the rest small, so that it stays cheap. The cheapest come first.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag, toeplitz

from ...._util.arrays import Array
from ....method.noise.base import Noise
from ...check import Decided
from ...effort import Effort
from ..calling import Inputs, new_seed
from ..covariances import COLUMN_ERROR, Target
from ..omegas import awkward_kind
from .gross_errors import require_covariance, require_normal_tails, require_sound_draws, tail_counts
from .input_specs import InputSpec
from .replay import replay_own_noise
from .traced_loop import TracedLoop
from .wiring import MANY_DRAWS

PLAIN = InputSpec("dense", 4, m=4, steps=1100)  # enough draws to name a common mistake
# Far from a sphere, so that the covariances which those mistakes give V are far apart.
PLAIN_OMEGA = toeplitz(0.7 ** np.arange(PLAIN.dim)) * np.outer([0.5, 1, 0.7, 0.4], [0.5, 1, 0.7, 0.4])
BRIEF = InputSpec("dense", 3, m=64, steps=8)
# Their variances span 13 powers of ten, which leaves room for a cutoff at double precision's rounding.
# The smallest is large enough for the jitter that is allowed.
MIXED_SDS = np.array([5e4, 30, 0.02, 1])
SMALL_SDS = 10.0 ** -np.arange(2, 13)
SEEN_JITTER = 0.4  # of the variance: a jitter that is larger does not get through a brief run
AWKWARD_DIMS = (3, 4, 4, 4, 5, 6, 6, 8, 12)
EQUICORRELATED_DIMS = (5, 8, 12)
AWKWARD_SCALES = (1, 0.25, 0.09, 4)
WIDE = InputSpec("diagonal", 128, m=512, steps=8)  # half a million normals, in few calls of the score
VALUES_PER_RUN = WIDE.dim * WIDE.m * WIDE.steps
STRETCHES = 16  # of the long run, each tested alone, so that a late fault is not diluted
# Standard errors between the true variance and one that is rejected 9 times in 10, at the level of a gross error.
DETECTION = 9


@dataclass(frozen=True)
class SamplerSearch:
    """Each trial raises Decided if it finds a fault."""

    loop: TracedLoop
    effort: Effort
    rng: np.random.Generator

    def plain(self) -> None:
        self._try(self.loop.inputs(PLAIN, self.rng, PLAIN_OMEGA))

    def everywhere(self, replayed_tail: float) -> str:
        """Runs every other trial, and returns the scope of a pass. Replaying reached ``replayed_tail`` sd."""
        effort = self.effort
        self._mixed_units()
        own = self._own_noise(self.loop.noise) if self.loop.noise is not None and self.loop.noise.rank else ""
        self._awkward_omegas()
        self._try(self.loop.inputs(MANY_DRAWS, self.rng))
        self._many_columns()
        tail = max(self._tails(), replayed_tail)
        self._long_run()
        return (
            f"{own}d ≤ {effort.sampler_most_columns:,}, m ≤ {MANY_DRAWS.m:,}, "
            f"T ≤ {effort.sampler_most_steps:,}; {effort.sampler_awkward_omegas} singular or patterned Ω; "
            f"tails to {tail:.1f} sd; mixed units; {self._smallest_sd()}"
        )

    def _try(self, inputs: Inputs, target: Target | None = None) -> Array:
        """One run, whose draws are tested and returned."""
        v = self.loop.draws(inputs, new_seed(self.rng))
        require_sound_draws(v, target or Target.of(inputs.cov), inputs)
        return v

    def _inputs_at(self, cov: Array, words: str, spec: InputSpec = BRIEF) -> Inputs:
        """The rows are as large as the noise, so that neither is lost in the rounding of the other."""
        spec = replace(spec, dim=len(cov), w_sd=float(np.sqrt(cov.diagonal().max())))
        return replace(self.loop.inputs(spec, self.rng, cov), noise=words)

    def _mixed_units(self) -> None:
        """Only columns in the same units are correlated, so a sound factor is accurate in any precision."""
        pair = np.array([[1, 0.6], [0.6, 1]])
        words = f"an Ω in mixed units, with sds from {MIXED_SDS.min():g} to {MIXED_SDS.max():,g}"
        for cov in (np.diag([*MIXED_SDS**2, 0]), block_diag(*(sd**2 * pair for sd in MIXED_SDS))):
            self._try(self._inputs_at(cov, words), Target.in_own_units(cov))

    def _own_noise(self, noise: Noise) -> str:
        """The author's Ω, with no allowance for an absolute jitter. Returns its part of the scope."""
        cov, effort = noise.cov, self.effort
        target = Target.in_own_units(cov)
        words = f"your {noise!r}"
        inputs = self._inputs_at(cov, words)
        self._try(inputs, target)
        one_draw = self._inputs_at(cov, words, replace(BRIEF, m=1, steps=1))
        if replay_own_noise(self.loop, one_draw, target, self.rng):
            return f"{words}, to {COLUMN_ERROR:.1%} of each variance; "

        # The mean square of n normals has the standard error √(2 / n).
        wanted = min(2 * (DETECTION / effort.sampler_variance_tolerance) ** 2, effort.sampler_tail_values / noise.dim)
        steps = max(int(min(wanted, VALUES_PER_RUN / noise.dim)) // WIDE.m, 1)
        products, count = np.zeros_like(cov), 0
        while count < wanted:
            inputs = self._inputs_at(cov, words, replace(WIDE, steps=steps))
            v = self.loop.draws(inputs, new_seed(self.rng))
            products, count = products + v.T @ v, count + len(v)
        require_covariance(products, count, target, inputs)
        return f"{words}, to {DETECTION * (2 / count) ** 0.5:.1%} of each variance; "

    def _awkward_omegas(self) -> None:
        """A repeated eigenvalue of 0 shows in a few draws, since V must then be 0. Any other takes thousands."""
        for dim in EQUICORRELATED_DIMS:
            cov = (np.eye(dim) + 1) / 2
            self._try(self.loop.inputs(InputSpec("equicorrelated", dim, m=512, steps=4), self.rng, cov))
        for index in range(self.effort.sampler_awkward_omegas):
            dim = int(self.rng.choice(AWKWARD_DIMS))
            family, rank = awkward_kind(self.rng, index, dim)
            scale = self.rng.choice(AWKWARD_SCALES) if index else 0
            self._try(self.loop.inputs(InputSpec(family, dim, m=16, steps=1, rank=rank, scale=scale), self.rng))

    def _many_columns(self) -> None:
        """With four draws for each column, a direction that gets no V is seen wherever it lies."""
        dim = self.effort.sampler_most_columns
        self._try(self.loop.inputs(InputSpec("dense", dim, m=2 * dim, steps=2), self.rng))

    def _tails(self) -> float:
        """Counts the coordinates far out, and returns how far that reached.

        Ω is diagonal, with unequal variances, so each coordinate is one of the loop's own normals. A rotation
        would mix them, and a sum of clipped normals is all but normal.
        """
        target = Target.of(WIDE.omega(self.rng))
        sd = np.sqrt(target.omega.diagonal())
        products, counts, count = np.zeros_like(target.omega), tail_counts(np.empty(0)), 0
        while True:
            inputs = self.loop.inputs(WIDE, self.rng, target.omega)
            v = self.loop.draws(inputs, new_seed(self.rng))
            products, counts, count = products + v.T @ v, counts + tail_counts(v / sd), count + len(v)
            # A low variance thins the tails too, so it is tested first.
            require_covariance(products, count, target, inputs)
            reach = require_normal_tails(counts, count * WIDE.dim, inputs)
            if count * WIDE.dim >= self.effort.sampler_tail_values:
                return reach

    def _long_run(self) -> None:
        """Every step is traced, too. With d = 4, a buffer of 2ᵏ or 10ᵏ normals holds a whole number of draws."""
        inputs = self.loop.inputs(InputSpec("dense", 4, m=1, steps=self.effort.sampler_most_steps), self.rng)
        target = Target.of(inputs.cov)
        for stretch in np.array_split(self._try(inputs, target), STRETCHES):
            require_covariance(stretch.T @ stretch, len(stretch), target, inputs)

    def _smallest_sd(self) -> str:
        """Lowers Ω until V goes wrong, as an absolute jitter or cutoff makes it. That only limits a pass."""
        for sd in SMALL_SDS:
            cov = sd**2 * np.eye(BRIEF.dim)
            try:
                self._try(self._inputs_at(cov, "a small Ω"), Target.in_own_units(cov))
            except Decided:
                safe = 10 * sd * (SEEN_JITTER / COLUMN_ERROR) ** 0.5  # from the sd before this one, which passed
                return (
                    f"only for a noise sd of {safe:.1g} or more, since an absolute jitter or cutoff makes V wrong "
                    f"at {sd:.1g}"
                )
        return f"noise sd down to {SMALL_SDS[-1]:.1g}"
