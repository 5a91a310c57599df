import os
import signal

import pytest

# With a worker on every core, further threads of BLAS only wait for each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(autouse=True, scope="session")
def ctrl_c():
    """A shell's background job starts with Ctrl-C ignored, and so would the processes that the tests interrupt."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
