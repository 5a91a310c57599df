"""Claim: the draws of V are N(0, Ω), independent of each other and of the data.

Three things are done, the cheapest first. ``replay`` gives the law exactly where V is linear in the generator's
normals. ``sampler_search`` looks for a gross error at extreme inputs. Then ordinary runs are tested statistically
for a subtle one. A pass means that neither of the first two found a fault, and that every moment tested is inside
its tolerance.
"""

from dataclasses import replace
from functools import reduce
from math import ceil
from operator import add

import numpy as np

from ....stats.estimates import Estimates
from ....stats.moments import Moments
from ...check import Check, CheckContext, Experiment, Finding, Sample
from ...conclusions import conclude
from ...effort import EFFORTS
from ..calling import DRAW_AFRESH, USE_THE_GENERATOR, new_seed, seeded_globals
from ..covariances import FACTOR, Target, name_covariance
from ..normal_terms import TERM_UNITS
from .draw_features import SHARED, features, labels
from .gross_errors import require_sound_draws
from .input_specs import InputSpec
from .replay import SHORT_RUNS, replay_short_runs
from .sampler_search import SamplerSearch
from .traced_loop import TracedLoop

# Many coordinates make a draw tell much more, at hardly more cost.
ORDINARY_RUNS = (
    InputSpec("dense", 12, m=1),
    InputSpec("low_rank", 12, m=2, rank=9, scale=0.25),
    InputSpec("error_free", 12, m=5, rank=10, scale=0.04),
    InputSpec("diagonal", 12, m=8, scale=400),
    InputSpec("dense", 8, m=70, scale=2),
    InputSpec("ill_conditioned", 13, m=4),
    InputSpec("dense", 1, m=16, scale=0.25),
)
FIRST_DRAWS = 2100  # for each kind of run: enough for the tolerance of quick effort
NARROW_SCOPE = "ordinary sizes and units only, since wiring failed"


class SamplerTest(Experiment):
    """A replicate is one draw in each kind of ordinary run. A block is one run of each kind."""

    def __init__(self, context: CheckContext[TracedLoop]) -> None:
        loop, rng = context.pilot, context.rng
        # A loop whose wiring has failed is not worth a long wait.
        effort = context.effort if loop.wired_correctly else EFFORTS["quick"]
        search = SamplerSearch(loop, effort, rng)
        with seeded_globals(rng):
            _require_fresh_runs(loop, rng)
            self.replayed, replayed_tail = replay_short_runs(loop, rng)
            search.plain()
            self.scope = search.everywhere(replayed_tail) if loop.wired_correctly else NARROW_SCOPE

        self.loop, self.effort = loop, effort
        self.targets = [Target.of(spec.omega(rng)) for spec in ORDINARY_RUNS]
        self.first_size, self.largest_size = FIRST_DRAWS, effort.sampler_most_draws
        self.values_per_replicate = 1  # the loop takes one row at a time, and a block is one run of it

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        with seeded_globals(rng):
            samples = [self._run(*kind, size, rng) for kind in zip(ORDINARY_RUNS, self.targets, strict=True)]
        return {f"{name} {k}": value for k, sample in enumerate(samples) for name, value in sample.items()}

    def _run(self, spec: InputSpec, target: Target, size: int, rng: np.random.Generator) -> Sample:
        inputs = self.loop.inputs(replace(spec, steps=ceil(size / spec.m)), rng, target.omega)
        v = self.loop.draws(inputs, new_seed(rng))
        require_sound_draws(v, target, inputs)
        whitener = target.whitener
        x = v @ whitener
        terms = features(x, inputs, whitener / np.linalg.norm(whitener, axis=0))
        return {
            "features": Moments.of(terms),
            "shared": Moments.of(terms[:, : len(SHARED)]),
            "scale": Moments.of((x**2 - 1).sum(axis=1)),
            "products": v.T @ v,
        }

    def judge(self, sample: Sample, level: float) -> Finding:
        draws = _pooled(sample, "scale").count
        passed = f"Over {draws:,} draws, V cannot be told from independent N(0, Ω) draws."
        if self.replayed:
            passed = f"The law of V was found exactly in {self.replayed} of {len(SHORT_RUNS)} short trials. {passed}"
        finding = conclude(
            self._estimates(sample),
            level,
            passed=passed,
            advice=f"{FACTOR} {DRAW_AFRESH}",
            evidence={"draws": draws},
            scope=self.scope,
        )
        named = self._name(sample) if finding.rejected else None
        return replace(finding, message=f"{named} {finding.message}", advice=FACTOR) if named else finding

    def _estimates(self, sample: Sample) -> list[Estimates]:
        """The variance over all runs, then the features of whole draws over all, then each kind's own."""
        roundings = [target.whitened_allowed for target in self.targets]  # one for each whitened axis
        rounding = float(np.concatenate(roundings).mean())
        scale = Estimates.of_means(
            _pooled(sample, "scale"),
            name="error in the variance of V",
            units="of the variance",
            tolerance=self.effort.sampler_variance_tolerance,
            unit=float(np.mean([len(axes) for axes in roundings])),
            rounding=rounding,
        )
        shared = Estimates.of_means(
            _pooled(sample, "shared"),
            name="departure",
            units=TERM_UNITS,
            tolerance=self.effort.sampler_feature_tolerance,
            labels=SHARED,
            rounding=3 * rounding,  # a sum over r axes, divided by √r
        )
        each = [
            Estimates.of_means(
                sample[f"features {k}"],
                name=f"departure, with m = {spec.m} and {spec.noise} of size {spec.dim},",
                units=TERM_UNITS,
                tolerance=self.effort.sampler_feature_tolerance,
                labels=labels(len(roundings[k])),
                rounding=float(roundings[k].max()),
            )
            for k, spec in enumerate(ORDINARY_RUNS)
        ]
        return [scale, shared, *each]

    def _name(self, sample: Sample) -> str | None:
        """The common mistake, if any, that explains a sample covariance."""
        for k, (spec, target) in enumerate(zip(ORDINARY_RUNS, self.targets, strict=True)):
            if spec.dim == 1 or spec.family == "ill_conditioned":  # where sampling error looks like κΩ
                continue
            cov = sample[f"products {k}"] / sample[f"scale {k}"].count
            if named := name_covariance(cov, target, digits=2):
                return named
        return None


def _require_fresh_runs(loop: TracedLoop, rng: np.random.Generator) -> None:
    inputs = loop.inputs(SHORT_RUNS[0], rng)
    first, *others = (loop.draws(inputs, new_seed(rng)) for _ in range(3))
    if first.any() and all(np.array_equal(first, other) for other in others):
        raise inputs.failure("Runs that were given different generators drew the same V.", USE_THE_GENERATOR)


def _pooled(sample: Sample, name: str) -> Moments:
    moments: list[Moments] = [sample[f"{name} {k}"] for k in range(len(ORDINARY_RUNS))]
    return reduce(add, moments)


SAMPLER = Check(
    "sampler", "The draws of V are N(0, Ω), independent of each other and of the data.", SamplerTest, prerequisite=True
)
