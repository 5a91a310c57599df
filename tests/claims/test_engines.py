"""One test for each engine of ``ccsgd`` and each rate."""

import pytest

import ccsgd_verify as cv

from .subjects import ENGINES, Engine


@pytest.mark.slow
@cv.parametrize_with_checks(map(Engine, ENGINES), effort="quick")
def test_rate(check):
    if check.case.subject.engine == "numba":
        pytest.importorskip("numba")
    check()
