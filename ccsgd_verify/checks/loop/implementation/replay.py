"""The law of V, exactly, for a loop whose V is linear in its generator's normals.

The normals n are replayed from each run's seed. If all the draws of a run are b + An, their joint law is N(b, AA'),
and their mean square bb' + AA' must be I ⊗ Ω. A loop that draws in another way is not at fault, only not seen here.

That holds only if V stays linear where n is far out, which ordinary seeds all but never reach. So the loop is also
given generators that are about to return such a normal.
"""

from copy import copy

import numpy as np

from ...._util.arrays import Array
from ...._util.precision import DOUBLE, ROUNDING_ALLOWANCE
from ..calling import ROUNDING, LoopArguments, LoopSeed, new_seed
from ..draws.covariance import COLUMN_ERROR, DueCovariance, multiple_of
from ..mistakes import WRONG_COVARIANCE, WRONG_LAW, WRONG_TAILS
from .traced_loop import TracedLoop

# Normals beyond those that the draws need, for a loop that wastes a few. As many runs are made beyond the unknowns,
# and anything that is not linear leaves a residual in those.
SPARE = 12
SHRUNK = 1e-10  # the least share that is found, by which a dense Ω is shrunk evenly
# Generators whose next normals are 5.64 and −5.67, found by reading through the stream.
FAR_SEEDS = [np.random.PCG64(0).advance(place) for place in (112_190_228, 59_997_271)]


def replay(loop: TracedLoop, arguments: LoopArguments, due: DueCovariance, rng: np.random.Generator) -> float | None:
    """Regresses the draws of several runs on their normals. Raises Decided if they are linear, with a wrong law.

    Returns how far out V was seen to follow its normals, on both sides, or None if it is not linear.
    """
    unknowns, far = arguments.w.size * arguments.m + SPARE, len(FAR_SEEDS)
    seeds: list[LoopSeed] = [*FAR_SEEDS, *(new_seed(rng) for _ in range(unknowns + SPARE))]
    v = np.array([(loop.draws(arguments, seed) / due.units).ravel() for seed in seeds])
    for dtype in (np.float64, np.float32):
        normals = [np.random.default_rng(copy(seed)).standard_normal(unknowns, dtype) for seed in seeds]
        regressors = np.column_stack([np.ones(len(seeds)), normals])
        weights = np.linalg.lstsq(regressors[far:], v[far:])[0]
        linear = regressors @ weights
        gaps, size = np.abs(v - linear), np.abs(v).max()
        if gaps[far:].max() <= ROUNDING * size:
            with arguments.quoted():
                _require_independent_omega(weights.T @ weights, due)
                if gaps.flat[worst := gaps.argmax()] > COLUMN_ERROR * size:
                    message = f"The tails of V are cut: a draw is {v.flat[worst]:.3g}, not {linear.flat[worst]:.3g}."
                    raise WRONG_TAILS.failure(message)
            return float(np.abs(linear[:far]).max(axis=1).min())
    return None


def _require_independent_omega(joint: Array, due: DueCovariance) -> None:
    """``joint`` is the mean square of all the draws of a run. Each must have Ω, and no covariance with another."""
    omega, dim = due.omega, len(due.omega)
    errors = np.abs(joint - np.kron(np.eye(len(joint) // dim), omega))
    first, second = np.array(np.unravel_index(errors.argmax(), errors.shape)) // dim
    is_off = errors.max() > due.allowed
    if is_off and first != second:
        raise WRONG_LAW.failure(f"The draws are not independent: two have a covariance of size {errors.max():.2g}.")

    own = slice(first * dim, (first + 1) * dim)
    cov = joint[own, own]
    kappa = multiple_of(cov, omega)
    # Rounding does not shrink a dense Ω evenly. At a rank of 1 or 2, or in a column's own units, it may well seem to.
    is_even = np.abs(cov - kappa * omega).max() < ROUNDING_ALLOWANCE * DOUBLE * omega.max()
    if is_off or (is_even and kappa < 1 - SHRUNK and np.linalg.matrix_rank(omega) > 2 and not due.own_units):
        size = f"{errors.max():.2%} of a column's variance" if due.own_units else f"{errors.max():.2g}"
        mistake = due.mistake(cov, np.inf) or WRONG_COVARIANCE
        raise mistake.failure(f"The mean of VV' is away from Ω by {size}.")
