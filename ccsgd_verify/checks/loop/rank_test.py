"""Compares a loop's results in law with the reference's.

Each replicate gives the same rows to the loop once and to the reference several times. If the loop is right,
its result is as likely to have any rank among them as any other: exactly, at any step size, and whatever the
tails of the score. So each test is of a mean of ranks, whose variance is known.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtrc

from ..._util.arrays import Array, ratio, repeat, root_mean_square, take
from ..._util.precision import DOUBLE, SINGLE
from ...method.noise.base import Noise
from ...results import Chart, Verdict
from ...stats.estimates import Estimates
from ...stats.moments import Moments
from ..check import Decided, Experiment, Finding, Sample
from ..conclusions import conclude, replicates_for
from .calling import Inputs, as_theta, call, in_single_precision, new_seed, seeded_globals
from .under_test import LoopUnderTest, reference

COPIES = 7  # runs of the reference for each of the loop's: 78% of the information of infinitely many
# Every result is blurred by this many times its rounding, so that precision alone never decides a rank.
BLUR = 50
LOST = 1e6  # parameter units from the start, beyond which a run has diverged
UNITS = "standard deviations of the rank"
POSITION, SPREAD, SHAPE, DISTANCE = "shift", "change of spread", "change of shape", "change of error"

# Orthonormal polynomials of the rank, by order: mean 0 and variance 1 for a loop that is right.
_Q, _R = np.linalg.qr(np.vander(np.arange(COPIES + 1), 4, increasing=True))
POLYNOMIALS = (_Q * np.sign(_R.diagonal())).T * np.sqrt(COPIES + 1)
KURTOSIS = float((POLYNOMIALS**4).mean(axis=1).max())


@dataclass(frozen=True)
class Design:
    """A kind of run. With ``one_row``, every step takes the same row, so that a reused V adds up."""

    words: str
    step_sizes: Array
    m: int
    one_row: bool = False


@dataclass(kw_only=True)
class RankTest(Experiment):
    """``advice`` has a key for each feature that is tested, in the order in which failures are named."""

    loop: LoopUnderTest
    noise: Noise
    start: Array
    designs: Sequence[Design]
    tolerance: float
    passed: str
    advice: Mapping[str, str]

    def __post_init__(self) -> None:
        self.first_size = max(replicates_for(self.tolerance, sd=1.15), 250)  # which the tail guard accepts
        self.largest_size = 4 * self.first_size
        per_draw = COPIES * self.loop.pilot.width
        self.values_per_replicate = per_draw * max(design.m for design in self.designs)
        self.kept_per_replicate = per_draw * max(design.m * len(design.step_sizes) for design in self.designs)

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        with seeded_globals(rng):
            # By replicate, design, run and parameter. The runs are the loop's, the reference's and the uncorrected.
            ends = np.stack([self._ends(design, size, rng) for design in self.designs], axis=1)
        reach = LOST * self.loop.pilot.centres[-1].units
        lost = ~(np.abs(ends - self.start) < reach).all(axis=-1, keepdims=True)
        ends = np.where(lost, self.start + reach * (1 + rng.random(ends.shape)), ends)
        counts = {"lost": int(lost[:, :, 0].sum()), "lost in all": int(lost[:, :, :-1].sum())}
        return {**counts, **{name: Moments.of(values) for name, values in self.features(ends).items()}}

    def features(self, ends: Array) -> dict[str, Array]:
        runs = ends[:, :, :-1]
        deviations = runs - runs.mean(axis=2, keepdims=True)
        distances = (ratio(deviations, root_mean_square(deviations, 2)[:, :, None]) ** 2).sum(axis=-1, keepdims=True)
        position, spread = rank(runs), rank(distances)
        return {
            POSITION: POLYNOMIALS[1, position],
            SPREAD: POLYNOMIALS[1, spread],
            SHAPE: np.concatenate([POLYNOMIALS[3, position], POLYNOMIALS[2, spread]], axis=-1),
            "uncorrected": POLYNOMIALS[1, rank(ends[:, :, :0:-1])],
        }

    def _ends(self, design: Design, size: int, rng: np.random.Generator) -> Array:
        pilot, steps, cov = self.loop.pilot, len(design.step_sizes), self.noise.cov
        z, y = pilot.draw_batches(rng, size, 1 if design.one_row else steps)
        w = z + self.noise.draw_u(rng, z.shape[:2])
        if design.one_row:
            w, y = np.repeat(w, steps, axis=1), repeat(y, steps, axis=1)
        words = f"an Ω of rank {self.noise.rank}"
        runs = (Inputs(self.start, w[r], take(y, r), cov, design.step_sizes, design.m, words) for r in range(size))
        ours = np.array([self._end(inputs, new_seed(rng)) for inputs in runs])

        starts = np.tile(self.start, (size * COPIES, 1))
        v = self.noise.draw_v(rng, (size * COPIES, steps, design.m))
        theirs = reference(pilot.score, starts, np.repeat(w, COPIES, axis=0), repeat(y, COPIES), v, design.step_sizes)
        naive = reference(pilot.score, starts[:size], w, y, np.zeros_like(w)[:, :, None], design.step_sizes)
        ends = np.concatenate([ours[:, None], theirs.reshape(size, COPIES, -1), naive[:, None]], axis=1)

        precision = SINGLE if in_single_precision(ours).mean() > 0.5 else DOUBLE
        moved = np.nan_to_num(np.median(np.abs(ends[:, :-1] - self.start), axis=1, keepdims=True), posinf=0)
        moved += np.median(moved, axis=0)  # a gradient that is small by cancellation rounds as a typical one
        rounding = steps**0.5 * (precision * (np.abs(self.start) + pilot.centres[-1].units) + SINGLE * moved)
        return np.asarray(ends + BLUR * rounding * rng.standard_normal(ends.shape))

    def _end(self, inputs: Inputs, seed: int) -> Array:
        try:
            return as_theta(call(self.loop.run, inputs, seed), inputs)
        except Decided:
            # A loop may raise when it diverges. If that was the reason, it does not with far shorter steps.
            as_theta(call(self.loop.run, replace(inputs, step_sizes=inputs.step_sizes / LOST), seed), inputs)
            return np.full(len(self.start), np.nan)

    def judge(self, sample: Sample, level: float) -> Finding:
        runs, lost, lost_in_all = sample[POSITION].count * len(self.designs), sample["lost"], sample["lost in all"]
        # Given how many of a replicate's runs diverged, the loop's is one of them by chance alone.
        if lost > 1 + lost_in_all / (COPIES + 1) and bdtrc(lost - 1, lost_in_all, 1 / (COPIES + 1)) < level / 4:
            message = (
                f"{lost:,} of {runs:,} runs diverged, and {lost_in_all - lost:,} of the reference's {runs * COPIES:,}."
            )
            return Finding(Verdict.FAIL, message, "Look for NaN in V.", rejected=frozenset({("diverged", True)}))
        finding = conclude(
            [self.estimates(sample, name) for name in self.advice],
            3 * level / 4,
            passed=self.passed,
            advice=self.advice,
            evidence={
                "noise": repr(self.noise),
                "runs": f"{runs:,}, each ranked among {COPIES} of the reference on the same rows",
                "runs that diverged": lost,
            },
            control=self.estimates(sample, "uncorrected") if POSITION in self.advice else None,
        )
        return replace(finding, charts=self.charts(sample))

    def charts(self, sample: Sample) -> tuple[Chart, ...]:
        return ()

    def estimates(self, sample: Sample, name: str) -> Estimates:
        moments, parameters = sample[name], [f"of θ[{j}] " for j in range(len(self.start))]
        parts = {SPREAD: [""], DISTANCE: [""], SHAPE: [*parameters, ""]}.get(name, parameters)
        return Estimates(
            name=name,
            units=UNITS,
            value=moments.mean,
            error=np.full_like(moments.mean, moments.count**-0.5),
            kurtosis_over_n=np.full_like(moments.mean, KURTOSIS / moments.count),
            tolerance=self.tolerance,
            labels=[f"{part}from the reference's, {design.words}," for design in self.designs for part in parts],
            rounding=1 / BLUR / 2,
        )


def rank(runs: Array) -> Array:
    """How many of the other runs, along axis 2, lie below the first. The blur leaves no ties."""
    return np.asarray((runs[:, :, 1:] < runs[:, :, :1]).sum(axis=2))
