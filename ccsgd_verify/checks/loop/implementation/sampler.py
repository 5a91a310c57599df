"""Claim: the draws of V are N(0, Ω), independent of each other and of the data.

``sampler_search`` looks for a gross error at extreme inputs, and for any error where V can be replayed. Then ordinary
runs are tested statistically for a subtle one. A pass means that the search found no fault, and that every moment
tested is inside its tolerance.

If ``wiring`` has failed, V is judged only where the loop returned a real θ and called the score exactly m times for
each row. At the user's own noise no jitter is allowed for, and an error-free column may get 0.1% of the smallest
variance.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from math import ceil

import numpy as np

from ...._util.arrays import Array
from ...._util.global_state import seeded_globals
from ...check import Check, CheckContext
from ...effort import EFFORTS
from ..draws.covariance import DueCovariance
from ..draws.law_test import LawTest
from .input_specs import InputSpec
from .sampler_search import SamplerSearch, checked_draws
from .traced_loop import TracedLoop

RANK = 10  # many coordinates make a draw tell much more, at hardly more cost
ORDINARY_RUNS = (
    InputSpec(RANK, m=1),
    InputSpec(12, m=2, family="low_rank", rank=RANK, scale=0.25),
    InputSpec(12, m=5, family="error_free", rank=RANK, scale=0.04),
    InputSpec(RANK, m=8, family="diagonal", scale=400),
    InputSpec(RANK, m=70, scale=2),
)


def design(context: CheckContext[TracedLoop]) -> LawTest:
    loop = context.pilot
    # A loop whose wiring has failed is not worth a long wait.
    effort = context.effort if loop.wired_correctly else EFFORTS["quick"]
    search = SamplerSearch(loop, effort, context.rng)
    with seeded_globals(context.rng):
        search.plain()
        opening = search.replayed()
        scope = search.everywhere() if loop.wired_correctly else "ordinary sizes and units only, since wiring failed"
    return LawTest(partial(_ordinary_runs, loop), RANK, effort, scope, opening)


def _ordinary_runs(loop: TracedLoop, draws: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array, int]]:
    """Each kind makes half of the draws that are wanted, so that its own are enough to show a gross error."""
    for spec in ORDINARY_RUNS:
        arguments = replace(spec, steps=ceil(draws / 2 / spec.m)).arguments(rng)
        with seeded_globals(rng):
            v = next(checked_draws(loop, arguments, rng))
        whitener = DueCovariance(arguments.cov).whitener
        yield v @ whitener, np.repeat(arguments.w @ whitener, spec.m, axis=0), spec.m


SAMPLER = Check(
    "sampler", "The draws of V are N(0, Ω), independent of each other and of the data.", design, prerequisite=True
)
