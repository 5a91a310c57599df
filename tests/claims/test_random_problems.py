"""One test for each random problem and claim."""

from itertools import product

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.subjects.builtin.index_models import KINDS

from .problems import NOISES, SLOTS
from .subjects import RandomProblem

LEAST_PASSES = 0.97


@pytest.mark.slow
@cv.parametrize_with_checks(map(RandomProblem, SLOTS), effort="quick", least_passes=LEAST_PASSES)
def test_claim(check):
    if check.case.variant == "numba":
        pytest.importorskip("numba")
    check()


def test_the_problems_cover_what_the_manual_says(pytestconfig):
    rng = np.random.default_rng(pytestconfig.option.ccsgd_seed)
    assert len(set(map(str, SLOTS))) == 120
    assert {(slot.kind, slot.noise) for slot in SLOTS} == set(product(KINDS, NOISES))
    assert {(slot.noise, slot.reliability) for slot in SLOTS} >= set(product(NOISES, [0.5]))
    assert {slot.dim for slot in SLOTS} >= {1, 50}
    for slot in SLOTS:
        problem = slot.draw(rng)
        z, y = problem.draw(rng, 4000)
        assert problem.n_params != problem.dim == slot.dim
        assert (y is not None) == KINDS[slot.kind].has_response
        assert z.var() / (z.var() + problem.noise.cov.max()) == pytest.approx(slot.reliability, abs=0.03)
        responses = () if y is None else (y,)
        behind, here, ahead = (problem.score(problem.optimum * k, z, *responses) for k in (0, 1, 2))
        assert np.allclose(ahead - here, here - behind) == KINDS[slot.kind].linear
