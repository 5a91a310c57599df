"""Claim: without noise, the loop is plain SGD on the problem's score.

Ω is made so small that V cannot matter, and then the result is known. A pass means that it was right to
single precision in every run. It says nothing of how V enters, which the other checks compare in law.
"""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from ...._util.arrays import Array, repeat, root_mean_square, take
from ...._util.global_state import seeded_globals
from ...._util.precision import DOUBLE, ROUNDING_ALLOWANCE, SINGLE
from ....method.noise.gaussian import GaussianNoise
from ....method.noise.psd import FAMILIES
from ....pilot.pilot import Pilot, noise_scales, pilot_study
from ....results import Verdict
from ....subjects.loops import BlackBox
from ...check import Check, CheckContext, Decided, Finding
from ..calling import JITTER, LoopArguments, in_single_precision, new_seed
from ..mistakes import NOT_PLAIN_SGD
from ..omegas import WORDS, random_omega
from ..ranks.under_test import COPIES, LoopUnderTest
from .sparse_runs import longest_run, spread_out

LARGEST_GRADIENT = 1e12  # beyond it a single-precision loop may overflow
MARGIN = 30  # times the spread of reference runs with rounding and jitter of their own is put down to those
MOST_JITTER = 1e-3  # of a column's size: an sd of V that is larger is no longer harmless
MOST_DOUBT = 0.01  # of the move: a run in which rounding can do more than this shows nothing
LEAST_COMPARED = 4  # runs, for a pass


class NoiselessRun(NamedTuple):
    """A kind of run, of whose ``steps`` only so many are ``moving``, if that is given.

    θ starts ``distance`` times as far from the centre as usual, which makes gradients large.
    """

    steps: int
    m: int
    distance: float = 1
    moving: int = 0


SHORT_RUN = NoiselessRun(7, m=2)
RUNS = (
    NoiselessRun(1, m=1),
    NoiselessRun(1, m=3),
    NoiselessRun(2, m=1),
    SHORT_RUN,
    NoiselessRun(1100, m=1),
    NoiselessRun(1, m=1301),  # draws that are taken in blocks leave a remainder
    NoiselessRun(1, m=1, distance=30),
    NoiselessRun(1, m=2, distance=1e3),
    NoiselessRun(1, m=1, distance=1e6),
)


def prepare_black_box(black_box: BlackBox, rng: np.random.Generator) -> LoopUnderTest:
    """Makes the short runs before any check, since ``sampler`` needs their outcome too."""
    loop = LoopUnderTest(black_box.run, pilot_study(black_box.problem, rng))
    try:
        _compared_runs(loop, RUNS, rng)
    except Decided as decided:
        return replace(loop, miswired=decided.finding)
    return loop


def check_wiring(context: CheckContext[LoopUnderTest]) -> Finding:
    loop, dim = context.pilot, context.pilot.pilot.problem.dim
    if loop.miswired:
        return loop.miswired
    long_run = NoiselessRun(longest_run(context.effort, dim), SHORT_RUN.m, moving=SHORT_RUN.steps)
    compared = _compared_runs(loop, (*RUNS, long_run), context.rng)
    if len(compared) < LEAST_COMPARED:
        message = f"Rounding moves this score too much for all but {len(compared)} of the runs to be compared."
        return Finding(Verdict.INCONCLUSIVE, message, "Standardise the columns.")

    most = NoiselessRun(*map(max, zip(*compared, strict=True)))
    thetas = loop.thetas + (" and far from it" if most.distance > 1 else "")
    scope = f"{loop.pilot.scope(thetas, GaussianNoise(sd=np.zeros(dim)))}; m ≤ {most.m:,}, T ≤ {most.steps:,}"
    message = f"With vanishing noise, each of {len(compared)} runs ended where plain SGD does."
    return Finding(Verdict.PASS, message, scope=scope)


def _compared_runs(loop: LoopUnderTest, kinds: Iterable[NoiselessRun], rng: np.random.Generator) -> list[NoiselessRun]:
    """The runs that could be compared with plain SGD. Raises Decided if one ends elsewhere.

    Every kind is run with the first Ω, and one kind with each of the others.
    """
    pilot = loop.pilot
    centre, omegas = pilot.centre, _vanishing_omegas(pilot, rng)
    total = loop.total_step(pilot.score_at(centre.near(rng), rng), GaussianNoise(sd=np.zeros(pilot.problem.dim)), rng)
    first, *others = omegas
    compared = []
    for kind, words in [*product(kinds, [first]), *product([SHORT_RUN], others)]:
        moving = kind.moving or kind.steps
        start, step_sizes = centre.near(rng, kind.distance), total / moving * rng.uniform(0.3, 1.7, moving)
        rows = pilot.draw(rng, moving)
        arguments = LoopArguments(start, rows.z, rows.y, omegas[words], step_sizes, kind.m, words)
        if _compare(loop, kind, arguments, rng):
            compared.append(kind)
    return compared


