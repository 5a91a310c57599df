"""Shares the calls of one function among the processes of this machine, or the workers of a Dask cluster."""

from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any

from joblib import cpu_count

from .._util.processes import Answer, Task, can_fork, in_parallel
from .._util.validation import whole_number
from .cluster import as_completed, connect
from .packing import Packed, pack


def process_count(n_jobs: int) -> int:
    """The number of processes that the argument ``n_jobs`` asks for."""
    if whole_number("n_jobs", n_jobs, least=-1) == 0:
        raise ValueError("n_jobs must be a number of processes, or -1 for one per core, got 0.")
    return cpu_count() if n_jobs == -1 else n_jobs


def share_out(
    function: Callable[[Task], Answer], tasks: Sequence[Task], name: str, processes: int, scheduler: str | None
) -> Generator[tuple[Task, Answer]]:
    """Each task with its answer, as they finish. ``name`` is what an error calls a function that cannot be sent."""
    if scheduler is not None:
        with connect(scheduler) as client:
            futures = client.map(_call, tasks, packed=pack(function, name), pure=False)
            task_of = dict(zip(futures, tasks, strict=True))
            for future in as_completed(client, set(futures)):
                yield task_of[future], future.result()
        return
    if processes > 1 and not can_fork():
        function = partial(_call, packed=pack(function, name))
    yield from in_parallel(function, tasks, processes)


def _call(task: object, packed: Packed) -> Any:
    return packed.unpack()(task)
