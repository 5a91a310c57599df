"""What each effort means: every tolerance and sample size that changes with it, in one table."""

from dataclasses import dataclass, field, fields
from typing import TypeVar, cast

T = TypeVar("T")


def _row(quick: T, standard: T, thorough: T) -> T:
    """A field of ``Effort``, with its value at each effort."""
    return cast(T, field(metadata={"quick": quick, "standard": standard, "thorough": thorough}))


@dataclass(frozen=True)
class Effort:
    """How small an error a pass must exclude, and how much work the checks do to exclude it."""

    name: str = _row("quick", "standard", "thorough")

    # Which cases run.
    runs_optional_checks: bool = _row(False, False, True)
    tries_every_family: bool = _row(False, True, True)  # of random Ω, in the costly checks too

    # A Monte Carlo bias passes if it is under the larger of these two.
    bias_share: float = _row(0.3, 0.1, 0.03)  # of the uncorrected bias
    sd_share: float = _row(0.03, 0.01, 0.003)  # of the score's standard deviation

    # holomorphy, growth and identity
    swept_thetas: int = _row(2, 2, 6)  # at which every row of a data set gets one wide circle
    swept_rows: int = _row(4096, 16_384, 131_072)  # that a sample is asked for instead
    holomorphy_thetas: int = _row(4, 8, 24)
    holomorphy_rows: int = _row(64, 192, 192)  # that get one wide circle each, at each θ
    searched_thetas: int = _row(3, 6, 16)  # by growth and identity
    identity_rows: int = _row(64, 128, 256)
    identity_draws: int = _row(16_000, 40_000, 200_000)

    # unbiasedness and variance_scaling
    unbiasedness_batch: int = _row(14, 32, 128)
    scaling_tolerance: float = _row(0.15, 0.05, 0.025)  # in the slope of log variance on log m
    scaling_most_pairs: int = _row(120_000, 500_000, 4_000_000)

    # convergence
    convergence_tolerance: float = _row(0.25, 0.1, 0.05)  # in the slope of log error on log t
    convergence_steps: int = _row(24, 64, 200)  # up to ten parameters; runs with more are shorter ...
    convergence_least_steps: int = _row(16, 24, 80)  # ... down to this
    convergence_least_runs: int = _row(36, 24, 24)  # the tail guard wants some 570 steps in all
    convergence_chart_batch: int = _row(0, 512, 1024)  # the most rows a step, to show the uncorrected runs stall

    # The batches of runs near the optimum.
    least_batch: int = _row(32, 64, 128)
    most_batch: int = _row(512, 1024, 2048)  # up to ten parameters, and more in proportion

    # The theorem checks.
    split_tolerance: float = _row(0.2, 0.07, 0.03)  # a share of the predicted variance
    recursion_tolerance: float = _row(0.3, 0.15, 0.1)  # the same, in rates and limit_laws
    recursion_steps: int = _row(24, 32, 48)
    error_bound_steps: int = _row(10, 16, 32)
    variance_bound_batches: int = _row(2500, 5000, 10_000)  # the tail guard wants 100 times a kurtosis of 15

    # The draws of a loop that takes its score as an argument.
    sampler_variance_tolerance: float = _row(0.05, 0.02, 0.007)  # a share of Ω
    sampler_feature_tolerance: float = _row(0.2, 0.1, 0.035)  # in standard deviations of one draw's term
    sampler_awkward_omegas: int = _row(120, 400, 2000)  # sqrtm goes wrong at a few in a hundred
    # Each of these is just past a power of two, which is a likely size for a cap or a buffer.
    sampler_most_columns: int = _row(270, 530, 1050)
    sampler_most_steps: int = _row(17_000, 132_000, 530_000)
    sampler_tail_values: int = _row(500_000, 8_000_000, 100_000_000)  # normals that are counted by their size

    # A loop's results, ranked among the reference's. Tolerances are in standard deviations of the rank.
    loop_law_tolerance: float = _row(0.4, 0.12, 0.05)
    loop_mean_tolerance: float = _row(0.4, 0.25, 0.1)
    loop_mean_steps: int = _row(8, 32, 64)
    loop_mean_draws: int = _row(4, 16, 32)
    loop_spread_tolerance: float = _row(0.4, 0.2, 0.08)
    loop_spread_draws: int = _row(64, 400, 1500)  # the largest m
    loop_most_steps: int = _row(4097, 32_769, 262_145)  # of a black box: one past a power of two
    loop_convergence_tolerance: float = _row(0.5, 0.35, 0.2)
    loop_horizons: tuple[int, ...] = _row((6, 40), (8, 32, 200), (10, 100, 1000))

    # Seeds at which a whole training loop is run: as it is written, to look for a collapse, and three ways.
    training_least_runs: int = _row(20, 30, 96)
    training_most_replicates: int = _row(24, 48, 96)  # unless more should settle it


EFFORTS = {
    name: Effort(**{row.name: row.metadata[name] for row in fields(Effort)})
    for name in ("quick", "standard", "thorough")
}
