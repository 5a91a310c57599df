"""Searches for inputs at which V goes grossly wrong: in its units, Ω's structure, d, m, its tails or T.

A sampler that is right on typical inputs may hold a cutoff, a clip, a buffer or a cap. Each trial here goes far
in one direction and keeps the rest small, so that it stays cheap. The cheapest come first.

Mixed units find a cutoff or a jitter of 1e-13 of the largest variance. Singular and patterned Ω find ``sqrtm`` and
``eig``. Many columns find a factor that keeps only the largest axes, and many draws a cap on m or a dropped remainder.
Clipping is found out to 5.6 sd where V can be replayed, and otherwise by counting, to 3.9, 4.6 or 5.0 sd by effort.
Each test rejects a correct loop with a chance under 1e-13, so its failures need no confirmation.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count, islice
from math import ceil

import numpy as np
from scipy.linalg import block_diag, toeplitz
from scipy.special import ndtri

from ...._util.arrays import Array
from ....method.noise.base import Noise
from ....stats.estimates import POWER, critical_value
from ...check import Decided
from ...effort import Effort
from ..calling import NEVER, LoopArguments, new_seed
from ..draws.covariance import COLUMN_ERROR, DueCovariance
from ..draws.gross_errors import require_covariance, require_fresh, require_normal_tails, tail_counts
from ..mistakes import FIXED_SEED, NO_V
from ..omegas import WORDS, awkward_omegas
from .input_specs import UNUSUAL_OMEGAS, InputSpec
from .replay import replay
from .traced_loop import TracedLoop
from .wiring import MANY_DRAWS

# Far from a sphere, so that the covariances which the common mistakes give V are far apart.
PLAIN_OMEGA = toeplitz(0.7 ** np.arange(4)) * np.outer([0.5, 1, 0.7, 0.4], [0.5, 1, 0.7, 0.4])
# Each is replayed, which takes a run for every number that it draws. At the first, Ω = 1: V is then one normal,
# whatever the factor, and whatever it is that may be clipped.
SHORT_RUNS = (
    InputSpec(1, m=2, steps=2),
    InputSpec(3, m=1, steps=3),
    InputSpec(3, m=3, steps=2, scale=0.25),
    *UNUSUAL_OMEGAS,
    *(InputSpec(3, m=1, steps=1, scale=scale) for scale in (1e-5, 1e4)),
    InputSpec(50, m=1, steps=1, family="low_rank", rank=40),
)
BRIEF = InputSpec(3, m=256, steps=2)
MANY = InputSpec(128, m=512, steps=8, family="diagonal")  # enough draws to name a mistake, in few calls of the score
# Their variances span 13 powers of ten, which leaves room for a cutoff at double precision's rounding.
# The smallest is large enough for the jitter that is allowed.
MIXED_SDS = np.array([5e4, 30, 0.02, 1])
SMALL_SDS = 10.0 ** -np.arange(2, 13)
AWKWARD_DIMS = (3, 4, 4, 4, 5, 6, 6, 8, 12)
DISTINCT_RANK = 3  # from here on not even single-precision draws are equal, or zero, by chance
STRETCHES = 16  # of the long run, each tested alone, so that a late fault is not diluted
# Standard errors between the true variance and one that is rejected 9 times in 10, at the level of a gross error.
DETECTION = ceil(critical_value(NEVER) + ndtri(POWER))


def checked_draws(
    loop: TracedLoop, arguments: LoopArguments, rng: np.random.Generator, own_units: bool = False
) -> Iterator[Array]:
    """The draws of one run after another. Those of each must be fresh, and all so far must have the covariance."""
    due, products = DueCovariance(arguments.cov, own_units=own_units), 0 * arguments.cov
    for runs in count(1):
        v = loop.draws(arguments, new_seed(rng))
        steps = np.arange(len(v)) // arguments.m
        products += v.T @ v
        with arguments.quoted():
            # Repeats distort the covariance too, and are the plainer thing to say, unless a cutoff has made V zero.
            if due.whitener.shape[1] >= DISTINCT_RANK and not own_units:
                if len(without_v := steps[~v.any(axis=1)]):
                    raise NO_V.failure(f"V is zero at step {without_v[0] + 1:,}: the loop makes no correction there.")
                require_fresh(v, steps, up_to_sign=True)
            require_covariance(products, runs * len(v), due)
        yield v


@dataclass
class SamplerSearch:
    """Each trial raises Decided if it finds a fault. ``tail`` is how many sd out V has been seen to be right."""

    loop: TracedLoop
    effort: Effort
    rng: np.random.Generator
    tail: float = 0.0

    def plain(self) -> None:
        """A few runs at ordinary inputs, where the common mistakes are named."""
        arguments = self._at(PLAIN_OMEGA, WORDS["dense"], MANY)
        first, *others = (self._try(arguments) for _ in range(3))
        if (first == others).all():
            raise FIXED_SEED.failure()

    def replayed(self) -> str:
        """Says how often the law of V was found exactly. A loop that is not linear at first is not so for any Ω."""
        trials = (spec.arguments(self.rng) for spec in SHORT_RUNS)
        reaches = (replay(self.loop, trial, DueCovariance(trial.cov), self.rng) for trial in trials)
        self.tail = next(reaches) or 0.0
        if not self.tail:
            return ""
        found = 1 + sum(reach is not None for reach in reaches)
        return f"The law of V was found exactly in {found} of {len(SHORT_RUNS)} short trials. "

    def everywhere(self) -> str:
        """Runs every other trial, and returns the scope of a pass."""
        noise, effort, columns = self.loop.noise, self.effort, self.effort.sampler_most_columns
        self._mixed_units()
        own = self._own_noise(noise) if noise is not None and noise.rank else ""
        self._awkward_omegas()
        lengthened = [replace(spec, m=MANY.m, steps=MANY.steps) for spec in SHORT_RUNS]
        # With four draws for each column, a direction that gets no V is seen wherever it lies.
        for spec in (*lengthened, MANY_DRAWS, InputSpec(columns, m=2 * columns, steps=2)):
            self._try(spec.arguments(self.rng))
        self._tails()
        self._long_run()
        return (
            f"{own}d ≤ {columns:,}, m ≤ {MANY_DRAWS.m:,}, T ≤ {effort.sampler_most_steps:,}; "
            f"{effort.sampler_awkward_omegas} singular or patterned Ω; tails to {self.tail:.1f} sd; mixed units; "
            f"{self._smallest_sd()}"
        )

    def _at(self, cov: Array, words: str, spec: InputSpec = BRIEF) -> LoopArguments:
        """A run at this Ω. The rows are as large as the noise, so that neither is lost in the rounding of the other."""
        return replace(replace(spec, dim=len(cov), w_sd=cov.max() ** 0.5).arguments(self.rng), cov=cov, noise=words)

    def _try(self, arguments: LoopArguments, own_units: bool = False) -> Array:
        return next(checked_draws(self.loop, arguments, self.rng, own_units))

    def _mixed_units(self) -> None:
        """Only columns in the same units are correlated, so a sound factor is accurate in any precision."""
        pair = np.array([[1, 0.6], [0.6, 1]])
        words = f"an Ω in mixed units, with sds from {MIXED_SDS.min():g} to {MIXED_SDS.max():,g}"
        for cov in (np.diag([*MIXED_SDS**2, 0]), block_diag(*(sd**2 * pair for sd in MIXED_SDS))):
            self._try(self._at(cov, words), own_units=True)

    def _own_noise(self, noise: Noise) -> str:
        """The author's Ω, with no allowance for an absolute jitter. Returns its part of the scope."""
        cov, words, effort = noise.cov, f"your {noise!r}", self.effort
        self._try(self._at(cov, words), own_units=True)
        one_draw, due = self._at(cov, words, replace(BRIEF, m=1, steps=1)), DueCovariance(cov, own_units=True)
        if noise.dim <= effort.sampler_most_columns and replay(self.loop, one_draw, due, self.rng):
            return f"{words}, to {COLUMN_ERROR:.1%} of each variance; "
        wanted = min(2 * (DETECTION / effort.sampler_variance_tolerance) ** 2, effort.sampler_tail_values / noise.dim)
        runs = checked_draws(self.loop, self._at(cov, words, MANY), self.rng, own_units=True)
        draws = sum(map(len, islice(runs, ceil(wanted / (MANY.m * MANY.steps)))))
        return f"{words}, to {_detectable(draws):.1%} of each variance; "

    def _awkward_omegas(self) -> None:
        """A repeated eigenvalue of 0 shows in a few draws, since V must then be 0. Any other takes thousands."""
        for dim in sorted(set(AWKWARD_DIMS)):
            self._try(self._at((np.eye(dim) + 1) / 2, WORDS["equicorrelated"], MANY))
        for cov, words in awkward_omegas(self.rng, self.effort.sampler_awkward_omegas, AWKWARD_DIMS):
            self._try(self._at(cov, words))

    def _tails(self) -> None:
        """Counts the coordinates far out. A low variance thins the tails too, but has been rejected by then.

        Ω is diagonal, with unequal variances, so each coordinate is one of the loop's own normals. A rotation
        would mix them, and a sum of clipped normals is all but normal.
        """
        arguments = MANY.arguments(self.rng)
        per_run = arguments.w.size * MANY.m
        runs, sd = ceil(self.effort.sampler_tail_values / per_run), np.sqrt(arguments.cov.diagonal())
        counts = np.sum(
            [tail_counts(v / sd) for v in islice(checked_draws(self.loop, arguments, self.rng), runs)], axis=0
        )
        with arguments.quoted():
            self.tail = max(self.tail, require_normal_tails(counts, runs * per_run))

    def _long_run(self) -> None:
        """Every step is traced, too. With d = 4, a buffer of 2ᵏ or 10ᵏ normals holds a whole number of draws."""
        arguments = InputSpec(4, m=1, steps=self.effort.sampler_most_steps).arguments(self.rng)
        stretches = np.array_split(self._try(arguments), STRETCHES)
        with arguments.quoted():
            for v in stretches:
                require_covariance(v.T @ v, len(v), DueCovariance(arguments.cov))

    def _smallest_sd(self) -> str:
        """Lowers Ω until V goes wrong, as an absolute jitter or cutoff makes it. That only limits a pass."""
        for sd in SMALL_SDS:
            try:
                self._try(self._at(sd**2 * np.eye(BRIEF.dim), "a small Ω"), own_units=True)
            except Decided:
                # The sd before this one passed, so the jitter is under a detectable share of its square.
                safe = 10 * sd * (_detectable(BRIEF.dim * BRIEF.m * BRIEF.steps) / COLUMN_ERROR) ** 0.5
                return (
                    f"only for a noise sd of {safe:.1g} or more, since an absolute jitter or cutoff makes V wrong "
                    f"at {sd:.1g}"
                )
        return f"noise sd down to {SMALL_SDS[-1]:.1g}"


def _detectable(normals: int) -> float:
    """The share of their variance that is found in so many normals, whose mean square has the error √(2 / n)."""
    return float(DETECTION * (2 / normals) ** 0.5)
