"""Claim: step t calls the score at θ_t, W_t + iV and Y_t, and moves by η_t times the mean of m real parts.

The loop is given a recording score, and every step is traced to the result. Nothing is estimated: a pass
means that each step of each trial was right to rounding, and a failure names the first that was not.
"""

from dataclasses import dataclass

import numpy as np

from ....problems.implementation import Implementation, Loop
from ....results import Verdict
from ...check import Check, CheckContext, Decided, Finding
from ..calling import new_seed, seeded_globals
from .input_specs import InputSpec
from .recording import Recording
from .tracing import trace

# The first is the plainest, because the first failure is the one that is named.
TRIALS = (
    InputSpec("dense", 4, m=3),
    InputSpec("dense", 3, m=1),
    InputSpec("dense", 3, m=2, steps=1),
    InputSpec("dense", 4, m=4, steps=4),  # a wrong axis fits
    InputSpec("dense", 1, m=1),
    InputSpec("dense", 1, m=3),
    InputSpec("dense", 50, m=2),
    InputSpec("dense", 5, m=67, steps=3),  # draws that are taken in blocks leave a remainder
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
)
OTHER_LENGTHS = (InputSpec("dense", 3, m=2, n_params=5), InputSpec("dense", 4, m=1, n_params=2))


@dataclass(frozen=True)
class TracedLoop:
    """A loop, and what its wiring was found to be."""

    run: Loop
    finding: Finding


def trace_implementation(implementation: Implementation, rng: np.random.Generator) -> TracedLoop:
    run = implementation.run
    try:
        with seeded_globals(rng):
            for trial in TRIALS:
                trace(Recording.of(run, trial.inputs(rng), new_seed(rng)))
            limit = _limit_on_lengths(run, rng)
    except Decided as decided:
        return TracedLoop(run, decided.finding)
    steps = sum(trial.steps for trial in TRIALS)
    message = f"Each of {steps:,} steps took its own θ, row and step size, and the mean of m real parts.{limit}"
    evidence = {
        "noise": ", ".join(dict.fromkeys(trial.noise for trial in TRIALS)),
        "m": ", ".join(map(str, sorted({trial.m for trial in TRIALS}))),
        "gradients": "of sizes from 1e-12 to 1e12",
    }
    return TracedLoop(run, Finding(Verdict.PASS, message, evidence=evidence))


def _limit_on_lengths(run: Loop, rng: np.random.Generator) -> str:
    """A loop for regression may refuse a θ whose length is not d. If it accepts one, it must be right."""
    for trial in OTHER_LENGTHS:
        try:
            recording = Recording.of(run, trial.inputs(rng), new_seed(rng))
        except Decided:
            return " The loop raises unless θ has the length of a row, so the verdict is for such scores only."
        trace(recording)
    return ""


def _finding(context: CheckContext[TracedLoop]) -> Finding:
    return context.pilot.finding


WIRING = Check(
    "wiring",
    "Step t calls the score at θ_t, W_t + iV and Y_t, and moves by η_t times the mean of m real parts.",
    _finding,
    prerequisite=True,
)
