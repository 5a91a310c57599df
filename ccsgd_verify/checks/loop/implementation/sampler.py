"""Claim: the draws of V are N(0, Ω), independent of each other and of the data.

Short runs give the law exactly where V is linear in the generator's normals. Long runs are then tested
statistically in any case, since a buffer may be recycled late. A pass means that every moment tested is
inside its tolerance, and that no draw was repeated.
"""

from dataclasses import replace
from functools import partial, reduce
from operator import add

import numpy as np
from scipy.special import pdtrc

from ...._util.arrays import Array
from ....results import Verdict
from ....stats.estimates import Estimates
from ....stats.moments import Moments
from ...check import Check, CheckContext, Decided, Experiment, Finding, Sample
from ...conclusions import conclude
from ...effort import EFFORTS
from ..calling import DRAW_AFRESH, USE_THE_GENERATOR, Inputs, new_seed, seeded_globals
from .covariances import FACTOR, name_covariance, require_no_leak
from .draw_features import SHARED, features, labels
from .input_specs import InputSpec, allowed_variance
from .recording import Recording
from .replay import TRIALS, replay_trials
from .tracing import trace
from .wiring import TracedLoop

# Many coordinates make a draw tell much more, at hardly more cost.
LONG_TRIALS = (
    InputSpec("dense", 12, m=1),
    InputSpec("low_rank", 12, m=2, rank=9, scale=0.25),
    InputSpec("error_free", 12, m=5, rank=10, scale=0.04),
    InputSpec("diagonal", 12, m=8, scale=400),
    InputSpec("dense", 8, m=70, scale=2),
    InputSpec("ill_conditioned", 13, m=4),
    InputSpec("dense", 1, m=16, scale=0.25),
)
FIRST_DRAWS = 2100  # for each trial: enough for the tolerance of quick effort
CLEAR = 50  # an axis is whitened if its variance is this many times what rounding may add
SEEDS = 2**30  # a loop may seed each draw from this many seeds, and so repeat a few by chance
DISTINCT_RANK = 3  # from here on not even single-precision draws are equal, or zero, by chance
UNITS = "standard deviations of one draw's term"


def draws_of(loop: TracedLoop, inputs: Inputs, seed: int) -> Array:
    """V (T, m, d). Of a loop whose wiring has failed, that is every V if their number is right."""
    recording = Recording.of(loop.run, inputs, seed)
    if loop.finding.verdict is Verdict.PASS:
        return trace(recording)
    if len(recording.q) != len(inputs.w) * inputs.m:
        raise Decided(Verdict.SKIPPED, "Not run, because the wiring does not show which calls are the draws.")
    return recording.q.imag.reshape(len(inputs.w), inputs.m, -1)


