"""All replicates take each step together, and V is drawn for many steps at once."""

from collections.abc import Iterator

import numpy as np

from .arguments import BLOCK_VALUES, Array, take
from .gradient import corrected_at
from .run import DivergenceError, Run, Task


def run_numpy(task: Task) -> Run:
    thetas = np.tile(task.theta0, (len(task.w), 1))
    total = np.zeros_like(thetas)
    for t, (eta, (w, y, v)) in enumerate(zip(task.step_sizes, _batches(task), strict=True), start=1):
        thetas = descend(thetas, eta, corrected_at(task.score, thetas, w, y, v), task.theta0, task.radius)
        if not np.isfinite(np.vdot(thetas, thetas)):
            raise DivergenceError(t)
        total += thetas
    return Run(thetas, total / len(task.step_sizes))


def descend(
    thetas: Array, eta: float, gradients: Array, centre: Array | float, radius: float | None
) -> Array:
    """One step for each replicate (R, p) along the mean of its gradients (R, n, p), kept inside a ball."""
    thetas = np.asarray(thetas - eta / gradients.shape[1] * np.einsum("rnp->rp", gradients))
    if radius is None:
        return thetas
    distances = np.linalg.norm(thetas - centre, axis=1, keepdims=True)
    # An overflow must stay visible: radius / inf would put the replicate back at the centre.
    distances[np.isinf(distances)] = np.nan
    return np.asarray(centre + (thetas - centre) * (radius / np.maximum(distances, radius)))


def _batches(task: Task) -> Iterator[tuple[Array, Array | None, Array]]:
    size = task.batch_size
    rows_per_block = size * max(BLOCK_VALUES // (size * task.m * task.noise.dim * len(task.w)), 1)
    for start in range(0, task.w.shape[1], rows_per_block):
        rows = slice(start, start + rows_per_block)
        w, y, noise = task.w[:, rows], take(task.y, np.s_[:, rows]), task.noise.rows(rows)
        v = np.array([noise.conjugates(stream, (w.shape[1], task.m)) for stream in task.streams])
        for first in range(0, w.shape[1], size):
            batch = np.s_[:, first : first + size]
            yield w[batch], take(y, batch), v[batch]
