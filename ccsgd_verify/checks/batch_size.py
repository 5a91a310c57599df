"""Chooses the mini-batch of the convergence check, so that its runs stay where theory predicts them."""

import numpy as np

from ..method.adapter import Form
from ..results import Verdict
from .basin import Basin, gradients
from .check import Decided, Setting
from .noises import affordable_noise
from .study import Study

# The predicted slope is for a linear recursion with additive noise. After the first and longest step,
# the gradient may bend by this share of the step, and its variance may grow by this share.
MOST_BEND, MOST_EXTRA_VARIANCE = 0.2, 0.08
BATCH_DOUBLINGS = 4


def basin_and_batch(setting: Setting[Study], steps: int, first_step: float) -> tuple[Basin, int]:
    """The smallest batch that keeps runs near the optimum. A random Ω shrinks to suit; the user's never."""
    study, rng, noise = setting.study, setting.rng, affordable_noise(setting)
    smallest = setting.effort.pick(32, 64, 128)
    sizes = smallest * 2 ** np.arange(BATCH_DOUBLINGS + 1 + max(int(np.log2(study.score.n_params / 8)), 0))
    for scale in (1.0,) if study.problem.noise is not None else (1.0, 0.5, 0.25, 0.1):
        basin = Basin.of(study, noise.scaled(scale), rng)
        batch = next((size for size in sizes.tolist() if _stays_linear(basin, size, first_step, rng)), None)
        if batch is None:
            continue
        if study.problem.noise is not None and study.score.form is not Form.ROW and setting.effort.name != "quick":
            # Enough rows, within reason, for the uncorrected bias to stand clear of the error in the report.
            to_show_stall = 16 * basin.rank / (steps * (basin.naive_pull @ basin.naive_pull) + 1e-12)
            batch = max(batch, int(min(to_show_stall, 8 * smallest)))
        return basin, batch
    raise Decided(
        Verdict.INCONCLUSIVE,
        f"Even batches of {sizes[-1]:,} rows throw θ too far from the optimum for a sample to show the rate.",
        "The corrected score is very noisy beside its curvature, so expect CCSGD to need tiny steps, a large m "
        "or projection. A smaller noise would settle the check.",
    )


def _stays_linear(basin: Basin, batch: int, first_step: float, rng: np.random.Generator) -> bool:
    trials, p = 8, len(basin.optimum)
    steps = rng.standard_normal((trials, p))
    steps *= first_step * (basin.rank / batch) ** 0.5 / np.linalg.norm(steps, axis=1, keepdims=True)
    # A direction in which the gradient does not vary is never stepped in.
    steps[:, : p - basin.rank] = 0
    batches = basin.batches(rng, trials, 512)
    ahead, here, behind = (
        gradients(basin.study, "corrected", basin.optimum + sign * steps @ basin.axes.T, batches) @ basin.whitener.T
        for sign in (1, 0, -1)
    )
    bend = np.linalg.norm((ahead + behind - 2 * here).mean(axis=1)) / 2 / np.linalg.norm(steps)
    extra_variance = (ahead - here).var(axis=1).sum(axis=1).mean() / basin.rank
    return bool(bend <= MOST_BEND and extra_variance <= MOST_EXTRA_VARIANCE)
