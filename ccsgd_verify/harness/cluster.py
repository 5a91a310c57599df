"""Runs the cases of a plan on a Dask cluster. Tasks are pure, so a lost one is simply run again."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..checks.check import Sample
from ..results import Result
from .plan import Case
from .runner import by_subject
from .stages import Parcel
from .subject_run import SubjectRun

CONNECT_SECONDS = 10


def connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError('--scheduler needs Dask: run pip install ".[dask]" in the checkout.') from None
    return Client(address, timeout=CONNECT_SECONDS)


def on_cluster(cases: Sequence[Case], client: Any) -> Iterator[Result]:
    """Results as they finish. Closes the client."""
    from distributed import as_completed

    with client:
        futures = []
        for group in by_subject(cases):
            subject_run = client.submit(SubjectRun.open, group[0], pure=False)
            futures.append(client.submit(_failed_prerequisites, subject_run))
            futures += [client.submit(_results, subject_run, case, pure=False) for case in group]
        for future in as_completed(futures):
            yield from future.result()


def _failed_prerequisites(subject_run: SubjectRun) -> list[Result]:
    return subject_run.failed_prerequisites


def _results(subject_run: SubjectRun, case: Case) -> list[Result]:
    return [subject_run.result(case, _share_out)]


def _share_out(simulate: Callable[[Parcel], Sample], parcels: list[Parcel]) -> list[Sample]:
    """Hands the parcels of a large stage to the other workers, and returns them in their order."""
    from distributed import worker_client

    if len(parcels) == 1:
        return [simulate(parcels[0])]
    with worker_client() as client:
        return list(client.gather(client.map(simulate, parcels, pure=False)))
