"""Whole training loops with the mistakes that people make, each with a sound twin that differs in that one respect."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._util.arrays import Array
from .._util.streams import complex_normal, named_stream
from ..method.adapter import ScoreFunction
from ..method.noise.gaussian import GaussianNoise
from ..method.scores import least_squares
from ..subjects.loops import Training
from ..subjects.problem import Problem
from .hidden_faults import HiddenFault
from .training_outcomes import OUTCOME_FAULTS

SD = np.array([1.0, 0.3, 0.0])
SPREADS, ORIGINS, SLOPES = np.array([2.0, 0.6, 1.0]), np.array([1.0, -0.5, 0.0]), np.array([0.5, -1.5, 1.0])


def _unit_complex_normal(rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """As PyTorch and JAX draw it, with one unit of variance between the two parts."""
    return np.asarray(complex_normal(rng, shape) / 2**0.5)


@dataclass(frozen=True)
class Adam:
    """A sound loop, unless a field says otherwise."""

    epochs: int = 4
    batch: int = 50
    step: float = 0.1
    normals: Callable[[np.random.Generator, tuple[int, ...]], Array] = np.random.Generator.standard_normal
    seeds: Callable[[int, int, int], tuple[int, ...]] = lambda seed, epoch, step: (seed, epoch, step)
    rescales_inputs: bool = False
    rescales_noise: bool = False
    before_score: Callable[[Array], Array] = np.asarray
    after_score: Callable[[Array], Array] = np.real

    def __call__(self, score: ScoreFunction, w: Array, y: Array, seed: int) -> Array:
        shuffler, sd = np.random.default_rng(seed), SD
        if self.rescales_inputs:
            w, sd = w / w.std(axis=0), sd / w.std(axis=0) if self.rescales_noise else sd
        theta, mean, mean_square = np.zeros((3, w.shape[1]))
        for epoch in range(self.epochs):
            for step, rows in enumerate(np.split(shuffler.permutation(len(w)), len(w) // self.batch)):
                v = sd * self.normals(np.random.default_rng(self.seeds(seed, epoch, step)), w[rows].shape)
                gradient = self.after_score(score(theta, self.before_score(w[rows] + 1j * v), y[rows])).mean(axis=0)
                mean, mean_square = 0.9 * mean + 0.1 * gradient, 0.9 * mean_square + 0.1 * abs(gradient) ** 2
                theta = theta - self.step * (1 - epoch / self.epochs) * mean / (mean_square**0.5 + 1e-8)
        return np.asarray(theta)


def _regression() -> Problem:
    rng = named_stream("training rows")
    z = ORIGINS + SPREADS * rng.standard_normal((2000, 3))
    return Problem.from_data(least_squares, z, z @ SLOPES + rng.standard_normal(2000), noise=GaussianNoise(sd=SD))


def _twins(name: str, check: str, words: str, faulty: Adam, sound: Adam) -> dict[str, HiddenFault]:
    def make(is_faulty: bool) -> Training:
        return Training(faulty if is_faulty else sound, _regression(), name=name if is_faulty else f"twin_of_{name}")

    return {name: HiddenFault(make, check, words)}


_SOUND, _RESCALING = Adam(), Adam(rescales_inputs=True, rescales_noise=True)

TRAINING_FAULTS = {
    **_twins(
        "complex_randn",
        "sampler",
        "of its due variance",
        Adam(normals=_unit_complex_normal),
        Adam(normals=lambda rng, shape: 2**0.5 * _unit_complex_normal(rng, shape).real),
    ),
    **_twins(
        "real_part_of_complex_randn",
        "sampler",
        "half the variance",
        Adam(normals=lambda rng, shape: _unit_complex_normal(rng, shape).real),
        Adam(normals=lambda rng, shape: rng.standard_normal(shape, np.float32)),
    ),
    **_twins("seed_reused_each_step", "sampler", "reused", Adam(seeds=lambda seed, *_: (seed, 1)), _SOUND),
    **_twins(
        "seed_reused_each_epoch",
        "sampler",
        "reused",
        Adam(seeds=lambda seed, epoch, step: (seed, step, 1)),
        Adam(seeds=lambda seed, epoch, step: (seed, 1000 * epoch + step, 1)),
    ),
    **_twins("noise_not_rescaled", "sampler", "not rescaled", replace(_RESCALING, rescales_noise=False), _RESCALING),
    **_twins(
        "real_before_the_score", "wiring", "no correction", Adam(before_score=np.real), Adam(before_score=np.conj)
    ),
    **_twins(
        "abs_of_the_score",
        "wiring",
        "imaginary part of the score",
        Adam(after_score=lambda score: np.sign(score.real) * abs(score)),
        Adam(after_score=lambda score: np.sign(score.real) * abs(score.real)),
    ),
    **_twins(
        "complex_parameters",
        "wiring",
        "complex parameters",
        Adam(after_score=np.asarray),
        Adam(after_score=lambda score: score.real + 0j),
    ),
    **OUTCOME_FAULTS,
}
SOUND_TRAINING = {f"twin_of_{name}": partial(fault.make, False) for name, fault in TRAINING_FAULTS.items()}
