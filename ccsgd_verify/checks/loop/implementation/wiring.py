"""Claim: step t calls the score at θ_t, W_t + iV and Y_t, and moves by η_t times the mean of m real parts.

The loop is given a recording score, and every step is traced to the result. Nothing is estimated: a pass
means that each step of each trial was right to rounding, and a failure names the first that was not.
"""

import numpy as np

from ...._util.global_state import seeded_globals
from ....results import Verdict
from ....subjects.loops import Implementation, Loop
from ...check import Check, Decided, Finding
from ..calling import RAISED, new_seed
from .input_specs import UNUSUAL_OMEGAS, InputSpec
from .recording import RecordedRun
from .traced_loop import TracedLoop
from .tracing import trace

# Draws that are taken in blocks leave a remainder at a prime m, and a cap on them shows above it.
MANY_DRAWS = InputSpec(5, m=11_003, steps=1)
# The first is the plainest, because the first failure is the one that is named.
RUNS = (
    InputSpec(4, m=3),
    InputSpec(3, m=1),
    InputSpec(3, m=2, steps=1),
    InputSpec(4, m=4, steps=4),  # all sizes are equal, so a mean over the wrong axis raises no error
    InputSpec(1, m=1),
    InputSpec(1, m=3),
    InputSpec(50, m=2),
    InputSpec(5, m=67, steps=3),
    *UNUSUAL_OMEGAS,
    InputSpec(3, m=2, w_sd=1e4),
    *(InputSpec(3, m=m, steps=40, gradients=(0, 40)) for m in (1, 3)),
    InputSpec(3, m=2, steps=40, gradients=(-40, 24), moves=(-40, 24)),
    InputSpec(3, m=1, steps=1100),
    InputSpec(5, m=307, steps=2),
    InputSpec(5, m=1301, steps=1),
    MANY_DRAWS,
)
OTHER_LENGTHS = (
    InputSpec(3, m=2, n_params=5),
    InputSpec(4, m=1, n_params=2),
    InputSpec(1, m=2, n_params=4),
    InputSpec(50, m=1, n_params=4),
)


def trace_implementation(implementation: Implementation, rng: np.random.Generator) -> TracedLoop:
    """Traces a run of each kind. It is done once, before any check, since ``sampler`` needs the outcome too."""
    run = implementation.run
    try:
        with seeded_globals(rng):
            for spec in RUNS:
                trace(RecordedRun(run, spec.arguments(rng), new_seed(rng)))
            finding = _passed(_takes_any_length(run, rng))
    except Decided as decided:
        finding = decided.finding
    return TracedLoop(run, finding, implementation.noise)


def _takes_any_length(run: Loop, rng: np.random.Generator) -> bool:
    """A loop for regression may raise at a θ whose length is not d. If it accepts one, it must be right."""
    for spec in OTHER_LENGTHS:
        try:
            trace(RecordedRun(run, spec.arguments(rng), new_seed(rng)))
        except Decided as decided:
            if decided.finding.cause == RAISED:
                return False
            raise
    return True


def _passed(any_length: bool) -> Finding:
    steps = [spec.steps for spec in RUNS]
    message = f"Each of {sum(steps):,} steps took its own θ, row and step size, and the mean of m real parts."
    scope = (
        "a recording score on made-up rows; gradients of sizes from 1e-12 to 1e12; Ω of every family; "
        f"d ≤ {max(spec.dim for spec in RUNS)}, m ≤ {MANY_DRAWS.m:,}, T ≤ {max(steps):,}"
    )
    if not any_length:
        message += " The loop raises unless θ has the length of a row, so the verdict is for such scores only."
        scope += ", p = d"
    return Finding(Verdict.PASS, message, scope=scope)


WIRING = Check(
    "wiring",
    "Step t calls the score at θ_t, W_t + iV and Y_t, and moves by η_t times the mean of m real parts.",
    lambda context: context.pilot.finding,
    prerequisite=True,
)
