"""Claim: V is fresh at every step, and has the conjugate law of the noise in the data's own units.

The loop's rescaling of its inputs is known from their real parts, so each V can be taken back to independent unit
coordinates, and from there to standard normals. Repeats are looked for exactly, and the law is tested by moments.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtr

from ...._util.arrays import Array, ratio
from ...._util.precision import SINGLE
from ....method.noise.base import Noise
from ....results import Verdict
from ....subjects.model_watch import Call
from ...check import Check, CheckContext, Decided
from ..draws.covariance import DueCovariance
from ..draws.gross_errors import require_fresh
from ..draws.law_test import LawTest
from ..equal_rows import distinct_rows
from ..mistakes import COMPLEX_RANDN, FIXED_SEED, NOT_RESCALED, REUSED, WRONG_COVARIANCE, Mistake
from .complex_randn import mean_cov, shows_complex_randn
from .row_matching import Match
from .runs import Trainer, TrainingRun, WatchedTraining

STRAY = 1e-2  # of V's size: the most that may lie where Ω has no variance
REPEATS = 0.01  # of the draws
LINE_SEARCH = 30  # calls on one batch in a step: L-BFGS makes up to 25
NORMAL_GRID = np.linspace(-7, 7, 2801)  # on which the noise's map from normals to V is inverted


def design(context: CheckContext[WatchedTraining]) -> LawTest:
    """The loop is run, on new rows, as often as it takes to make enough draws."""
    trainer, first, noise = context.pilot.trainer, context.pilot.first, context.pilot.trainer.noise
    _match(noise, first)
    _require_fresh(noise, first)
    second = trainer.run(first.rows, first.seed ^ 1)
    if np.array_equal(first.seen.imag, second.seen.imag):
        raise FIXED_SEED.failure()
    fixed_v = _fixed_for_validation(trainer, first, second)

    def without_fixed_v(run: TrainingRun) -> TrainingRun:
        return run.without_calls({place for place, call in enumerate(run.watch.calls) if _v_of(call) in fixed_v})

    def runs(draws: int, rng: np.random.Generator) -> Iterator[tuple[Array, Array, int]]:
        while draws > 0:
            rows, seed = trainer.noised(trainer.clean_rows(rng), rng)
            # On other rows the loop might rescale a fixed V, and it would not be recognised.
            x, inputs, step = _as_normals(noise, without_fixed_v(trainer.run(first.rows if fixed_v else rows, seed)))
            draws -= len(x)
            yield x, inputs, step

    first = without_fixed_v(first)
    suspected = _named_mistake(noise, first)
    if _strays(noise, first):
        message = "V moves an error-free column, or a combination of columns in which Ω has no variance."
        raise (suspected or WRONG_COVARIANCE).failure(message)
    return LawTest(runs, noise.rank, context.effort, trainer.scope(first, "whole runs"), suspected=suspected)


def _fixed_for_validation(trainer: Trainer, first: TrainingRun, second: TrainingRun) -> set[bytes]:
    """The V of the calls that are the same at two seeds, if a NumPy loop takes no step along them.

    Such draws would otherwise be counted once for every run, and their chance departure would look like a fault.
    """
    if first.model is not None:
        return set()
    fixed = set(map(_v_of, first.calls)) & set(map(_v_of, second.calls))
    return fixed if fixed and trainer.ignores(first, lambda watch: _v_of(watch.calls[-1]) in fixed) else set()


def _v_of(call: Call) -> bytes:
    return call.q.imag.tobytes()


def _match(noise: Noise, run: TrainingRun) -> Match:
    """V cannot be judged without its units, which are known only if the rows were recognised."""
    if not run.seen.imag.any():
        raise Decided(Verdict.SKIPPED, "There is no V to test, as the wiring check explains.")
    if run.match is not None:
        return run.match
    if shows_complex_randn(noise, run):
        raise COMPLEX_RANDN.failure()
    raise Decided(Verdict.INCONCLUSIVE, "V's units are unknown, since the inputs were not recognised as rows of w.")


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
    match = _match(noise, run)
    known = match.certain if noise.per_row else slice(None)
    if not len(positions := match.positions[known]):
        raise Decided(Verdict.INCONCLUSIVE, "The rows are too alike to tell apart, so each one's noise is unknown.")
    return run.seen[known], positions, match.map.matrix.T @ noise.rows(positions).factor


def _times(matrices: Array, rows: Array) -> Array:
    """One matrix times each row, or each row's own."""
    return rows @ matrices.T if matrices.ndim == 2 else np.vecdot(matrices, rows[:, None])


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
    match = _match(noise, run)
    back, omega = np.linalg.pinv(match.map.matrix), mean_cov(noise.rows(match.positions))
    v = run.seen.imag @ back
    return DueCovariance(omega).mistake(v.T @ v / len(v), len(v), [(NOT_RESCALED, back.T @ omega @ back)])


SAMPLER = Check(
    "sampler", "V is fresh at every step, and has covariance Ω in the data's own units.", design, prerequisite=True
)
