"""Claim: V is fresh at every step, and has the conjugate law of the noise in the data's own units.

The loop's rescaling of its inputs is known from their real parts, so each V can be taken back to independent unit
coordinates, and from there to standard normals. Repeats are looked for exactly, and the law is tested by moments.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.special import ndtr

from ...._util.arrays import Array, ratio
from ...._util.precision import SINGLE
from ....method.noise.base import Noise
from ....results import Verdict
from ....subjects.model_watch import Call
from ...check import Check, CheckContext, Decided
from ..calling import SEEDS
from ..draws.covariance import DueCovariance
from ..draws.gross_errors import require_fresh
from ..draws.law_test import LawTest
from ..equal_rows import distinct_rows
from ..mistakes import FIXED_SEED, NOT_RESCALED, REUSED, WRONG_COVARIANCE, Mistake
from .row_matching import Match
from .runs import TrainingRun, WatchedTraining

STRAY = 1e-2  # of V's size: the most that may lie where Ω has no variance
REPEATS = 0.01  # of the draws
LINE_SEARCH = 30  # calls on one batch in a step: L-BFGS makes up to 25
# A complex normal leaves V under half of its due share of the inputs' variance. In so many draws, chance cannot.
TOO_SMALL, ENOUGH_DRAWS = 0.7, 200
NORMAL_GRID = np.linspace(-7, 7, 2801)  # on which the noise's map from normals to V is inverted


def design(context: CheckContext[WatchedTraining]) -> LawTest:
    """The loop is run, with new seeds, as often as it takes to make enough draws."""
    trainer, first, noise = context.pilot.trainer, context.pilot.first, context.pilot.trainer.noise
    if not first.seen.imag.any() or not np.isfinite(first.seen).all():
        raise Decided(Verdict.SKIPPED, "There is no V to test, as the wiring check explains.")
    second = trainer.run(first.rows, first.seed ^ 1)
    has_fixed_seed = np.array_equal(first.seen.imag, second.seen.imag)
    first = _without_fixed_v(first, second)
    _require_fresh(noise, first)
    if has_fixed_seed:
        raise FIXED_SEED.failure()
    if first.match is None and not first.shares_inputs_with(second):
        _require_enough_v(noise, first)

    def runs(draws: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array, int]]:
        while draws > 0:
            run = trainer.run(first.rows, int(rng.integers(SEEDS)))
            x, inputs, step = _as_normals(noise, _without_fixed_v(run, second))
            draws -= len(x)
            yield x, inputs, step

    suspected = _named_mistake(noise, first)
    if _strays(noise, first):
        message = "V moves an error-free column, or a combination of columns in which Ω has no variance."
        raise (suspected or WRONG_COVARIANCE).failure(message)
    return LawTest(runs, noise.rank, context.effort, trainer.scope(first, "whole runs"), suspected=suspected)


def _without_fixed_v(run: TrainingRun, other: TrainingRun) -> TrainingRun:
    """A loop may validate with a fixed V. Where gradients are not seen, such a call cannot be told from a step.

    So calls whose V comes again, in this run or at another seed, are left to the outcome if most draws are fresh.
    """
    counts = Counter(map(_v_of, run.calls))
    counts.update(counts.keys() & set(map(_v_of, other.calls)))
    fixed = {v for v, count in counts.items() if count > 1}
    if run.watch.sees_gradients or not 0 < 2 * len(fixed) < len(counts):
        return run
    is_kept = [_v_of(call) not in fixed for call in run.watch.calls]
    calls, corrected = list(compress(run.watch.calls, is_kept)), list(compress(run.watch.corrected, is_kept))
    return replace(run, watch=replace(run.watch, calls=calls, corrected=corrected))


def _v_of(call: Call) -> bytes:
    return call.q.imag.tobytes()


def _match(run: TrainingRun) -> Match:
    """V's law cannot be judged without its units, which are known only if the rows were recognised."""
    if run.match is None:
        raise Decided(Verdict.SKIPPED, "V is fresh. Its law was not tested, since the inputs were not recognised.")
    return run.match


def _require_enough_v(noise: Noise, run: TrainingRun) -> None:
    """Where the inputs' real parts are random too, V can still be measured beside them."""
    if len(v := run.seen.imag) < ENOUGH_DRAWS:
        return
    share = _beside(v.T @ v / len(v), run.seen.real) / _beside(_mean_cov(noise), run.rows.z)
    if share < TOO_SMALL:
        raise WRONG_COVARIANCE.failure(
            f"The real parts of the inputs change with the seed, and beside them V has {share:.0%} of its due variance."
        )


