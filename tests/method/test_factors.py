"""Independent errors are held without a matrix, and must behave as that matrix does."""

import tracemalloc

import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.method.noise.base import noise_for
from ccsgd_verify.method.noise.factors import RANK_WORTH_A_PRODUCT

ROWS = 7


@pytest.mark.parametrize("dim", [3, 2 * RANK_WORTH_A_PRODUCT])
@pytest.mark.parametrize("rows", [(), (ROWS,)], ids=["shared", "per row"])
@pytest.mark.parametrize("layout", ["all noisy", "one error-free", "named in reverse"])
def test_independent_errors_act_as_their_matrix(dim, rows, layout):
    rng = np.random.default_rng(0)
    sd, noisy = rng.uniform(0.5, 2, (*rows, dim)), list(range(dim))
    if layout != "all noisy":
        sd[..., noisy.pop(1)] = 0
    if layout == "named in reverse":
        noisy.reverse()
    given = {column: sd[..., column] for column in noisy} if layout == "named in reverse" else sd
    noise = noise_for(cv.TwoPointNoise(size=given), dim, rows=ROWS)
    matrix = sd[..., None] * np.eye(dim)[:, noisy]

    units, directions = rng.standard_normal((ROWS, 2, len(noisy))), rng.standard_normal((2, dim))
    for held in (noise, noise.with_factor(matrix), noise.scaled(0.5).scaled(2)):
        np.testing.assert_array_equal(held.factor, matrix)
        np.testing.assert_array_equal([held.sd, held.bounds], [sd, sd])
        np.testing.assert_array_equal(held.mix(units), units @ matrix.mT)
        np.testing.assert_array_equal(held.mix(1j * units[:, 0]), 1j * (units @ matrix.mT)[:, 0])
        np.testing.assert_array_equal(held.loadings(directions), directions @ matrix)
        np.testing.assert_array_equal(held.loadings(directions[0]), directions[0] @ matrix)
        np.testing.assert_array_equal(held.rows(slice(2)).factor, matrix[:2] if held.per_row else matrix)


@pytest.mark.parametrize("variances", [[4, 1, 9], [4, 0, 9], [0, 0, 0], [[4, 1, 9], [1, 1, 4]]])
def test_a_diagonal_covariance_is_recognised(variances):
    noise = cv.GaussianNoise(cov=np.array(variances)[..., None] * np.eye(3))
    assert noise.diagonal is not None
    np.testing.assert_array_equal(noise.sd, np.sqrt(variances))


@pytest.mark.parametrize(
    "matrix",
    [[[1, 0], [1e-9, 1]], [[1], [1]], [[1, 1], [0, 0]], [[1, 0], [1, 0]], [[[1], [0]], [[0], [1]]]],
    ids=["correlated", "a shared source", "two sources", "an idle source", "a source that moves"],
)
def test_any_other_factor_stays_a_matrix(matrix):
    noise = cv.GaussianNoise(sd=[1, 1]).with_factor(np.array(matrix, float))
    assert noise.diagonal is None
    np.testing.assert_array_equal(noise.factor, matrix)
    np.testing.assert_allclose(noise.sd**2, np.diagonal(noise.cov, axis1=-2, axis2=-1))


@pytest.mark.parametrize("draws", [(), (1,), (4,), (2, 4)])
def test_each_row_is_mixed_by_its_own_matrix(draws):
    rng = np.random.default_rng(0)
    matrices, units = rng.standard_normal((ROWS, 3, 2)), rng.standard_normal((ROWS, *draws, 2))
    expected = [row @ matrix.T for row, matrix in zip(units, matrices, strict=True)]
    np.testing.assert_allclose(cv.GaussianNoise(sd=[1]).with_factor(matrices).mix(units), expected, atol=1e-14)


@pytest.mark.parametrize("law", [lambda sd: cv.GaussianNoise(sd=sd), lambda sd: cv.UniformNoise(half_width=sd)])
def test_sizes_for_each_row_take_no_more_memory_than_the_data(law):
    w = np.random.default_rng(0).standard_normal((1000, 200))
    theta = np.zeros(200)
    tracemalloc.start()
    options = {"noise": law(np.full(w.shape, 0.1)), "rng": 0}
    cv.corrected_score(lambda theta, z: theta - z, theta, w, **options)
    cv.ccsgd(lambda theta, z: theta - z, theta, w, step_size=0.1, batch_size=100, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * w.nbytes  # a matrix for each row would take 200 times
