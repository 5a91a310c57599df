import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, find, given, settings
from hypothesis import strategies as st

import ccsgd_verify as cv
from ccsgd_verify.method.noise.psd import FAMILIES
from ccsgd_verify.strategies import holomorphic_problems, noises, psd_matrices

SEEDED = settings(
    max_examples=30, derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
SEARCH = settings(SEEDED, max_examples=500, phases=[Phase.generate, Phase.shrink])


@pytest.mark.parametrize("family", FAMILIES)
@SEEDED
@given(data=st.data())
def test_a_matrix_is_of_its_family(family, data):
    cov = data.draw(psd_matrices(family=family))
    dim, values = len(cov), np.linalg.eigvalsh(cov)
    rank = cv.GaussianNoise(cov=cov).rank
    assert np.array_equal(cov, cov.T)
    assert values[0] > -1e-14
    assert values[-1] > 0.2
    assert (rank == dim) == (family in ("diagonal", "dense", "ill_conditioned"))
    assert np.diag(cov).all() == (family != "error_free")
    if family == "diagonal":
        assert np.count_nonzero(cov) == dim
    elif family != "error_free":
        assert np.count_nonzero(cov) > dim
    if family == "ill_conditioned":
        assert values[0] <= 1e-4 * values[-1]


def test_matrices_shrink_to_readable_ones():
    assert find(psd_matrices(3), lambda cov: True, settings=SEARCH).tolist() == np.eye(3).tolist()
    assert find(psd_matrices(), lambda cov: np.triu(cov, 1).any(), settings=SEARCH).tolist() == [[1, 0.5], [0.5, 1.25]]


@pytest.mark.parametrize("law", [cv.GaussianNoise, cv.UniformNoise, cv.TwoPointNoise])
def test_every_law_is_drawn_at_its_scale(law):
    noise = find(noises(2, scale=10), lambda noise: isinstance(noise, law), settings=SEARCH)
    assert noise.cov == pytest.approx(np.eye(2) * (100 / 3 if law is cv.UniformNoise else 100))


@SEEDED
@given(holomorphic_problems())
def test_a_problems_optimum_is_the_least_squares_fit_of_its_sample(problem):
    assert problem.n_params != problem.dim == problem.noise.dim
    z, y = problem.draw(np.random.default_rng(0), 4000)
    psi = problem.score(np.zeros(problem.n_params), z, -np.ones(len(z)))
    error = np.linalg.solve(psi.T @ psi, psi.T @ y) - problem.optimum
    # The left side is χ² with at most 4 degrees of freedom, times the response's variance of 1/4.
    assert ((psi @ error) ** 2).sum() < 50 / 4


def test_a_problem_shrinks_and_prints_what_was_drawn():
    def grows_exponentially(problem):
        return np.abs(problem.score(problem.optimum, np.full((1, problem.dim), 100.0), np.zeros(1))).max() > 1e20

    problem = find(holomorphic_problems(2), grows_exponentially, settings=SEARCH)
    z = np.array([[0.7, -0.2]])
    assert repr(problem) == (
        "<Problem ψ = (z0 exp(0.25 z0)), θ* = [1.0], GaussianNoise with cov [[0.0625, 0.0], [0.0, 0.0625]]>"
    )
    assert problem.score(np.ones(1), z, np.zeros(1)) == pytest.approx((0.7 * np.exp(0.25 * 0.7)) ** 2)


@pytest.mark.parametrize(
    ("strategy", "arguments", "word"),
    [
        (psd_matrices, {"dim": 0}, "dim"),
        (psd_matrices, {"family": "sparse"}, "family"),
        (noises, {"law": "cauchy"}, "law"),
        (noises, {"law": "uniform", "family": "dense"}, "family"),
        (noises, {"scale": -1}, "scale"),
        (holomorphic_problems, {"n_params": 0}, "n_params"),
        (holomorphic_problems, {"noise": cv.GaussianNoise(sd=[1])}, "strategy"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(strategy, arguments, word):
    with pytest.raises((TypeError, ValueError), match=word):
        strategy(**arguments)
