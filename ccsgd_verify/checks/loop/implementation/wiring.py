"""Claim: step t calls the score at θ_t, W_t + iV and Y_t, and moves by η_t times the mean of m real parts.

The loop is given a recording score, and every step is traced to the result. Nothing is estimated: a pass
means that each step of each trial was right to rounding, and a failure names the first that was not.
"""

import numpy as np

from ....results import Verdict
from ....subjects.loops import Implementation, Loop
from ...check import Check, CheckContext, Decided, Finding
from ..calling import new_seed, seeded_globals
from .input_specs import InputSpec
from .recording import Recording
from .traced_loop import TracedLoop
from .tracing import trace

# Draws that are taken in blocks leave a remainder at a prime m, and a cap on them shows above it.
MANY_DRAWS = InputSpec("dense", 5, m=11_003, steps=1)
# The first is the plainest, because the first failure is the one that is named.
RUNS = (
    InputSpec("dense", 4, m=3),
    InputSpec("dense", 3, m=1),
    InputSpec("dense", 3, m=2, steps=1),
    InputSpec("dense", 4, m=4, steps=4),  # all sizes are equal, so a mean over the wrong axis raises no error
    InputSpec("dense", 1, m=1),
    InputSpec("dense", 1, m=3),
    InputSpec("dense", 50, m=2),
    InputSpec("dense", 5, m=67, steps=3),
    InputSpec("diagonal", 3, m=2, scale=25),
    InputSpec("low_rank", 12, m=2, rank=2),
    InputSpec("low_rank", 3, m=1, rank=2),
    InputSpec("error_free", 4, m=5, rank=2, scale=0.01),
    InputSpec("ill_conditioned", 4, m=2),
    InputSpec("dense", 3, m=2, scale=0),
    InputSpec("dense", 3, m=2, w_sd=1e4),
    *(InputSpec("dense", 3, m=m, steps=40, gradients=(0, 40)) for m in (1, 3)),
    InputSpec("dense", 3, m=2, steps=40, gradients=(-40, 24), moves=(-40, 24)),
    InputSpec("dense", 3, m=1, steps=1100),
    InputSpec("dense", 5, m=307, steps=2),
    InputSpec("dense", 5, m=1301, steps=1),
    MANY_DRAWS,
)
OTHER_LENGTHS = (
    InputSpec("dense", 3, m=2, n_params=5),
    InputSpec("dense", 4, m=1, n_params=2),
    InputSpec("dense", 1, m=2, n_params=4),
    InputSpec("dense", 50, m=1, n_params=4),
)


def trace_implementation(implementation: Implementation, rng: np.random.Generator) -> TracedLoop:
    """Traces a run of each kind. It is done once, before any check, since ``sampler`` needs the outcome too."""
    run, noise = implementation.run, implementation.noise
    try:
        with seeded_globals(rng):
            for spec in RUNS:
                trace(Recording.of(run, spec.inputs(rng), new_seed(rng)))
            any_length = _takes_any_length(run, rng)
    except Decided as decided:
        return TracedLoop(run, decided.finding, noise)
    return TracedLoop(run, _passed(any_length), noise, any_length)


def _takes_any_length(run: Loop, rng: np.random.Generator) -> bool:
    """A loop for regression may refuse a θ whose length is not d. If it accepts one, it must be right."""
    for spec in OTHER_LENGTHS:
        try:
            recording = Recording.of(run, spec.inputs(rng), new_seed(rng))
        except Decided:
            return False
        trace(recording)
    return True


def _passed(any_length: bool) -> Finding:
    steps = sum(spec.steps for spec in RUNS)
    message = f"Each of {steps:,} steps took its own θ, row and step size, and the mean of m real parts."
    if not any_length:
        message += " The loop raises unless θ has the length of a row, so the verdict is for such scores only."
    evidence = {
        "noise": ", ".join(dict.fromkeys(spec.noise for spec in RUNS)),
        "m": ", ".join(map(str, sorted({spec.m for spec in RUNS}))),
        "gradients": "of sizes from 1e-12 to 1e12",
    }
    scope = (
        f"a recording score on made-up rows; gradients {evidence['gradients']}; Ω of every family; "
        f"d ≤ {max(spec.dim for spec in RUNS)}, m ≤ {MANY_DRAWS.m:,}, "
        f"T ≤ {max(spec.steps for spec in RUNS):,}{'' if any_length else ', p = d'}"
    )
    return Finding(Verdict.PASS, message, evidence=evidence, scope=scope)


def _finding(context: CheckContext[TracedLoop]) -> Finding:
    traced = context.pilot
    return traced.finding


WIRING = Check(
    "wiring",
    "Step t calls the score at θ_t, W_t + iV and Y_t, and moves by η_t times the mean of m real parts.",
    _finding,
    prerequisite=True,
)
