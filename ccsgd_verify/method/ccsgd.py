"""The door to the engines."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import take
from .._util.labels import in_column_order
from .._util.streams import Seed, spawn
from .._util.validation import MAX_DRAWS, parameters, positive_number, whole_number
from .adapter import Score, ScoreFunction
from .data_pieces import Data, Rows, read
from .engines.choice import Engine, engine_for, engine_name
from .engines.task import Run, Task
from .form_detection import adapt_for_correction
from .noise.base import Noise, if_labelled, noise_for
from .schedules import StepSize, checked_step_size, step_sizes


def ccsgd(
    score: ScoreFunction,
    theta0: ArrayLike,
    w: Data,
    y: ArrayLike | None = None,
    *,
    noise: Noise,
    step_size: StepSize,
    m: int = 1,
    batch_size: int = 1,
    radius: float | None = None,
    engine: str = "auto",
    rng: Seed,
) -> Run:
    """Complex-Corrected SGD: one pass over the noisy rows ``w``, in order.

    Step t takes the next ``batch_size`` rows, draws m conjugates V of ``noise`` for each, and sets

        θ_{t+1} = θ_t − η_t · mean Re g(θ_t; W + iV, Y).

    Parameters
    ----------
    score
        g(θ, z) or g(θ, z, y), written for one row or for a batch. It must take complex z.
    theta0
        θ_1, of shape (p,). A Series that is labelled by the columns of ``w`` is put in their order.
    w
        Rows (n, d), or (R, n, d) for R independent replicates. A memory map is read piece by piece. So is
        an iterator of such arrays or of tuples (w, y), and the result does not depend on how it is cut.
    y
        The response, (n,) or (n, k), after the axis R if ``w`` has it. It is never perturbed.
    noise
        The law of W − Z.
    step_size
        η: a number, one value for each step, or a function of an array of t = 1, 2, ….
    m, batch_size
        Draws of V for each row, and rows for each step. The last step takes the rows that are left.
    radius
        After each step, θ is projected onto the ball of this radius about ``theta0``.
    engine
        "textbook", "numpy", "numba", or "auto" for numba where it pays and can compile the score. They
        agree to rounding given the same ``rng``.
    rng
        A seed or a Generator. V comes from a stream spawned from it, so the data may share the seed.

    Returns
    -------
    Run
        ``theta``, the last iterate, and ``average``, the mean of the iterates; (p,), or (R, p).

    Raises
    ------
    DivergenceError
        If a replicate leaves the finite numbers. It names the step.

    Examples
    --------
    Uncorrected SGD would find the slope 1.6 here.

    >>> from ccsgd_verify import GaussianNoise, PowerSchedule, scores
    >>> noise = GaussianNoise(sd=[0.5])
    >>> z = np.random.default_rng(0).standard_normal((30_000, 1))
    >>> w, y = z + noise.sample(0, len(z)), 2 * z[:, 0]
    >>> run = ccsgd(scores.least_squares, [0], w, y, noise=noise, step_size=PowerSchedule(1, 5), rng=0)
    >>> run.theta.round(1)
    array([2.])
    """
    engine = engine_name(engine)
    m, batch_size = whole_number("m", m, most=MAX_DRAWS), whole_number("batch_size", batch_size)
    radius = None if radius is None else positive_number("radius", radius)
    source = read(w, y, if_labelled(noise))
    layout, rows = source.layout, source.rows
    theta0 = parameters("theta0", in_column_order(theta0, layout.columns, layout.dim))
    if rows is None and isinstance(noise, Noise) and noise.per_row:
        rows = len(noise.factor)
    noise = noise_for(noise, layout.dim, layout.columns, rows)
    step_size = checked_step_size(step_size, None if rows is None else -(-rows // batch_size))
    streams = spawn(rng, layout.replicates or 1)

    pieces = source.pieces(batch_size)
    first_w, first_y = next(pieces)
    adapted = adapt_for_correction(score, theta0, first_w[0], take(first_y, 0))
    first = Task(adapted, theta0, first_w, first_y, noise, np.empty(0), m, batch_size, radius, streams)
    # A Score is its caller's to watch or to wrap, so it is never swapped for a compiled copy unasked.
    run_engine = engine_for("numpy" if engine == "auto" and isinstance(score, Score) else engine, first, rows)
    with np.errstate(over="ignore", invalid="ignore"):
        run = _run_pieces(run_engine, first, chain([(first_w, first_y)], pieces), step_size)
    return run if layout.replicates else Run(run.theta[0], run.average[0])


def _run_pieces(engine: Engine, task: Task, pieces: Iterator[Rows], step_size: StepSize) -> Run:
    noise, seen, total = task.noise, 0, np.zeros((len(task.w), len(task.theta0)))
    for w, y in pieces:
        rows = slice(seen, seen := seen + w.shape[1])
        if noise.per_row and seen > len(noise.factor):
            raise ValueError(f"noise describes {len(noise.factor)} rows, but the data have more.")
        sizes = step_sizes(step_size, task.done, -(-w.shape[1] // task.batch_size))
        run = engine(replace(task, w=w, y=y, noise=noise.rows(rows), step_sizes=sizes))
        total += run.average * len(sizes)
        task = replace(task, resumed=run.theta, done=task.done + len(sizes))
    # Only now is the length of an iterator known.
    noise_for(noise, noise.dim, rows=seen)
    checked_step_size(step_size, task.done)
    return Run(run.theta, total / task.done)
