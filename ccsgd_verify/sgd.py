"""CCSGD for a NumPy score: ``ccsgd`` makes a whole pass over the data, and ``corrected_score`` serves your own loop."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from ._util.arrays import Array, take
from ._util.frames import column_names
from ._util.labels import in_column_order, require_aligned
from ._util.streams import Seed, spawn
from ._util.validation import MAX_DRAWS, observations, parameters, positive_number, true_or_false, whole_number
from .calling.form import adapt_for_correction, unusual_inputs
from .method.adapter import Form, ScoreFunction
from .method.data_pieces import Data, Piece, read
from .method.engines.choice import Engine, engine_for, engine_name
from .method.engines.task import Task
from .method.gradient import corrected
from .method.noise.base import Noise, if_labelled, noise_for
from .method.run import Run, stride_for
from .method.schedules import StepSize, checked_step_size, require_one_per_step, step_sizes
from .method.scores import SingleIndexScore
from .method.single_index import corrected_single_index, shortcut_pays
from .subjects.rows import Rows
from .validity.bias import NOMINAL_ROWS
from .validity.samples import merged, sample_of
from .validity.score_guard import ScoreGuard


def corrected_score(
    score: ScoreFunction,
    theta: ArrayLike,
    w: ArrayLike,
    y: ArrayLike | None = None,
    *,
    noise: Noise,
    m: int = 1,
    check_bias: bool = True,
    rng: Seed,
) -> Array:
    """The corrected gradient of each noisy row: (1/m) Σ_k Re g(θ; w + iV_k, y).

    If w = z + U and the score is entire, its mean over U and V is g(θ; z, y). Where it pays, the built-in
    scores under Gaussian noise draw that same law from m + rank normals a row, not m · rank.

    Parameters
    ----------
    score
        g(θ, z) or g(θ, z, y), written for one row or for a batch. It must take complex z.
    theta
        θ, of shape (p,). If it is labelled by the columns of ``w``, it is put in their order.
    w
        The noisy rows (n, d), as an array or a table.
    y
        The response, (n,) or (n, k). It is never perturbed.
    noise
        The law of W − Z.
    m
        Draws of V for each row.
    check_bias
        Whether to refuse a score whose bias at this noise matters, at this θ. The check
        uses random numbers of its own, and changes no result.
    rng
        A seed or a Generator. In a loop pass a Generator, so that each call has new draws.

    Returns
    -------
    ndarray
        Shape (n, p). A row on which the score overflows is infinite or NaN.

    Raises
    ------
    ValueError
        If the score cannot be used, or its bias matters. It names the cause.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise
    >>> square = lambda theta, z: z**2
    >>> corrected_score(square, [0], [[3]], noise=GaussianNoise(sd=[1]), m=100_000, rng=0).round(1)
    array([[8.]])
    """
    m, columns = whole_number("m", m, most=MAX_DRAWS), column_names(w)
    check_bias = true_or_false("check_bias", check_bias)
    require_aligned({"w": w, "y": y, "noise": if_labelled(noise)})
    rows, y = observations(w, y)
    theta = parameters("theta", in_column_order(theta, columns, rows.shape[1]))
    noise = noise_for(noise, rows.shape[1], columns, len(rows))
    adapted = adapt_for_correction(score, theta, rows, y, one_theta=True)
    stream = spawn(rng, 1)[0]
    if check_bias and noise.rank and adapted is not score:  # a Score is its caller's to judge
        guard = ScoreGuard.of(adapted, theta, rows, y, noise, len(rows) * m)
        guard.check_first(theta, Rows.numbered(rows, y, noise), max(len(rows), NOMINAL_ROWS))
    if y is not None and shortcut_pays(adapted, y, noise, m):
        return corrected_single_index(cast(SingleIndexScore, adapted.function), theta, rows, y, noise, m, stream)
    return corrected(adapted, theta, rows, y, noise, m, stream)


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
        ``theta``, the last iterate, ``average``, the mean of the iterates, their ``path``, and ``conf_int()``.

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
    shape, rows = source.shape, source.rows
    theta0 = parameters("theta0", in_column_order(theta0, shape.columns, shape.dim))
    if rows is None and isinstance(noise, Noise):
        rows = noise.n_rows
    noise = noise_for(noise, shape.dim, shape.columns, rows)
    step_size = checked_step_size(step_size)
    if rows is not None:
        require_one_per_step(step_size, math.ceil(rows / batch_size))
    streams = spawn(rng, shape.replicates or 1)

    pieces = source.pieces(batch_size)
    first_w, first_y = next(pieces)
    sample = theta0, first_w[0], take(first_y, 0)
    adapted = adapt_for_correction(score, *sample, one_theta=len(streams) == 1)
    starts = theta0[None].repeat(len(streams), axis=0)
    first = Task(adapted, theta0, first_w, first_y, noise, np.empty(0), m, batch_size, radius, streams, starts)
    guard = None
    if adapted is not score:  # a Score is its caller's to judge, who may be watching its calls
        points = min(batch_size, first_w.shape[1]) * m * (len(streams) if adapted.form is Form.BROADCAST else 1)
        guard = ScoreGuard.of(adapted, *sample, noise, points)
    # A compiled score is compared with the plain one on a few rows, which show nothing of a branch that they miss.
    if engine == "auto" and (guard is None or guard.trace.is_opaque):
        engine = "numpy"

    tasks = _tasks(first, chain([(first_w, first_y)], pieces), step_size)
    chosen = engine_for(engine, first, rows, partial(unusual_inputs, *sample))
    run = _run_in_turn(chosen, tasks, guard if check_bias and noise.rank else None, rows)
    return run if shape.replicates else run.of_one(0)


def _run_in_turn(engine: Engine, tasks: Iterator[Task], guard: ScoreGuard | None, rows: int | None) -> Run:
    """Each task takes up where the last one stopped. ``rows`` is their number, if that is known beforehand.

    The guard looks at θ_1 on the first piece of the data, and at the result on a sample of all pieces.
    """
    run, rows_done = None, 0
    seen: Rows | None = None
    with np.errstate(over="ignore", invalid="ignore"):
        for task in tasks:
            if guard is not None and run is None:
                guard.check_first(task.theta0, _rows_of(task, guard.noise), rows or task.w.shape[1], "the start, ")
            if guard is not None and not guard.trace.settles(task.noise):
                piece, share = _rows_of(task, guard.noise), task.w.shape[1] / (rows_done + task.w.shape[1])
                seen = sample_of(piece) if seen is None else merged(seen, piece, share, guard.noise)
            marks = engine(task if run is None else replace(task, starts=run.theta))
            run = (run or Run(np.empty(0, int), marks[:, :0, 0], marks[:, :0, 1])).then(task, marks)
            rows_done += task.w.shape[1]
    assert run is not None
    last, average = run.theta, run.average
    if guard is not None and seen is not None:
        # Last iterates scatter, so of many replicates a typical one is checked, and the largest average.
        typical, largest = np.argsort(np.vecdot(last, last))[len(last) // 2], np.argmax(np.vecdot(average, average))
        for theta in (last[typical], average[largest]):
            guard.check(theta, seen, rows_done, "the result, ")
    return run


def _rows_of(task: Task, noise: Noise) -> Rows:
    """Those of all its replicates. ``noise`` is that of the whole run."""
    replicates, n, dim = task.w.shape
    y = None if task.y is None else task.y.reshape(replicates * n, *task.y.shape[2:])
    positions = np.tile(task.done * task.batch_size + np.arange(n), replicates)
    return Rows(task.w.reshape(-1, dim), y, noise.rows(positions), position=positions)


def _tasks(first: Task, pieces: Iterator[Piece], step_size: StepSize) -> Iterator[Task]:
    """A task for each piece of the data, with its own rows of the noise and its own step sizes."""
    noise, rows_done, steps_done = first.noise, 0, 0
    for w, y in pieces:
        rows = slice(rows_done, rows_done + w.shape[1])
        if noise.n_rows is not None and rows.stop > noise.n_rows:
            raise ValueError(f"noise describes {noise.n_rows} rows, but the data have more.")
        sizes = step_sizes(step_size, steps_done, math.ceil(w.shape[1] / first.batch_size))
        stride = stride_for(steps_done + len(sizes))
        yield replace(first, w=w, y=y, noise=noise.rows(rows), step_sizes=sizes, done=steps_done, stride=stride)
        rows_done, steps_done = rows.stop, steps_done + len(sizes)
    # Only now is the length of an iterator known.
    noise_for(noise, noise.dim, rows=rows_done)
    require_one_per_step(step_size, steps_done)
