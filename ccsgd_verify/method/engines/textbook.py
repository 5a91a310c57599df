"""The algorithm as it is stated, one step at a time: the reference for the faster engines."""

from functools import partial

import numpy as np

from ..._util.arrays import Array, repeat, take
from .task import DivergenceError, Marks, Task, gather


def run_textbook(task: Task) -> Marks:
    return gather(partial(_replicate, task), range(len(task.w)))


def _replicate(task: Task, r: int) -> Marks:
    theta, total, marks = task.starts[r], np.zeros_like(task.theta0), []
    for t, eta in enumerate(task.step_sizes):
        batch = range(t * task.batch_size, min((t + 1) * task.batch_size, task.w.shape[1]))
        gradient = sum(_corrected(task, theta, r, row) for row in batch) / len(batch)
        theta = theta - eta * gradient

        distance = np.linalg.norm(theta - task.theta0)
        if not np.isfinite(distance):
            raise DivergenceError(task.done + t + 1)
        if task.radius is not None and distance > task.radius:
            theta = task.theta0 + (theta - task.theta0) * (task.radius / distance)
        total = total + theta
        if (task.done + t + 1) % task.stride == 0:
            marks.append((theta, total))
    return np.array([[*marks, (theta, total)]])


def _corrected(task: Task, theta: Array, r: int, row: int) -> Array:
    """The mean of Re g(θ; W + iV, Y) over m draws of V."""
    w, y = task.w[r, row], take(task.y, (r, [row]))
    v = task.noise.rows([row]).draw_v(task.streams[r], (1, task.m))[0]
    return task.score(theta, w + 1j * v, repeat(y, task.m)).mean(axis=0)
