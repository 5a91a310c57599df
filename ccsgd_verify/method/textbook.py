"""The algorithm as it is stated, one step at a time: the reference for the faster engines."""

import numpy as np

from .arguments import Array, repeat, take
from .run import DivergenceError, Run, Task


def run_textbook(task: Task) -> Run:
    lasts, averages = zip(*(_replicate(task, r) for r in range(len(task.w))), strict=True)
    return Run(np.array(lasts), np.array(averages))


def _replicate(task: Task, r: int) -> tuple[Array, Array]:
    theta, total = task.theta0, np.zeros_like(task.theta0)
    for t, eta in enumerate(task.step_sizes):
        batch = slice(t * task.batch_size, (t + 1) * task.batch_size)
        w, y = task.w[r, batch], take(task.y, (r, batch))

        v = task.noise.rows(batch).conjugates(task.streams[r], (len(w), task.m))
        q = w[:, None] + 1j * v
        gradient = task.score(theta, np.concatenate(q), repeat(y, task.m)).mean(axis=0)
        theta = theta - eta * gradient

        distance = np.linalg.norm(theta - task.theta0)
        if not np.isfinite(distance):
            raise DivergenceError(t + 1)
        if task.radius is not None and distance > task.radius:
            theta = task.theta0 + (theta - task.theta0) * (task.radius / distance)
        total += theta
    return theta, total / len(task.step_sizes)
