"""The door to the engines."""

import numpy as np
from numpy.typing import ArrayLike

from .adapter import ScoreFunction
from .arguments import (
    MAX_DRAWS,
    column_names,
    observations,
    one_of,
    parameters,
    positive_number,
    take,
    whole_number,
)
from .forms import adapt
from .noise import Noise, noise_for
from .numpy_engine import run_numpy
from .run import Run, Task
from .schedules import StepSize, step_sizes
from .streams import Seed, spawn
from .textbook import run_textbook

ENGINES = {"auto": run_numpy, "textbook": run_textbook, "numpy": run_numpy}


def ccsgd(
    score: ScoreFunction,
    theta0: ArrayLike,
    w: ArrayLike,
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
    """One pass of θ_{t+1} = θ_t − η_t Re g(θ_t; W_t + iV_t, Y_t) over the rows of ``w``, in order."""
    theta0 = parameters("theta0", theta0)
    m, batch_size = whole_number("m", m, most=MAX_DRAWS), whole_number("batch_size", batch_size)
    radius = None if radius is None else positive_number("radius", radius)
    run_engine = ENGINES[one_of("engine", engine, ENGINES)]
    rows, y = observations(w, y)
    noise = noise_for(noise, rows.shape[1], column_names(w), len(rows))
    sizes = step_sizes(step_size, 0, -(-len(rows) // batch_size))
    adapted = adapt(score, theta0, rows, y)
    task = Task(
        adapted, theta0, rows[None], take(y, None), noise, sizes, m, batch_size, radius, spawn(rng, 1)
    )
    with np.errstate(over="ignore", invalid="ignore"):
        run = run_engine(task)
    return Run(run.theta[0], run.average[0])