class SamplerTest(Experiment):
    """A replicate is one draw in each trial. A block is one run of each."""

    def __init__(self, context: CheckContext[TracedLoop]) -> None:
        self.loop, rng = context.pilot, context.rng
        with seeded_globals(rng):
            _require_fresh_runs(self.loop, rng)
            self.exact = replay_trials(partial(draws_of, self.loop), rng)
        self.omegas = [trial.omega(rng) for trial in LONG_TRIALS]
        # A loop whose wiring has failed is not worth a long wait.
        effort = context.effort if self.loop.finding.verdict is Verdict.PASS else EFFORTS["quick"]
        self.tolerance, self.scale_tolerance = effort.sampler_feature_tolerance, effort.sampler_variance_tolerance
        self.first_size, self.largest_size = FIRST_DRAWS, effort.sampler_most_draws
        self.values_per_replicate = 1  # the loop takes one row at a time, and a block is one run of it

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        with seeded_globals(rng):
            samples = [self._run(k, size, rng) for k in range(len(LONG_TRIALS))]
            for inputs in (trial.inputs(rng) for trial in TRIALS):
                require_no_leak(draws_of(self.loop, inputs, new_seed(rng)).reshape(-1, len(inputs.cov)), inputs)
        return {f"{name} {k}": value for k, sample in enumerate(samples) for name, value in sample.items()}

    def _run(self, k: int, size: int, rng: np.random.Generator) -> Sample:
        trial, whitener = LONG_TRIALS[k], _whitener(self.omegas[k])
        inputs = replace(trial, steps=-(-size // trial.m)).inputs(rng, self.omegas[k])
        v = draws_of(self.loop, inputs, new_seed(rng)).reshape(-1, trial.dim)
        require_no_leak(v, inputs)
        x, distinct = v @ whitener, whitener.shape[1] >= DISTINCT_RANK
        if distinct and not v.any(axis=1).all():
            step = np.argmin(v.any(axis=1)) // trial.m + 1
            raise inputs.failure(f"V is zero at step {step:,}: the loop makes no correction there.", FACTOR)
        terms = features(x, inputs, whitener / np.linalg.norm(whitener, axis=0))
        return {
            "features": Moments.of(terms),
            "shared": Moments.of(terms[:, : len(SHARED)]),
            "scale": Moments.of((x**2 - 1).sum(axis=1)),
            "products": v.T @ v,
            "repeats": _repeats(v, trial.m) if distinct else [],
            "chance repeats": len(v) ** 2 / 2 / SEEDS,
        }

    def judge(self, sample: Sample, level: float) -> Finding:
        for k, trial in enumerate(LONG_TRIALS):
            repeats = sample[f"repeats {k}"]
            if repeats and pdtrc(len(repeats) - 1, sample[f"chance repeats {k}"]) < level / 2 / len(LONG_TRIALS):
                message = f"{_reuse(*repeats[0])} Seen at {len(repeats):,} steps, with m = {trial.m} and {trial.noise}."
                return Finding(Verdict.FAIL, message, DRAW_AFRESH, rejected=frozenset({("repeats", True)}))
        steps = sample["scale 0"].count
        exact = f"The law of V was found exactly in {self.exact} of {len(TRIALS)} short trials. " if self.exact else ""
        finding = conclude(
            self._estimates(sample),
            level / 2,
            passed=f"{exact}Over {steps:,} steps, V cannot be told from independent N(0, Ω) draws.",
            advice=f"{FACTOR} {DRAW_AFRESH}",
            evidence={"draws": _pooled(sample, "scale").count},
        )
        named = self._name(sample) if finding.rejected else None
        return replace(finding, message=f"{named} {finding.message}", advice=FACTOR) if named else finding

    def _estimates(self, sample: Sample) -> list[Estimates]:
        """The variance over all trials, then the features of whole draws over all, then each trial's own."""
        whiteners = [_whitener(omega) for omega in self.omegas]
        roundings = [allowed_variance(o) * (w**2).sum(axis=0) for o, w in zip(self.omegas, whiteners, strict=True)]
        rounding = float(np.concatenate(roundings).mean())
        scale = Estimates.of_means(
            _pooled(sample, "scale"),
            name="error in the variance of V",
            units="of the variance",
            tolerance=self.scale_tolerance,
            unit=float(np.mean([whitener.shape[1] for whitener in whiteners])),
            rounding=rounding,
        )
        shared = Estimates.of_means(
            _pooled(sample, "shared"),
            name="departure",
            units=UNITS,
            tolerance=self.tolerance,
            labels=SHARED,
            rounding=3 * rounding,  # a sum over r axes, divided by √r
        )
        each = [
            Estimates.of_means(
                sample[f"features {k}"],
                name=f"departure, with m = {trial.m} and {trial.noise} of size {trial.dim},",
                units=UNITS,
                tolerance=self.tolerance,
                labels=labels(whiteners[k].shape[1]),
                rounding=float(roundings[k].max()),
            )
            for k, trial in enumerate(LONG_TRIALS)
        ]
        return [scale, shared, *each]

    def _name(self, sample: Sample) -> str | None:
        names = (
            name_covariance(sample[f"products {k}"] / sample[f"scale {k}"].count, omega, digits=2)
            for k, omega in enumerate(self.omegas)
            if len(omega) > 1 and LONG_TRIALS[k].family != "ill_conditioned"  # where noise looks like κΩ
        )
        return next(filter(None, names), None)


def _require_fresh_runs(loop: TracedLoop, rng: np.random.Generator) -> None:
    inputs = TRIALS[0].inputs(rng)
    first, *others = (draws_of(loop, inputs, new_seed(rng)) for _ in range(3))
    if first.any() and all(np.array_equal(first, other) for other in others):
        raise inputs.failure("Runs that were given different generators drew the same V.", USE_THE_GENERATOR)


def _whitener(omega: Array) -> Array:
    values, axes = np.linalg.eigh(omega)
    clear = values > CLEAR * allowed_variance(omega)
    return np.asarray(axes[:, clear] / np.sqrt(values[clear]))


def _repeats(v: Array, m: int) -> list[tuple[int, int]]:
    """For each step that repeats a draw up to sign, its number and that of the step which had it first."""
    _, first, which = np.unique(np.abs(v), axis=0, return_index=True, return_inverse=True)
    origins = first[which.ravel()]
    again = np.flatnonzero(origins != np.arange(len(v)))
    return list(dict(zip((again // m + 1).tolist(), (origins[again] // m + 1).tolist(), strict=True)).items())


def _reuse(step: int, origin: int) -> str:
    if step == origin:
        return "The m draws of a step repeat each other up to sign: they are reused or antithetic, or m is ignored."
    return f"V is reused: step {step:,} has the V of step {origin:,}, up to sign."


def _pooled(sample: Sample, name: str) -> Moments:
    moments: list[Moments] = [sample[f"{name} {k}"] for k in range(len(LONG_TRIALS))]
    return reduce(add, moments)


SAMPLER = Check(
    "sampler", "The draws of V are N(0, Ω), independent of each other and of the data.", SamplerTest, prerequisite=True
)
