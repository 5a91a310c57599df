"""The law of V, exactly, for a loop whose V is linear in its generator's normals.

The normals n are replayed from each run's seed. If all the draws of a run are b + An, their joint law is
N(b, AA'), which must be N(0, I ⊗ Ω). A loop that draws in another way is not at fault, only not seen here.

That holds only if V stays linear where n is far out, which ordinary seeds all but never reach. So the loop is also
given generators that are about to return such a normal.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ...._util.arrays import Array
from ..calling import DRAW_AFRESH, Inputs, new_seed
from ..covariances import FACTOR, Target, multiple_of, name_covariance
from .gross_errors import UNCLIPPED
from .input_specs import InputSpec
from .traced_loop import TracedLoop

SHORT_RUNS = (
    InputSpec("dense", 3, m=1, steps=3),
    InputSpec("dense", 3, m=3, steps=2, scale=0.25),
    InputSpec("low_rank", 4, m=2, steps=2, rank=3, scale=0.04),
    InputSpec("low_rank", 2, m=1, steps=2, rank=1, scale=9),
    InputSpec("error_free", 3, m=2, steps=2, rank=2),
    InputSpec("diagonal", 3, m=2, steps=1, scale=25),
    InputSpec("ill_conditioned", 4, m=1, steps=2, scale=2),
    InputSpec("dense", 3, m=1, steps=1, scale=1e-5),
    InputSpec("dense", 3, m=1, steps=1, scale=1e4),
    InputSpec("low_rank", 50, m=1, steps=1, rank=40, scale=0.5),
    InputSpec("dense", 1, m=2, steps=2, scale=0.25),
    InputSpec("dense", 2, m=2, steps=1, scale=0),
)
MOST_OWN_COLUMNS = 200  # replaying takes a run for each column, and each run factors Ω
SPARE_NORMALS = 4  # replayed beyond those that the draws need, for a loop that wastes a few
SPARE_RUNS = 12  # beyond the unknowns: anything that is not linear leaves a residual in these
LINEAR = 1e-6  # a residual under this share of V is single-precision rounding
# Rounding does not scale a dense Ω evenly, so κΩ is a mistake even for κ very near 1. A tiny jitter can pass for
# an even stretch, but never for a shrinking.
EVEN, SHRUNK, STRETCHED = 1e-12, 1e-10, 1e-6
# Places in the stream of PCG64(0) at which the next normal is 5.64 and −5.67, found by reading through it.
FAR_NORMALS = (112_190_228, 59_997_271)
BENT = 0.01  # of the draw's size: far more than the error of extrapolating A to such a normal


@dataclass(frozen=True)
class LinearLaw:
    """All the draws of a run, flattened and in the target's units, as ``mean + n @ weights``.

    The normals n have the type ``dtype``. ``doubt`` is what the loop's rounding may do to the covariance.
    """

    mean: Array
    weights: Array
    dtype: type
    doubt: float


def replay_short_runs(loop: TracedLoop, rng: np.random.Generator) -> tuple[int, float]:
    """In how many kinds of run the law was found exactly, and to how many sd. Raises Decided if it is wrong in one."""
    found, reach = 0, 0.0
    for spec in SHORT_RUNS:
        inputs = loop.inputs(spec, rng)
        target = Target.of(inputs.cov)
        law = _linear_law(loop, inputs, target, rng)
        if law is not None:
            _require_independent_omega(law, inputs, target)
            found += 1
            if spec.dim == 1:  # where V is one normal, whatever the factor, and whatever it is that is clipped
                reach = _require_linear_far_out(loop, law, inputs)
        elif not found:  # a loop that draws in another way does so for every Ω
            break
    return found, reach


def replay_own_noise(loop: TracedLoop, inputs: Inputs, target: Target, rng: np.random.Generator) -> bool:
    """Whether the law was found exactly at the author's own Ω. Raises Decided if it is wrong."""
    law = _linear_law(loop, inputs, target, rng) if len(inputs.cov) <= MOST_OWN_COLUMNS else None
    if law is not None:
        _require_independent_omega(law, inputs, target)
    return law is not None