def _beside(cov: Array, rows: Array) -> float:
    """The trace of ``cov`` over the rows' covariance, which no rescaling or mixing of the columns changes."""
    sd = rows.std(axis=0)
    units = np.outer(sd, sd)
    precision = np.linalg.pinv(ratio(np.cov(rows.T, bias=True), units), hermitian=True, rtol=SINGLE)
    return float(np.vdot(precision, ratio(cov, units)))


def _mean_cov(noise: Noise) -> Array:
    """Ω, or its mean over the rows if each has its own."""
    if not noise.per_row:
        return noise.cov
    return np.einsum("ndr,ner->de", noise.factor, noise.factor) / len(noise.factor)


def _require_fresh(noise: Noise, run: TrainingRun) -> None:
    """No draw may repeat an earlier one, beyond what chance and a line search explain."""
    uses = sum(run.watch.corrected[: len(run.watch.calls)]) / len(run.calls)
    if uses > (LINE_SEARCH if len(run.calls) > 1 else 1):
        raise REUSED.failure(f"Each draw of V is reused in {uses:,.0f} calls.")
    with_v = np.flatnonzero(run.seen.imag.any(axis=1))
    steps = np.searchsorted(run.bounds[1:], with_v, side="right")
    # A sampler in single precision may have only 1 / SINGLE values, so lone numbers recur by chance.
    by_chance = len(steps) * SINGLE if noise.rank == 1 else 0
    require_fresh(run.seen.imag[with_v], steps, up_to_sign=False, tolerated=(REPEATS + by_chance) * len(steps))


def _strays(noise: Noise, run: TrainingRun) -> bool:
    """Whether V lies where Ω has no variance. Each column is judged in units of its own spread."""
    seen, _, factors = _with_factors(noise, run)
    v = seen.imag
    stray = v - _times(factors, _times(np.linalg.pinv(factors), v))
    spread = np.hypot(seen.real.std(axis=0), v.std(axis=0))
    return bool(np.linalg.norm(ratio(stray, spread)) > STRAY * np.linalg.norm(ratio(v, spread)))


def _with_factors(noise: Noise, run: TrainingRun) -> tuple[Array, Array, Array]:
    """The inputs whose noise is known, their rows, and the factor of Ω in their units: (d, rank), or one for each."""
    match = _match(run)
    known = match.certain if noise.per_row else slice(None)
    if not len(positions := match.positions[known]):
        raise Decided(Verdict.INCONCLUSIVE, "The rows are too alike to tell apart, so each one's noise is unknown.")
    return run.seen[known], positions, match.map.matrix.T @ noise.rows(positions).factor


def _times(matrices: Array, rows: Array) -> Array:
    """One matrix times each row, or each row's own."""
    return np.vecdot(matrices, rows[:, None])


def _as_normals(noise: Noise, run: TrainingRun) -> tuple[Array, Array, int]:
    """The draws (k, rank) as standard normals, their rows in the same coordinates, and the usual size of a call."""
    seen, positions, factors = _with_factors(noise, run)
    inverses = np.linalg.pinv(factors)
    # Re g is even in V, so a loop may pair each draw with its negative to no effect. Those are left out.
    kept = distinct_rows(np.column_stack([np.abs(seen.imag), positions]))
    v, rows = _times(inverses, seen.imag), _times(inverses, seen.real - seen.real.mean(axis=0))
    if noise.per_row:  # a coordinate in which a row has no error gets a draw of ours, which tests nothing
        v = np.where(factors.any(axis=1), v, noise.draw_unit_v(np.random.default_rng([run.seed, 1]), v.shape))
    normals = np.interp(v[kept], noise.unit_v_from_normals(NORMAL_GRID, np, ndtr), NORMAL_GRID)
    return normals, rows[kept], int(np.median(np.diff(run.bounds)))


def _named_mistake(noise: Noise, run: TrainingRun) -> Mistake | None:
    """The common mistake that would explain the covariance of V, in the data's units, if that proves wrong."""
    match = _match(run)
    back, omega = np.linalg.pinv(match.map.matrix), _mean_cov(noise.rows(match.positions))
    v = run.seen.imag @ back
    return DueCovariance(omega).mistake(v.T @ v / len(v), len(v), [(NOT_RESCALED, back.T @ omega @ back)])


SAMPLER = Check(
    "sampler", "V is fresh at every step, and has covariance Ω in the data's own units.", design, prerequisite=True
)
