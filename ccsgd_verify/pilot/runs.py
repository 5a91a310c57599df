"""Many short runs of SGD side by side, for every check that follows iterates."""

from collections.abc import Callable, Iterable, Iterator

from .._util.arrays import Array
from ..method.update_rule import sgd_step

# From the number of steps done and the iterates (R, p), to the gradients of each run's batch (R, n, p).
BatchGradients = Callable[[int, Array], Array]


def simulate_runs(
    start: Array, step_sizes: Iterable[float | Array], gradients: BatchGradients, radius: float | None = None
) -> Iterator[Array]:
    """The iterates (R, p) after each step, from ``start`` (R, p).

    A step size is one number, or a column (R, 1) with one for each run. With a ``radius``, iterates are projected
    onto that ball about the origin. Unlike an engine, this lets some runs diverge while the others go on.
    """
    iterates = start
    for done, step_size in enumerate(step_sizes):
        iterates = sgd_step(iterates, step_size, gradients(done, iterates), 0.0, radius)
        yield iterates