def _linear_law(loop: TracedLoop, inputs: Inputs, target: Target, rng: np.random.Generator) -> LinearLaw | None:
    """Regresses the draws of several runs on their seeds' normals, and gives None if that leaves a residual."""
    unknowns = inputs.w.size * inputs.m + SPARE_NORMALS
    seeds = [new_seed(rng) for _ in range(unknowns + SPARE_RUNS)]
    v = np.array([(loop.draws(inputs, seed) / target.units).ravel() for seed in seeds])
    for dtype in (np.float64, np.float32):
        normals = [np.random.default_rng(seed).standard_normal(unknowns, dtype) for seed in seeds]
        regressors = np.column_stack([np.ones(len(seeds)), normals])
        coefficients, _, _, singular_values = np.linalg.lstsq(regressors, v)
        residual = np.abs(v - regressors @ coefficients).max()
        if residual <= LINEAR * np.abs(v).max():
            mean, weights = coefficients[0], coefficients[1:]
            weight_error = residual / singular_values[-1]
            largest_sd = np.linalg.norm(weights, axis=0).max()
            return LinearLaw(mean, weights, dtype, doubt=4 * weight_error * largest_sd)  # twice, to first order
    return None


def _require_independent_omega(law: LinearLaw, inputs: Inputs, target: Target) -> None:
    """The draws of a run must have mean 0, each the covariance Ω, and no covariance with each other."""
    allowed = target.allowed + law.doubt
    dim, count = len(inputs.cov), len(inputs.w) * inputs.m
    if np.abs(law.mean).max() ** 2 > allowed:
        size = np.abs(law.mean.reshape(count, dim) * target.units).max()
        raise inputs.failure(f"V has a mean of size {size:.2g}, not 0.", FACTOR)

    # blocks[j, k] is the covariance of draws j and k.
    blocks = (law.weights.T @ law.weights).reshape(count, dim, count, dim).swapaxes(1, 2)
    for draw in range(count):
        _require_omega(blocks[draw, draw], inputs, target, allowed)
    for first, second in combinations(range(count), 2):
        if np.abs(blocks[first, second]).max() > allowed:
            raise inputs.failure(_dependence(blocks[first, second], inputs, first, second), DRAW_AFRESH)


def _require_omega(cov: Array, inputs: Inputs, target: Target, allowed: float) -> None:
    omega = target.omega
    error, kappa = np.abs(cov - omega).max(), multiple_of(cov, omega)
    # At a rank of 1 or 2, or in a column's own units, rounding may well look like a multiple.
    even = np.abs(cov - kappa * omega).max() < EVEN * omega.max() and np.linalg.matrix_rank(omega) > 2
    if error > allowed or (even and not 1 - SHRUNK <= kappa <= 1 + STRETCHED and not target.by_column):
        unnamed = f"The covariance of V is {error:.2g} away from Ω, whose largest entry is {omega.max():.2g}."
        if target.by_column:
            unnamed = f"The covariance of V is away from Ω by {error:.2%} of a column's variance."
        raise inputs.failure(name_covariance(cov, target, digits=10) or unnamed, target.advice)


def _dependence(cross: Array, inputs: Inputs, first: int, second: int) -> str:
    within = first // inputs.m == second // inputs.m
    pair = "two draws of one step" if within else f"steps {first // inputs.m + 1} and {second // inputs.m + 1}"
    correlation = multiple_of(cross, inputs.cov)
    if np.isclose(correlation, 1):
        return f"V is reused: {pair} have the same V." + (" Or m is ignored." if within else "")
    if np.isclose(correlation, -1):
        return f"The draws are antithetic: {pair} have opposite V."
    return f"The draws are not independent: {pair} have a covariance of size {np.abs(cross).max():.2g}."


def _require_linear_far_out(loop: TracedLoop, law: LinearLaw, inputs: Inputs) -> float:
    """For d = 1. Returns how many standard deviations out V was seen to follow its normal, on both sides."""
    sd, reaches = np.sqrt(inputs.cov.item()), []
    for place in FAR_NORMALS:
        generator = np.random.default_rng(np.random.PCG64(0).advance(place))
        normals = generator.standard_normal(len(law.weights), law.dtype)
        due = (law.mean + normals @ law.weights) / sd
        seen = loop.draws(inputs, np.random.PCG64(0).advance(place)).ravel() / sd
        furthest = np.abs(due).argmax()
        if abs(seen[furthest] - due[furthest]) > BENT * abs(due[furthest]):
            raise inputs.failure(
                f"The tails of V are cut: a draw that should lie {abs(due[furthest]):.2f} sd out lies at "
                f"{abs(seen[furthest]):.2f} sd.",
                UNCLIPPED,
            )
        reaches.append(abs(due[furthest]))
    return float(min(reaches))
