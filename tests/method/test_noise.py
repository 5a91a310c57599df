import numpy as np
import pandas as pd
import pytest

import ccsgd_verify as cv
from ccsgd_verify.method.noise.base import noise_for

LAWS = {
    "gaussian": lambda size: cv.GaussianNoise(sd=size),
    "uniform": lambda size: cv.UniformNoise(half_width=size),
    "two_point": lambda size: cv.TwoPointNoise(size=size),
    "laplace": lambda size: cv.LaplaceNoise(scale=size).scaled(0.5),
}


def powers(q):
    return np.hstack([q**2, q**4, np.cos(q / 2)]).real


@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
def test_the_conjugate_undoes_the_error(law, has_mean):
    noise, z = law([0.8]), np.array([0.5])
    u, v = noise.sample(0, 200_000), noise.conjugate(0, 200_000)
    assert has_mean(powers(z + u + 1j * v), powers(z))
    assert not has_mean(powers(z + u + 0.9j * v), powers(z))


def test_a_gaussian_conjugate_does_not_undo_another_law_of_the_same_variance(has_mean):
    q = cv.TwoPointNoise(size=[1]).sample(0, 400_000) + 1j * cv.GaussianNoise(sd=[1]).conjugate(0, 400_000)
    assert has_mean((q**2).real, 0)
    assert not has_mean((q**4).real, 0)


def test_errors_have_the_stated_range():
    assert 1.99 < np.abs(cv.UniformNoise(half_width=[2]).sample(0, 10_000)).max() <= 2
    assert set(cv.TwoPointNoise(size=[2]).sample(0, 100).flat) == {-2, 2}


@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
def test_each_row_gets_its_own_size_and_exact_zeros(law):
    sizes = np.array([[1.0, 0, 0], [0, 2, 0], [3, 4, 0]])
    np.testing.assert_allclose(law(sizes).conjugate(0, 3), sizes * law([1, 1, 0]).conjugate(0, 3), rtol=1e-14)
    with pytest.raises(ValueError, match="n must be 3"):
        law(sizes).sample(0, 4)


def test_scaling_leaves_the_original_alone():
    noise = cv.UniformNoise(half_width=[3])
    assert (noise.scaled(2).cov.item(), noise.cov.item()) == pytest.approx((12, 3))


def test_names_place_the_noise():
    placed = noise_for(cv.GaussianNoise(sd={"c": 2, "a": 1}), 3, ["a", "b", "c"])
    np.testing.assert_array_equal(placed.cov, np.diag([1, 0, 4]))
    table = pd.DataFrame([[4, 1], [1, 1]], index=["c", "a"], columns=["c", "a"])
    placed = noise_for(cv.GaussianNoise(cov=table), 3, ["a", "b", "c"])
    np.testing.assert_allclose(placed.cov, [[1, 0, 1], [0, 0, 0], [1, 0, 4]], atol=1e-14)


def test_a_named_column_may_differ_by_row():
    placed = noise_for(cv.GaussianNoise(sd={"b": [1, 2], "a": 3}), 2, ["a", "b"], rows=2)
    np.testing.assert_array_equal(placed.cov, [np.diag([9, 1]), np.diag([9, 4])])


@pytest.mark.parametrize(
    ("noise", "complaint"),
    [
        (np.eye(2), "must be a noise law"),
        (cv.GaussianNoise(sd=[1]), "dimension 1 but the data have 2"),
        (cv.GaussianNoise(sd={"x": 1}), "names 'x'"),
        (cv.GaussianNoise(sd=np.ones((3, 2))), "3 rows, but the data have 4"),
    ],
)
def test_noise_that_does_not_fit_the_data_is_refused(noise, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        noise_for(noise, 2, ["a", "b"], rows=4)


@pytest.mark.parametrize("law", LAWS.values(), ids=LAWS)
@pytest.mark.parametrize(
    "size", [[-1], [np.nan], [], np.ones((2, 2, 2)), {}, {"a": [1, 2], "b": [1, 2, 3]}, "wide", np.ones(2001)]
)
def test_bad_sizes_are_named(law, size):
    with pytest.raises(ValueError, match=r"(sd|half_width|size|scale) must"):
        law(size)


def test_repr_tells_the_spread():
    assert repr(cv.GaussianNoise(cov=[[4, 2], [2, 1]])) == "GaussianNoise with sd (2, 1), correlated, rank 1"
