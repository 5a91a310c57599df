"""Claim: without noise, the loop is plain SGD on the problem's score.

Ω is made so small that V cannot matter, and then the result is known. A pass means that it was right to
single precision in every run. It says nothing of how V enters, which the other checks compare in law.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...._util.arrays import Array, repeat, root_mean_square, take
from ...._util.precision import DOUBLE, ROUNDING_ALLOWANCE, SINGLE
from ....method.noise.gaussian import GaussianNoise
from ....method.noise.psd import FAMILIES, random_psd
from ....pilot.pilot import Pilot, noise_scales, pilot_study
from ....results import Verdict
from ....subjects.loops import BlackBox
from ...check import Check, CheckContext, Decided, Finding
from ..calling import JITTER, Inputs, in_single_precision, new_seed, result_of_run, seeded_globals
from ..under_test import LoopUnderTest, reference, total_step
from .sparse_runs import longest_run, spread_out

VANISHING = 1e-14  # times Ω: it keeps its rank, so a loop that needs a Cholesky factor still has one
LARGEST_GRADIENT = 1e12  # beyond it a single-precision loop may overflow
PERTURBED = 8  # reference runs with rounding and jitter of their own, which show how much those can matter
MARGIN = 30  # times their spread is put down to rounding
MOST_JITTER = 1e-3  # of a column's size: an sd of V that is larger is no longer harmless
MOST_DOUBT = 0.01  # of the move: a run in which rounding can do more than this shows nothing
LEAST_COMPARED = 4  # runs, for a pass
ADVICE = (
    "If one step is wrong, compare the built-in score with the problem's, and look for clipping or a sum over m. "
    "If only longer runs are, look at the order of rows and step sizes, and at which θ is used and returned."
)


class RunSpec(NamedTuple):
    """A kind of run. θ starts ``distance`` times as far from the centre as usual, which makes gradients large."""

    steps: int
    m: int
    distance: float = 1


SHORT_RUN = RunSpec(steps=7, m=2)
RUNS = (
    RunSpec(steps=1, m=1),
    RunSpec(steps=1, m=3),
    RunSpec(steps=2, m=1),
    SHORT_RUN,
    RunSpec(steps=1100, m=1),
    RunSpec(steps=1, m=1301),  # draws that are taken in blocks leave a remainder
    RunSpec(steps=1, m=1, distance=30),
    RunSpec(steps=1, m=2, distance=1e3),
    RunSpec(steps=1, m=1, distance=1e6),
)


@dataclass(frozen=True)
class NoiselessRun:
    """The loop is given ``inputs``, and must end where plain SGD does on ``moving``: the same, less any idle steps.

    ``far`` says that it starts far from the centre.
    """

    inputs: Inputs
    moving: Inputs
    far: bool = False


@dataclass(frozen=True)
class BlackBoxUnderTest(LoopUnderTest):
    """With the outcome of its short runs without noise: those that could be ``compared``, or the ``failure`` of one."""

    compared: tuple[NoiselessRun, ...] = ()
    failure: Finding | None = None


def prepare_black_box(black_box: BlackBox, rng: np.random.Generator) -> BlackBoxUnderTest:
    """Compares the short runs once, before any check, since ``sampler`` needs the outcome too."""
    loop = BlackBoxUnderTest(black_box.run, pilot_study(black_box.problem, rng))
    try:
        with seeded_globals(rng):
            compared = tuple(run for run in _short_runs(loop.pilot, rng) if _compare(loop, run, rng))
    except Decided as decided:
        return replace(loop, failure=decided.finding)
    return replace(loop, compared=compared)


def check_wiring(context: CheckContext[BlackBoxUnderTest]) -> Finding:
    """Reports the short runs, and adds a long one in which a few steps of one of them are spread out."""
    loop, rng = context.pilot, context.rng
    if loop.failure is not None:
        return loop.failure
    dim, compared = loop.pilot.problem.dim, list(loop.compared)
    if moving := next((run.inputs for run in compared if len(run.inputs.w) == SHORT_RUN.steps), None):
        steps = longest_run(context.effort, dim)
        places = np.linspace(0, steps - 1, SHORT_RUN.steps).astype(int)
        long_run = NoiselessRun(spread_out(moving, places, steps), moving)
        with seeded_globals(rng):
            if _compare(loop, long_run, rng):
                compared.append(long_run)
    if len(compared) < LEAST_COMPARED:
        message = f"Rounding moves this score too much for all but {len(compared)} of the runs to be compared."
        return Finding(Verdict.INCONCLUSIVE, message, "Standardise the columns.")

    thetas = loop.thetas + (" and far from it" if any(run.far for run in compared) else "")
    most_draws = max(run.inputs.m for run in compared)
    most_steps = max(len(run.inputs.w) for run in compared)
    scope = f"{loop.pilot.scope(thetas, GaussianNoise(sd=np.zeros(dim)))}; m ≤ {most_draws:,}, T ≤ {most_steps:,}"
    message = f"With vanishing noise, each of {len(compared)} runs ended where plain SGD does."
    return Finding(Verdict.PASS, message, scope=scope)


def _compare(loop: LoopUnderTest, run: NoiselessRun, rng: np.random.Generator) -> bool:
    """Raises a failure if the loop ends elsewhere than plain SGD, and otherwise says whether that could be judged.

    Far from the centre a loop may overflow where the score does not.
    """
    inputs, far = run.inputs, run.far
    if (known := _known_end(loop.pilot, run.moving, rng)) is None:
        return False
    due, doubt = known
    try:
        end = result_of_run(loop.run, inputs, new_seed(rng))
    except Decided:
        if far:
            return False
        raise
    if far and not np.isfinite(end).all():
        return False
    rounding = len(run.moving.w) * (2 * SINGLE if in_single_precision(end) else ROUNDING_ALLOWANCE * DOUBLE)
    allowed = doubt + rounding * np.maximum(np.abs(inputs.theta0), np.abs(due))
    if not (np.abs(end - due) <= allowed).all():
        raise inputs.failure(_mismatch(inputs, due, end), ADVICE)
    return True


def _short_runs(pilot: Pilot, rng: np.random.Generator) -> Iterator[NoiselessRun]:
    """Every kind of run with the first Ω, and one kind with each of the others."""
    problem, centre = pilot.problem, pilot.centres[-1]
    scales = noise_scales(pilot)
    if problem.noise is None:
        omegas = {
            f"a vanishing Ω ({name})": random_psd(rng, problem.dim, family=name) * np.outer(scales, scales)
            for name in FAMILIES
        }
        omegas["Ω = 0"] = np.zeros((problem.dim, problem.dim))
    else:
        omegas = {"a vanishing multiple of Ω": problem.noise.cov}
    no_noise = GaussianNoise(sd=np.zeros(problem.dim))
    total = total_step(pilot, pilot.score_at(centre.near(rng), rng), no_noise, rng)

    def inputs_of(spec: RunSpec, noise: str) -> Inputs:
        z, y = pilot.draw(rng, spec.steps)
        step_sizes = total / spec.steps * rng.uniform(0.3, 1.7, spec.steps)
        return Inputs(centre.near(rng, spec.distance), z, y, VANISHING * omegas[noise], step_sizes, spec.m, noise)

    first, *others = omegas
    for spec, noise in [*((spec, first) for spec in RUNS), *((SHORT_RUN, noise) for noise in others)]:
        inputs = inputs_of(spec, noise)
        yield NoiselessRun(inputs, inputs, far=spec.distance > 1)


def _known_end(pilot: Pilot, inputs: Inputs, rng: np.random.Generator) -> tuple[Array, Array] | None:
    """Plain SGD's result and what rounding may add to it, unless the run is beyond what the score can do."""
    count = 1 + PERTURBED
    exact = 0  # the index of the run that is not perturbed

    def perturbed(values: Array) -> Array:
        errors = rng.standard_normal((count, *values.shape))
        errors[exact] = 0
        return np.asarray(values * (1 + SINGLE * errors))

    starts, w = perturbed(inputs.theta0), perturbed(inputs.w)
    v = rng.standard_normal(w.shape) * np.minimum(JITTER**0.5, MOST_JITTER * root_mean_square(pilot.z))
    v[exact] = 0
    try:
        y = repeat(take(inputs.y, None), count)
        moves = reference(pilot.score, starts, w, y, v[:, :, None], inputs.step_sizes) - starts
    except (ArithmeticError, ValueError):  # θ is outside the score's domain
        return None
    move = np.abs(moves[exact])
    from_inputs = root_mean_square(np.delete(moves, exact, axis=0) - moves[exact])
    from_sums = (inputs.m + len(inputs.w) ** 0.5) * SINGLE * move
    doubt = MARGIN * (from_inputs + from_sums)
    usable = move.max() < LARGEST_GRADIENT * inputs.step_sizes.sum() and doubt.max() < MOST_DOUBT * move.max()
    return (inputs.theta0 + moves[exact], doubt) if usable else None


def _mismatch(inputs: Inputs, due: Array, end: Array) -> str:
    move, made = due - inputs.theta0, end - inputs.theta0
    factor = made @ move / (move @ move)
    if np.abs(made - factor * move).max() < MOST_DOUBT * np.abs(made - move).max():
        return f"Without noise the loop moves θ by {factor:.4g} times what plain SGD does."
    # The moves themselves would give a row away: one step of a regression is a multiple of it.
    gap, worst = np.linalg.norm(made - move) / np.linalg.norm(move), np.argmax(np.abs(made - move))
    return f"Without noise the loop's move differs from plain SGD's by {gap:.2g} of its length, most in θ[{worst}]."


WIRING = Check(
    "wiring", "Without noise, the loop is plain SGD on the problem's score.", check_wiring, prerequisite=True
)
