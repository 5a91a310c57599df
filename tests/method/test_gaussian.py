import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ccsgd_verify as cv
from ccsgd_verify.method.noise.psd import FAMILIES


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 2**32), st.integers(1, 12), st.sampled_from(FAMILIES), st.sampled_from([0, 3, 12]))
def test_any_psd_matrix_is_reproduced_in_any_units(seed, dim, family, decades):
    units = 10.0 ** np.random.default_rng(seed).uniform(-decades, decades, dim)
    unitless = cv.random_psd(seed, dim, family=family)
    noise = cv.GaussianNoise(cov=unitless * np.outer(units, units))
    np.testing.assert_allclose(noise.cov / np.outer(units, units), unitless, rtol=0, atol=1e-13)
    assert noise.rank == np.linalg.matrix_rank(unitless, tol=1e-13)


def test_the_weakest_direction_at_condition_1e12_keeps_its_variance():
    cov = cv.random_psd(0, 6, family="ill_conditioned")
    values, vectors = np.linalg.eigh(cov)
    assert values[-1] / values[0] == pytest.approx(1e12, rel=0.01)
    assert np.sum((vectors[:, 0] @ cv.GaussianNoise(cov=cov).factor) ** 2) / 1e-12 == pytest.approx(1, rel=0.01)


def test_draws_have_the_covariance(has_cov):
    cov = np.array([[1, 0.6, 0], [0.6, 0.5, 0], [0, 0, 0]])
    noise = cv.GaussianNoise(cov=cov)
    for draws in (noise.sample(0, 100_000), noise.conjugate(0, 100_000)):
        assert has_cov(draws, 0, cov)
        assert not has_cov(draws, 0, 0.9 * cov)
        assert not draws[:, 2].any()


def test_singular_noise_stays_in_its_range():
    draws = cv.GaussianNoise(cov=np.outer([1, 2, 3], [1, 2, 3])).conjugate(0, 100)
    assert np.abs(draws @ [1, 1, -1]).max() < 1e-13


@pytest.mark.parametrize("given_as", [{"cov": np.zeros((2, 2))}, {"sd": [0, 0]}])
def test_zero_noise_is_exactly_zero(given_as):
    noise = cv.GaussianNoise(**given_as)
    assert noise.rank == 0
    np.testing.assert_array_equal(noise.sample(0, 3), np.zeros((3, 2)), strict=True)


def test_a_singular_matrix_may_be_rounded_to_single_precision():
    cov = cv.random_psd(0, 8, rank=2, family="low_rank")
    np.testing.assert_allclose(cv.GaussianNoise(cov=cov.astype("f4")).cov, cov, atol=1e-6)


def test_each_row_may_have_its_own_matrix():
    covs = np.array([cv.random_psd(rank, 3, rank) for rank in range(4)])
    np.testing.assert_allclose(cv.GaussianNoise(cov=covs).cov, covs, atol=1e-14)


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
@pytest.mark.parametrize(
    ("cov", "complaint"),
    [
        ([[1, 0.5], [0.4, 1]], "symmetric"),
        ([[1, 1.001], [1.001, 1]], "semidefinite.*-0.001"),
        ([[1e12, 1.001], [1.001, 1e-12]], "semidefinite.*-0.001"),
        ([[1, 0], [0, -1e-9]], "semidefinite"),
        ([[1, 1e-6], [1e-6, 0]], "semidefinite"),
        ([[1, np.nan], [np.nan, 1]], "finite"),
        ([[np.inf]], "finite"),
        ([[1j]], "real"),
        ([1, 2], "square.*sd="),
        (np.ones((2, 3)), "square"),
        (np.ones((0, 0)), "square"),
    ],
)
def test_a_bad_matrix_is_refused_at_any_scale(cov, complaint, scale):
    with pytest.raises(ValueError, match=f"cov must.*{complaint}"):
        cv.GaussianNoise(cov=scale * np.array(cov))


@pytest.mark.parametrize("given_as", [{}, {"cov": [[1]], "sd": [1]}])
def test_exactly_one_of_cov_and_sd_is_needed(given_as):
    with pytest.raises(TypeError, match="exactly one"):
        cv.GaussianNoise(**given_as)


def significant(cov, digits):
    return np.vectorize(lambda value: float(f"{value:.{digits}g}"))(cov)


@pytest.mark.parametrize("printed", [np.round, significant])
@pytest.mark.parametrize("digits", [4, 6, 8])
@pytest.mark.parametrize("dim", [2, 3, 10])
def test_a_singular_matrix_may_be_printed_to_some_digits(printed, digits, dim):
    loadings = np.random.default_rng(0).uniform(0.3, 2, (30, dim, dim // 2))
    covs = printed(loadings @ loadings.mT, digits)
    assert np.linalg.eigvalsh(covs).min() < -1e-10
    for cov in [*covs, covs]:
        np.testing.assert_allclose(cv.GaussianNoise(cov=cov).cov, cov, atol=100 * 10.0**-digits)


@pytest.mark.parametrize(
    "cov",
    [
        [[0.12345678, 0.12345698], [0.12345698, 0.12345678]],  # twenty units in the last place
        [[1, 0.9, 0.9], [0.9, 1, 0.6], [0.9, 0.6, 1]],
        [[0.987, 0.036], [0.036, 0.001]],  # the digits explain it, but not what was meant
        [[0.987, 0.003], [0.003, 0]],
    ],
)
def test_what_the_digits_cannot_settle_is_refused_with_a_repair_that_works(cov):
    with pytest.raises(ValueError, match="clipping the eigenvalues") as refusal:
        cv.GaussianNoise(cov=cov)
    names = {"np": np, "cov": cov}
    exec(str(refusal.value).split(": ")[1].rstrip("."), names)
    np.testing.assert_allclose(cv.GaussianNoise(cov=names["cov"]).cov, cov, atol=0.01)


@pytest.mark.parametrize("bad", [[[1, 2], [2, 1]], [[1, 0], [0, -1]], [[1, 0], [1, 1]], [[1, 1], [1, 0]]])
def test_the_row_of_a_bad_matrix_is_named(bad):
    with pytest.raises(ValueError, match="for row 2 of the data"):
        cv.GaussianNoise(cov=[np.eye(2), np.eye(2), bad, np.eye(2)])
