"""The law of V, exactly, for a loop whose V is linear in its generator's normals.

The normals n are replayed from each run's seed. If all the draws of a run are b + An, their joint law is
N(b, AA'), which must be N(0, I ⊗ Ω). A loop that draws in another way is not at fault, only not seen here.
"""

from collections.abc import Callable
from itertools import combinations

import numpy as np

from ...._util.arrays import Array
from ..calling import DRAW_AFRESH, Inputs, new_seed
from .covariances import FACTOR, multiple_of, name_covariance
from .input_specs import InputSpec, allowed_variance

Draws = Callable[[Inputs, int], Array]  # (inputs, seed) → V (T, m, d)

TRIALS = (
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
SPARE_NORMALS = 4  # replayed beyond those that the draws need, for a loop that wastes a few
SPARE_RUNS = 12  # beyond the unknowns: anything that is not linear leaves a residual in these
LINEAR = 1e-6  # a residual under this share of V is single-precision rounding
# Rounding does not shrink a dense Ω evenly, and jitter only adds. So κΩ is a mistake even for κ this near 1.
EXACT, SHRUNK = 1e-12, 1e-10


def replay_trials(draws: Draws, rng: np.random.Generator) -> int:
    """The number of trials in which the law was found exactly. Raises Decided if it is wrong in one."""
    found = 0
    for trial in TRIALS:
        inputs, unknowns = trial.inputs(rng), trial.steps * trial.m * trial.dim + SPARE_NORMALS
        seeds = [new_seed(rng) for _ in range(unknowns + SPARE_RUNS)]
        v = np.array([draws(inputs, seed) for seed in seeds]).reshape(len(seeds), -1)
        if np.isfinite(v).all():
            found += any(_found_exactly(inputs, v, _normals(seeds, unknowns, kind)) for kind in (float, np.float32))
        if not found:  # a loop that draws in another way does so for every Ω
            break
    return found


def _normals(seeds: list[int], count: int, kind: type) -> Array:
    return np.array([np.random.default_rng(seed).standard_normal(count, kind) for seed in seeds], float)


def _found_exactly(inputs: Inputs, v: Array, normals: Array) -> bool:
    design = np.column_stack([np.ones(len(v)), normals])
    coefficients, _, _, singular_values = np.linalg.lstsq(design, v)
    residuals = v - design @ coefficients
    if np.abs(residuals).max() > LINEAR * np.abs(v).max():
        return False
    mean, joint = coefficients[0], coefficients[1:].T @ coefficients[1:]
    # What the loop's rounding can do to the coefficients, several times over.
    doubt = 4 * np.abs(residuals).max() / singular_values[-1] * np.sqrt(joint.diagonal().max())
    allowed = allowed_variance(inputs.cov) + doubt
    if np.abs(mean).max() ** 2 > allowed:
        raise inputs.failure(f"V has a mean of size {np.abs(mean).max():.2g}, not 0.", FACTOR)
    dim, count = len(inputs.cov), len(inputs.w) * inputs.m
    blocks = joint.reshape(count, dim, count, dim).swapaxes(1, 2)
    for draw in range(count):
        _require_omega(blocks[draw, draw], inputs, allowed)
    for first, second in combinations(range(count), 2):
        if np.abs(blocks[first, second]).max() > allowed:
            raise inputs.failure(_dependence(blocks[first, second], inputs, first, second), DRAW_AFRESH)
    return True


def _require_omega(cov: Array, inputs: Inputs, allowed: float) -> None:
    omega, kappa = inputs.cov, multiple_of(cov, inputs.cov)
    error = np.abs(cov - omega).max()
    even = np.abs(cov - kappa * omega).max() < EXACT * omega.max() and np.linalg.matrix_rank(omega) > 2
    if error > allowed or (even and kappa < 1 - SHRUNK):
        unnamed = f"The covariance of V is {error:.2g} away from Ω, whose largest entry is {omega.max():.2g}."
        raise inputs.failure(name_covariance(cov, omega, digits=10) or unnamed, FACTOR)


def _dependence(cross: Array, inputs: Inputs, first: int, second: int) -> str:
    within = first // inputs.m == second // inputs.m
    pair = "two draws of one step" if within else f"steps {first // inputs.m + 1} and {second // inputs.m + 1}"
    correlation = multiple_of(cross, inputs.cov)
    if np.isclose(correlation, 1):
        return f"V is reused: {pair} have the same V." + (" Or m is ignored." if within else "")
    if np.isclose(correlation, -1):
        return f"The draws are antithetic: {pair} have opposite V."
    return f"The draws are not independent: {pair} have a covariance of size {np.abs(cross).max():.2g}."
