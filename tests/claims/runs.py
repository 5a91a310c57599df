"""Runs of the public ``ccsgd`` as the algorithm is written: one fresh row and one V a step, and a scalar step size."""

from dataclasses import dataclass, replace

import numpy as np

import ccsgd_verify as cv
from ccsgd_verify._util.arrays import take
from ccsgd_verify.checks.conclusions import floats
from ccsgd_verify.results import Chart, Series

# Up to about this many columns, a step of the textbook engine costs little more than it does with one.
TEXTBOOK_COLUMNS = 450
# Rows are drawn for blocks of runs this many times as large as the harness's own, as each block pays for every step.
LARGER_BLOCKS = 4


@dataclass(frozen=True)
class Runs:
    """Independent runs on one problem, all from ``start``."""

    problem: cv.Problem
    start: np.ndarray
    schedule: cv.PowerSchedule
    engine: str = "numpy"
    corrected: bool = True
    radius: float | None = None

    def uncorrected(self):
        return replace(self, corrected=False)

    def rows(self, count, steps, rng):
        """Noisy rows (count, steps, d) and their responses."""
        drawn = self.problem.sample(rng, count * steps)
        z, y = drawn if isinstance(drawn, tuple) else (drawn, None)
        z += self.problem.noise.sample(rng, len(z))
        return z.reshape(count, steps, -1), None if y is None else y.reshape(count, steps)

    def iterates(self, count, checkpoints, rng):
        """θ (count, checkpoint, p). A seed gives a shorter run the first draws of a longer one, so this is one path."""
        w, y = self.rows(count, checkpoints[-1], rng)
        seed = rng.integers(2**63)
        return np.stack([self.ends(w[:, :t], take(y, np.s_[:, :t]), seed) for t in checkpoints], axis=1)

    def ends(self, w, y, seed):
        """The last iterates (count, p) on given rows."""
        score, start, noise = self.problem.score, self.start, self.problem.noise
        if not self.corrected:
            noise = cv.GaussianNoise(sd=np.zeros(noise.dim))
        count, _, dim = w.shape
        # Projection would tie the copies together.
        copies = 1 if self.engine != "textbook" or self.radius else min(count, TEXTBOOK_COLUMNS // dim)
        if copies > 1:
            score, start = _side_by_side(score, copies), np.tile(start, copies)
            noise = noise.with_factor(np.kron(np.eye(copies), noise.factor))
            w, y = _as_columns(w, copies), None if y is None else _as_columns(y, copies)
        options = {"step_size": self.schedule, "radius": self.radius, "engine": self.engine, "check_bias": False}
        return cv.ccsgd(score, start, w, y, noise=noise, rng=seed, **options).theta.reshape(-1, len(self.start))[:count]


def _side_by_side(score, copies):
    """The score of a sum of ``copies`` losses, each with its own θ, columns and response.

    With a block-diagonal Ω, one run on it is that many independent runs on ``score``, at the price of one.
    """

    def joint_score(theta, z, *y):
        thetas = np.broadcast_to(theta, (*z.shape[:-1], theta.shape[-1])).reshape(-1, theta.shape[-1] // copies)
        values = score(thetas, z.reshape(len(thetas), -1), *(responses.ravel() for responses in y))
        return values.reshape(*z.shape[:-1], -1)

    return joint_score


def _as_columns(values, copies):
    """From (count, steps, …) to (count / copies, steps, copies · …). Repeats fill the last group."""
    groups, steps = -(-len(values) // copies), values.shape[1]
    filled = values[np.arange(groups * copies) % len(values)].reshape(groups, copies, steps, -1)
    return filled.swapaxes(1, 2).reshape(groups, steps, -1)


def error_chart(measured, times, recursion):
    """Some series of mean squared errors, beside the recursion's."""
    series = (*measured, Series("recursion", "theory", floats(times), floats(recursion)))
    return Chart("Error against t", "steps t", "mean squared error", series, log_x=True, log_y=True)