def _vanishing_omegas(pilot: Pilot, rng: np.random.Generator) -> dict[str, Array]:
    """V is scaled down to the rounding of single precision. Ω keeps its rank, which Cholesky needs."""
    if pilot.problem.noise is not None:
        return {"a vanishing multiple of Ω": pilot.problem.noise.scaled(SINGLE).cov}
    scales = SINGLE * noise_scales(pilot)
    size = np.outer(scales, scales)
    omegas = {f"{WORDS[name]} that all but vanishes": size * random_omega(rng, name, len(size)) for name in FAMILIES}
    return omegas | {"Ω = 0": 0 * size}


def _compare(loop: LoopUnderTest, kind: NoiselessRun, moving: LoopArguments, rng: np.random.Generator) -> bool:
    """Raises a failure if the loop ends elsewhere than plain SGD, and otherwise says whether that could be judged.

    Far from the centre a loop may overflow where the score does not.
    """
    if (known := _known_move(loop, moving, rng)) is None:
        return False
    (move, doubt), start, far = known, moving.theta0, kind.distance > 1
    arguments = spread_out(moving, np.linspace(0, kind.steps - 1, len(moving.w)).round().astype(int))
    try:
        with seeded_globals(rng):
            end = arguments.result_of(loop.run, new_seed(rng))
    except Decided:
        if far:
            return False
        raise
    if far and not np.isfinite(end).all():
        return False
    rounding = len(moving.w) * (2 * SINGLE if in_single_precision(end) else ROUNDING_ALLOWANCE * DOUBLE)
    if not (np.abs(end - start - move) <= doubt + rounding * np.maximum(np.abs(start), np.abs(start + move))).all():
        with arguments.quoted():
            raise NOT_PLAIN_SGD.failure(_mismatch(move, end - start))
    return True


def _known_move(loop: LoopUnderTest, arguments: LoopArguments, rng: np.random.Generator) -> tuple[Array, Array] | None:
    """Plain SGD's move and what rounding may add to it, unless the run is beyond what the score can do.

    The first of the reference's runs is exact, and the others are perturbed.
    """

    def errors(like: Array) -> Array:
        return np.array([0 * like, *rng.standard_normal((COPIES, *like.shape))])

    starts, w = (values * (1 + SINGLE * errors(values)) for values in (arguments.theta0, arguments.w))
    v = errors(arguments.w) * np.minimum(JITTER**0.5, MOST_JITTER * root_mean_square(loop.pilot.rows.z))
    try:
        y = repeat(take(arguments.y, None), len(w))
        moves = loop.reference(starts, w, y, v[:, None, :, None], arguments.step_sizes)[:, 0] - starts
    except (ArithmeticError, ValueError):  # θ is outside the score's domain
        return None
    size = np.abs(moves[0])
    from_sums = (arguments.m + len(arguments.w) ** 0.5) * SINGLE * size
    doubt = MARGIN * (root_mean_square(moves[1:] - moves[0]) + from_sums)
    usable = size.max() < LARGEST_GRADIENT * arguments.step_sizes.sum() and doubt.max() < MOST_DOUBT * size.max()
    return (moves[0], doubt) if usable else None


def _mismatch(move: Array, made: Array) -> str:
    factor, gaps = made @ move / (move @ move), np.abs(made - move)
    if np.abs(made - factor * move).max() < MOST_DOUBT * gaps.max():
        return f"Without noise the loop moves θ by {factor:.4g} times what plain SGD does."
    # The moves themselves would give a row away: one step of a regression is a multiple of it.
    gap = np.linalg.norm(gaps) / np.linalg.norm(move)
    return f"Without noise the move differs from plain SGD's by {gap:.2g} of its length, most in θ[{gaps.argmax()}]."


WIRING = Check(
    "wiring", "Without noise, the loop is plain SGD on the problem's score.", check_wiring, prerequisite=True
)
