"""The global generators of NumPy and Python, which a user's code may draw from."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock

import numpy as np

_GLOBAL_STATE = RLock()


@contextmanager
def seeded_globals(rng: np.random.Generator) -> Iterator[None]:
    """Makes code that draws from NumPy's or Python's global state reproducible, and then restores both."""
    # The lock keeps one thread from rewinding the state under another, which would repeat its draws.
    with _GLOBAL_STATE:
        numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002
        np.random.seed(rng.integers(2**32, size=4))  # noqa: NPY002
        random.seed(int(rng.integers(2**63)))
        try:
            yield
        finally:
            np.random.set_state(numpy_state)  # noqa: NPY002
            random.setstate(python_state)
