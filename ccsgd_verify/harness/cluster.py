"""Runs the cases of a plan on a Dask cluster. Tasks are pure, so the scheduler runs a lost one again."""

from collections.abc import Callable, Generator, Sequence
from importlib.util import find_spec
from typing import Any

from .._util.processes import POLL_SECONDS, Lost
from .._util.source import PACKAGE
from ..checks.check import Sample
from ..results import Result
from .packing import Packed, pack
from .plan import Case
from .runner import Workspaces, by_subject
from .stages import Chunk
from .subject_run import SubjectRun, WorkerLost, result_of_loss, results_without_pilot

WORKER_SECONDS = 20  # long enough for a scheduler or a worker to start, or for a nanny to start one again
KILLED = Lost("each Dask worker that tried it died")


def connect(address: str) -> Any:
    """A client of a scheduler that has workers, all of which have this package."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('--scheduler needs Dask: run pip install ".[dask]" in the checkout.') from None
    client = Client(address, timeout=WORKER_SECONDS)
    try:
        _require_workers(client)
        if None in client.run(find_spec, PACKAGE).values():
            raise ValueError(f"A worker lacks the module {PACKAGE!r}; install it there.")
    except BaseException:
        client.close()
        raise
    return client


def on_cluster(cases: Sequence[Case], client: Any, workspaces: Workspaces) -> Generator[Result]:
    """Results as they finish. Closes the client."""
    from distributed import KilledWorker

    with client:
        # For each future its case, and the key of the pilot study that it waits for.
        tasks: dict[Any, tuple[Case, str]] = {}
        for subject in by_subject(cases, workspaces):
            opened = client.submit(_open, subject.packed(), pure=False)
            for index, case in enumerate(subject.cases):
                tasks[client.submit(_results, opened, index, pure=False)] = case, opened.key
        for future in as_completed(client, set(tasks)):
            case, opening_key = tasks[future]
            try:
                yield from future.result()
            except KilledWorker as killed:
                if killed.task == opening_key:
                    yield from results_without_pilot([case], KILLED)
                else:
                    yield result_of_loss(case, KILLED)


def _require_workers(client: Any) -> None:
    try:
        client.wait_for_workers(1, timeout=WORKER_SECONDS)
    except TimeoutError:
        raise ConnectionError(f"The cluster has had no workers for {WORKER_SECONDS} s; start some.") from None


def as_completed(client: Any, futures: set[Any]) -> Generator[Any]:
    """Unlike Dask's own, this does not wait for ever when the last worker is gone."""
    from distributed import wait

    while futures:
        try:
            done, futures = wait(futures, POLL_SECONDS, return_when="FIRST_COMPLETED")
        except TimeoutError:
            _require_workers(client)
        else:
            yield from done


def _open(packed: Packed) -> Packed:
    cases = packed.unpack()
    # Dask's own pickling would let the next worker import the user's modules afresh.
    return pack((SubjectRun.open(cases[0]), cases), cases[0].label)


def _results(opened: Packed, index: int) -> list[Result]:
    subject_run, cases = opened.unpack()
    return [*subject_run.failed_prerequisites, subject_run.result(cases[index], _share_out)]


def _share_out(simulate: Callable[[Chunk], Sample], chunks: list[Chunk]) -> list[Sample]:
    """Hands the chunks of a large stage to the other workers, and returns their samples in order."""
    from distributed import KilledWorker, worker_client

    if len(chunks) == 1:
        return [simulate(chunks[0])]
    packed = pack(simulate, "An experiment")
    with worker_client() as client:
        try:
            samples = client.gather(client.map(_try_to_simulate, chunks, packed=packed, pure=False))
        except KilledWorker:
            raise WorkerLost(KILLED) from None
    # A chunk that raised is run again here, so that its exception reads as in a serial run.
    return [simulate(chunk) if sample is None else sample for chunk, sample in zip(chunks, samples, strict=True)]


def _try_to_simulate(chunk: Chunk, packed: Packed) -> Any:
    """The chunk's sample, or None if it raised."""
    try:
        return packed.unpack()(chunk)
    except (Exception, SystemExit):
        return None
