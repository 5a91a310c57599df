"""Training loops whose wiring and draws are right, and which still end in the wrong place. Each has a sound twin."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._util.arrays import Array
from .._util.streams import named_stream
from ..method.adapter import ScoreFunction
from ..method.noise.gaussian import GaussianNoise
from ..method.scores import least_squares
from ..results import Verdict
from ..subjects.loops import Training
from ..subjects.problem import Problem
from .hidden_faults import HiddenFault

SD, BATCH, STEPS = 0.6, 50, 120


def _mean(gradients: Array) -> Array:
    return np.asarray(gradients.mean(axis=0))


def _clipped(gradients: Array) -> Array:
    """To length 1, along the last axis."""
    return np.asarray(gradients / np.linalg.norm(gradients, axis=-1, keepdims=True).clip(min=1))


@dataclass(frozen=True)
class Sgd:
    """Averaged CCSGD for a regression on so many rows and columns, which is sound unless a field says otherwise.

    Attributes
    ----------
    validation_v
        If given, the loop returns the θ that is best on held-out rows, which get so many times their due V.
    warm_start
        The steps without V.
    direction
        Makes a step of the rows' corrected gradients.
    corrects_twice
        Whether the correction in closed form was left in beside V.
    """

    rows: int = 6000
    columns: int = 2
    step_size: Callable[[int], float] = lambda step: 0.15
    validation_v: float | None = None
    warm_start: int = 0
    direction: Callable[[Array], Array] = _mean
    corrects_twice: bool = False

    def __call__(self, score: ScoreFunction, w: Array, y: Array, seed: int) -> Array:
        rng, path = np.random.default_rng(seed), [np.zeros(self.columns)]
        held_out, kept = np.split(rng.permutation(len(w)), [0 if self.validation_v is None else len(w) // 3])
        for step, rows in enumerate(np.resize(kept, (STEPS, BATCH))):
            v = rng.normal(0, SD * (step >= self.warm_start), w[rows].shape)
            gradient = self.direction(score(path[-1], w[rows] + 1j * v, y[rows]).real)
            path.append(path[-1] - self.step_size(step) * (gradient - self.corrects_twice * SD**2 * path[-1]))
        if self.validation_v is None:
            return _mean(np.array(path[STEPS // 2 :]))
        q = w[held_out] + 1j * rng.normal(0, SD * self.validation_v, w[held_out].shape)
        return min(path, key=lambda theta: np.mean((q @ theta - y[held_out]) ** 2).real)

    def problem(self) -> Problem:
        rng = named_stream("rows of a regression", self.rows, self.columns)
        z = rng.standard_normal((self.rows, self.columns))
        y = z.sum(axis=1) / self.columns**0.5 + rng.normal(0, 0.5, self.rows)
        return Problem.from_data(least_squares, z, y, noise=GaussianNoise(sd=np.full(self.columns, SD)))


def _twins(name: str, words: str, faulty: Sgd, sound: Sgd, verdict: Verdict = Verdict.FAIL) -> dict[str, HiddenFault]:
    def make(is_faulty: bool) -> Training:
        loop = faulty if is_faulty else sound
        return Training(loop, loop.problem(), name=name if is_faulty else f"twin_of_{name}")

    return {name: HiddenFault(make, "convergence", words, verdict)}


_Falling = partial(Sgd, step_size=lambda step: 1 / (step + 2))

OUTCOME_FAULTS = {
    **_twins("early_stopping_on_noisy_rows", "of the bias", Sgd(validation_v=0), Sgd(validation_v=1)),
    **_twins("late_correction", "of the bias", _Falling(warm_start=90), _Falling(warm_start=2)),
    **_twins(
        "each_row_clipped",
        "overshoots",
        Sgd(direction=lambda gradients: 2 * _mean(_clipped(gradients))),
        Sgd(direction=lambda gradients: _clipped(_mean(gradients))),
    ),
    **_twins("corrected_twice", "no better than", Sgd(corrects_twice=True), Sgd(), Verdict.INCONCLUSIVE),
    # The corrected covariance of so few rows often has a negative eigenvalue, and then their loss has no lower bound.
    **_twins("many_epochs_on_few_rows", "collapses", Sgd(rows=50, columns=20), Sgd(columns=20)),
}
