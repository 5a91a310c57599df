import signal

import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """With a worker on every core, further threads only wait for each other."""
    with threadpool_limits(1):
        yield


@pytest.fixture(autouse=True, scope="session")
def ctrl_c():
    """A shell's background job starts with Ctrl-C ignored, and so would the processes that the tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
