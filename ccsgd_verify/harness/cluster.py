"""Runs the cases of a plan on a Dask cluster. Tasks are pure, so a lost one is simply run again."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..checks.check import Sample
from ..results import Result
from .examination import Examination
from .plan import Case
from .runner import by_subject
from .stages import Parcel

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
            examination = client.submit(Examination.open, group[0], pure=False)
            futures.append(client.submit(_closed_gates, examination))
            futures += [client.submit(_results, examination, case, pure=False) for case in group]
        for future in as_completed(futures):
            yield from future.result()


def _closed_gates(examination: Examination) -> list[Result]:
    return examination.closed_gates


def _results(examination: Examination, case: Case) -> list[Result]:
    return [examination.result(case, _share_out)]


def _share_out(simulate: Callable[[Parcel], Sample], parcels: list[Parcel]) -> list[Sample]:
    """Hands the parcels of a large stage to the other workers, and returns them in their order."""
    from distributed import worker_client

    if len(parcels) == 1:
        return [simulate(parcels[0])]
    with worker_client() as client:
        return list(client.gather(client.map(simulate, parcels, pure=False)))
