"""The public ``ccsgd`` function: checks its arguments, then feeds the data to an engine."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import take
from .._util.labels import in_column_order
from .._util.streams import Seed, spawn
from .._util.validation import MAX_DRAWS, parameters, positive_number, true_or_false, whole_number
from .adapter import Score, ScoreFunction
from .bias_check.check import RunCheck, needs_check
from .bias_check.sample import NoisyRows
from .data_pieces import Data, Piece, read
from .engines.choice import Engine, engine_for, engine_name
from .engines.task import Run, Task
from .form_detection import adapt_for_correction
from .noise.base import Noise, if_labelled, noise_for
from .schedules import StepSize, checked_step_size, require_one_per_step, step_sizes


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
    check_bias: bool = True,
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
        θ_1, of shape (p,). If it is labelled by the columns of ``w``, it is put in their order.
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
    check_bias
        Whether to refuse a score whose bias at this noise matters, at the start or at the result. The check
        uses random numbers of its own, and changes no result.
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
    ValueError
        If the score cannot be used, or its bias matters. It names the cause.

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
    engine, check_bias = engine_name(engine), true_or_false("check_bias", check_bias)
    m, batch_size = whole_number("m", m, most=MAX_DRAWS), whole_number("batch_size", batch_size)
    radius = None if radius is None else positive_number("radius", radius)
    source = read(w, y, if_labelled(noise))
    layout, rows = source.layout, source.rows
    theta0 = parameters("theta0", in_column_order(theta0, layout.columns, layout.dim))
    if rows is None and isinstance(noise, Noise):
        rows = noise.n_rows
    noise = noise_for(noise, layout.dim, layout.columns, rows)
    step_size = checked_step_size(step_size)
    if rows is not None:
        require_one_per_step(step_size, math.ceil(rows / batch_size))
    streams = spawn(rng, layout.replicates or 1)

    pieces = source.pieces(batch_size)
    first_w, first_y = next(pieces)
    adapted = adapt_for_correction(score, theta0, first_w[0], take(first_y, 0), one_theta=len(streams) == 1)
    starts = theta0[None].repeat(len(streams), axis=0)
    first = Task(adapted, theta0, first_w, first_y, noise, np.empty(0), m, batch_size, radius, streams, starts)
    if isinstance(score, Score) and engine == "auto":  # its caller may be watching its calls
        engine = "numpy"
    run_engine = engine_for(engine, first, rows)
    tasks = _tasks(first, chain([(first_w, first_y)], pieces), step_size)
    run = _run_in_turn(run_engine, tasks, check_bias and needs_check(score, noise))
    return run if layout.replicates else Run(run.theta[0], run.average[0])


def _run_in_turn(engine: Engine, tasks: Iterator[Task], check_bias: bool) -> Run:
    """Each task takes up where the last one stopped."""
    thetas, total, steps = None, np.zeros(()), 0
    check: RunCheck | None = None
    with np.errstate(over="ignore", invalid="ignore"):
        for task in tasks:
            if check is not None:
                check.add(NoisyRows.of(task.w, task.y, task.noise))
            elif check_bias:
                check = RunCheck(task.score, task.theta0, NoisyRows.of(task.w, task.y, task.noise))
            run = engine(task if thetas is None else replace(task, starts=thetas))
            thetas, steps = run.theta, steps + len(task.step_sizes)
            total = total + run.average * len(task.step_sizes)
    average = total / steps
    if check is not None:
        check.at_result(run.theta, average)
    return Run(run.theta, average)


def _tasks(first: Task, pieces: Iterator[Piece], step_size: StepSize) -> Iterator[Task]:
    """A task for each piece of the data, with its own rows of the noise and its own step sizes."""
    noise, rows_done, steps_done = first.noise, 0, 0
    for w, y in pieces:
        rows = slice(rows_done, rows_done + w.shape[1])
        if noise.n_rows is not None and rows.stop > noise.n_rows:
            raise ValueError(f"noise describes {noise.n_rows} rows, but the data have more.")
        sizes = step_sizes(step_size, steps_done, math.ceil(w.shape[1] / first.batch_size))
        yield replace(first, w=w, y=y, noise=noise.rows(rows), step_sizes=sizes, done=steps_done)
        rows_done, steps_done = rows.stop, steps_done + len(sizes)
    # Only now is the length of an iterator known.
    noise_for(noise, noise.dim, rows=rows_done)
    require_one_per_step(step_size, steps_done)
