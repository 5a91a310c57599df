import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, find, given, settings
from hypothesis import strategies as st

import ccsgd_verify as cv
from ccsgd_verify.method.noise.psd import FAMILIES
from ccsgd_verify.solving.derivatives import jacobian
from ccsgd_verify.strategies import holomorphic_problems, noises, psd_matrices
from ccsgd_verify.subjects.builtin.index_models import KINDS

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


@pytest.mark.parametrize("kind", KINDS)
@settings(SEEDED, max_examples=8)
@given(data=st.data())
def test_a_problems_score_is_the_gradient_of_its_loss_and_has_its_root_at_the_optimum(kind, data):
    problem = data.draw(holomorphic_problems(kind=kind))
    assert problem.n_params != problem.dim == problem.noise.dim
    z, y = problem.draw(np.random.default_rng(0), 20_000)
    rows = (z,) if y is None else (z, y)

    def z_scores(theta):
        values = problem.score(theta, *rows)
        return np.abs(values.mean(axis=0)) / values.std(axis=0) * len(z) ** 0.5

    assert z_scores(problem.optimum).max() < 5.5 < z_scores(problem.optimum + 0.3).max()
    theta = problem.optimum / 2
    gradient = jacobian(lambda at: problem.loss(at, *rows), theta, 1e-5, central=True)
    np.testing.assert_allclose(problem.score(theta, *rows), gradient, atol=1e-6)


@pytest.mark.slow
@settings(SEEDED, max_examples=10)
@given(holomorphic_problems())
def test_a_drawn_problem_meets_the_identity(problem):
    report = cv.verify(problem, checks=["contract", "identity"], effort="quick", alpha=1e-4)
    assert report.verdict == "pass", str(report)


@pytest.mark.parametrize(
    "wanted",
    [
        lambda problem: problem.dim > 40,
        lambda problem: problem.dim == 1 and problem.n_params == 5,
        lambda problem: problem.noise.cov.max() == pytest.approx(4 / 3),
        lambda problem: isinstance(problem.noise, cv.TwoPointNoise) and problem.name == "phase",
    ],
    ids=["wide", "more parameters than columns", "reliability 0.5", "a bounded law and no response"],
)
def test_the_problems_reach(wanted):
    assert wanted(find(holomorphic_problems(), wanted, settings=settings(SEARCH, phases=[Phase.generate])))


@settings(SEEDED, max_examples=10)
@given(holomorphic_problems(1, n_params=8), holomorphic_problems(n_params=8, kind="wave"))
def test_many_parameters_get_a_kind_or_a_dimension_that_can_hold_them(narrow, with_response):
    assert narrow.n_params == with_response.n_params == 8
    assert narrow.name in ("moments", "phase")
    assert with_response.dim >= 7


def test_a_problem_shrinks_and_prints_what_was_drawn():
    def grows_exponentially(problem):
        far = (np.full((1, 2), 400.0), *[np.zeros(1)] * KINDS[problem.name].has_response)
        return np.abs(problem.score(problem.optimum, *far)).max() > 1e20

    problem = find(holomorphic_problems(2, noise=noises(2)), grows_exponentially, settings=SEARCH)
    z = np.array([[0.7, -0.2]])
    assert repr(problem) == (
        "<Problem regression on x = (z0), r = [0.25], θ* = [1.0], "
        "GaussianNoise with cov [[0.0625, 0.0], [0.0, 0.0625]]>"
    )
    assert problem.score(np.ones(1), z, np.zeros(1)) == pytest.approx((0.7 * np.exp(0.25 * 0.7 / 2)) ** 2)


@pytest.mark.parametrize(
    ("strategy", "arguments", "word"),
    [
        (psd_matrices, {"dim": 0}, "dim"),
        (psd_matrices, {"family": "sparse"}, "family"),
        (noises, {"law": "cauchy"}, "law"),
        (noises, {"law": "uniform", "family": "dense"}, "family"),
        (noises, {"scale": -1}, "scale"),
        (holomorphic_problems, {"n_params": 0}, "n_params"),
        (holomorphic_problems, {"kind": "probit"}, "kind"),
        (holomorphic_problems, {"dim": 2, "n_params": 4, "kind": "poisson"}, "at most dim"),
        (holomorphic_problems, {"noise": cv.GaussianNoise(sd=[1])}, "strategy"),
    ],
)
def test_a_wrong_argument_is_refused_at_once(strategy, arguments, word):
    with pytest.raises((TypeError, ValueError), match=word):
        strategy(**arguments)
