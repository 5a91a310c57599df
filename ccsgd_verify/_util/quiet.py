"""The conditions under which a score is probed: no warnings, and one BLAS thread."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController


@contextmanager
def quietly() -> Iterator[None]:
    """Probes overflow and cast on purpose; they are judged by their values, not by their warnings."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        yield


@contextmanager
def working() -> Iterator[None]:
    """No warnings, and one BLAS thread: workers do not multiply threads, and sums keep their order."""
    with quietly(), _thread_pools().limit(limits=1):
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
