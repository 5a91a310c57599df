import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="session")
def one_blas_thread():
    """With a worker on every core, further threads only wait for each other."""
    with threadpool_limits(1):
        yield
