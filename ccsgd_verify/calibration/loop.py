"""One CCSGD loop whose parts can be swapped, from which both catalogues of loops are made."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._util.arrays import Array
from ..method.adapter import ScoreFunction
from ..method.noise.base import Noise
from ..method.noise.gaussian import GaussianNoise
from ..subjects.loops import BlackBox, Implementation, Loop
from ..subjects.problem import Problem
from ..subjects.subject import Subject

Normals = Callable[[np.random.Generator, int, int, int], Iterable[Array]]  # (rng, T, m, d) → T arrays (m, d)

TINY_NOISE = GaussianNoise(sd=[5e-6, 2e-5, 0])  # such as that of a concentration in moles per litre


def eigh_factor(cov: Array) -> Array:
    values, vectors = np.linalg.eigh(cov)
    return np.asarray(vectors * np.sqrt(np.maximum(values, 0)))


def jittered_cholesky(cov: Array, jitter: float = 1e-12) -> Array:
    return np.linalg.cholesky(cov + jitter * np.eye(len(cov)))


def cut_off(cov: Array, *, absolute: float = 0.0, relative: float = 0.0) -> Array:
    """A factor without the axes whose variance is under ``absolute``, or under ``relative`` times the largest."""
    factor = eigh_factor(cov)
    variances = (factor**2).sum(axis=0)
    return np.asarray(factor * (variances > max(absolute, relative * variances.max())))


def largest_axes(cov: Array, count: int) -> Array:
    """A factor with only the ``count`` largest axes of Ω."""
    return np.asarray(eigh_factor(cov) * (np.arange(len(cov)) >= len(cov) - count))


def in_blocks(length: int, *, reseeded: bool) -> Normals:
    """Normals that are drawn for ``length`` steps at a time, from one seed that may be set again for each block."""

    def normals(rng: np.random.Generator, steps: int, m: int, d: int) -> Iterator[Array]:
        seed = int(rng.integers(2**63))
        for start in range(0, steps, length):
            stream = np.random.default_rng([seed, 0 if reseeded else start])
            yield from stream.standard_normal((min(length, steps - start), m, d))

    return normals


def mean_of_blocks(length: int, *, weighted: bool) -> Callable[[ScoreFunction, Array, Array, Array, Any], Array]:
    """A gradient that takes ``length`` draws at a time. Unless ``weighted``, a short last block counts in full."""

    def gradient(score: ScoreFunction, theta: Array, w: Array, v: Array, y: Any) -> Array:
        blocks = [v[start : start + length] for start in range(0, len(v), length)]
        weights = np.array([len(block) if weighted else 1 for block in blocks])
        means = np.array([real_mean(score, theta, w, block, y) for block in blocks])
        return np.asarray(weights @ means / weights.sum())

    return gradient


def each_step(draw: Callable[[np.random.Generator, tuple[int, int]], Array]) -> Normals:
    """Normals that are drawn one step at a time."""
    return lambda rng, steps, m, d: (draw(rng, (m, d)) for _ in range(steps))


def up_front(rng: np.random.Generator, steps: int, m: int, d: int) -> Array:
    return rng.standard_normal((steps, m, d))


def box_muller(rng: np.random.Generator, *shape: int) -> Array:
    """Normals that are not the generator's own, and so cannot be replayed."""
    radius = np.sqrt(-2 * np.log1p(-rng.random(shape)))
    return np.asarray(radius * np.cos(2 * np.pi * rng.random(shape)))


def real_mean(score: ScoreFunction, theta: Array, w: Array, v: Array, y: Any) -> Array:
    return np.asarray(score(theta, w + 1j * v, y).real.sum(axis=0) / len(v))


@dataclass(frozen=True)
class Parts:
    """A loop made of parts. The defaults are correct, so that each entry of a catalogue shows only what it changes.

    Parameters
    ----------
    factor
        From Ω to L, with V = L n.
    normals
        From (rng, T, m, d) to the normals n of each step.
    data
        From (w, y, step_sizes) to those that the steps take.
    query, result
        From the iterates so far to the θ at which the score is called, and to what is returned.
    gradient
        From (score, θ, W, V, Y) to G.
    update
        From (θ, η, G) to the next θ.
    """

    factor: Callable[[Array], Array] = eigh_factor
    normals: Normals = each_step(lambda rng, shape: rng.standard_normal(shape))  # noqa: RUF009
    data: Callable[[Array, Array, Array], tuple[Array, Array, Array]] = lambda w, y, step_sizes: (w, y, step_sizes)
    query: Callable[[list[Array]], Array] = lambda path: path[-1]
    gradient: Callable[[ScoreFunction, Array, Array, Array, Any], Array] = real_mean
    update: Callable[[Array, float, Array], Array] = lambda theta, eta, g: theta - eta * g
    result: Callable[[list[Array]], Any] = lambda path: path[-1]

    def __call__(
        self,
        score: ScoreFunction,
        theta0: Array,
        w: Array,
        y: Array,
        cov: Array,
        step_sizes: Array,
        m: int,
        rng: np.random.Generator,
    ) -> Any:
        factor, path = self.factor(cov), [theta0]
        normals = self.normals(rng, len(w), m, len(cov))
        for w_t, y_t, eta, normal in zip(*self.data(w, y, step_sizes), normals, strict=False):
            gradient = self.gradient(score, self.query(path), w_t, normal @ factor.T, y_t)
            path.append(self.update(path[-1], eta, gradient))
        return self.result(path)


def catalogue(
    loops: Mapping[str, Loop],
    with_own_noise: Mapping[str, tuple[Loop, Noise]],
    black_boxes: Mapping[str, tuple[Loop, Callable[[], Problem]]],
) -> dict[str, Callable[[], Subject]]:
    """Makers of subjects, by name. A black box is a loop with a problem's score built in."""
    return {
        **{name: partial(Implementation, loop, name=name) for name, loop in loops.items()},
        **{
            name: partial(Implementation, loop, noise=noise, name=name)
            for name, (loop, noise) in with_own_noise.items()
        },
        **{name: partial(_black_box, name, *parts) for name, parts in black_boxes.items()},
    }


def _black_box(name: str, loop: Loop, make_problem: Callable[[], Problem]) -> BlackBox:
    problem = make_problem()
    return BlackBox(partial(loop, problem.score), problem, name=name)
