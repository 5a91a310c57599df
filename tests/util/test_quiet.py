import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import ccsgd_verify as cv
from ccsgd_verify._util.quiet import working


def test_threads_that_overlap_mute_only_themselves_and_leave_nothing_changed():
    entered, may_leave = threading.Event(), threading.Event()

    def second():
        with working():
            entered.set()
            may_leave.wait(30)
            warnings.warn("muted", stacklevel=1)

    with ThreadPoolExecutor(1) as pool:
        before = list(warnings.filters)
        with working():
            future = pool.submit(second)
            entered.wait(30)
        try:
            with pytest.raises(UserWarning, match="heard"):  # the suite turns warnings into errors
                warnings.warn("heard", stacklevel=1)
        finally:
            may_leave.set()
        future.result()
        assert warnings.filters == before


@pytest.mark.parametrize("order", [(0, 1), (1, 0)], ids=["first in, first out", "nested"])
def test_blas_has_one_thread_until_the_last_of_two_threads_leaves(order):
    blas = ThreadpoolController().select(threading_layer="pthreads")
    if not blas.info():
        pytest.skip("this BLAS has no pool that threads share")

    def counts():
        return {pool["num_threads"] for pool in blas.info()}

    before, blocks = blas.info(), [working(), working()]
    with ThreadPoolExecutor(1) as setter:  # threadpoolctl heeds only one thread at a time, until that ends
        setter.submit(blas.limit, limits=2).result()
    with ThreadPoolExecutor(1) as first, ThreadPoolExecutor(1) as second:
        threads, seen = (first, second), []
        for thread, block in zip(threads, blocks, strict=True):
            thread.submit(block.__enter__).result()
        for index in order:
            threads[index].submit(blocks[index].__exit__, None, None, None).result()
            seen.append(counts())
    with ThreadPoolExecutor(1) as setter:
        setter.submit(blas.limit, limits=before).result()
    assert seen == [{1}, {2}]


def test_fits_in_threads_leave_the_warning_filters_alone():
    w, y = np.random.default_rng(0).normal(size=(2, 500, 1))

    def fit(seed):
        return cv.fit(cv.scores.least_squares, w, y, noise=cv.GaussianNoise(sd=[0.3]), rng=seed)

    fit(0)  # imports add filters of their own
    before = list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fit, range(24)))
    assert warnings.filters == before
