import numpy as np
import pytest

import ccsgd_verify as cv
from ccsgd_verify.baselines import reference
from ccsgd_verify.studies.expected_z import fit_expected_z


def exponential(theta, z):
    return np.exp(z @ theta)[:, None] * np.ones(len(theta))


def case(dim, rank):
    """θ, rows w, a correlated noise, and s² = θ'Ωθ."""
    rng = np.random.default_rng([dim, rank])
    root = rng.standard_normal((dim, rank)) / dim
    theta, noise = rng.uniform(-1, 1, dim), cv.GaussianNoise(cov=root @ root.T)
    return theta, rng.standard_normal((7, dim)), noise, theta @ noise.cov @ theta


@pytest.mark.parametrize(("dim", "rank"), [(1, 1), (3, 0), (3, 2), (4, 4), (6, 6)])
def test_taylor_truncates_the_exact_correction_of_an_exponential(dim, rank):
    theta, w, noise, s2 = case(dim, rank)
    for order, factor in {2: 1 - s2 / 2, 4: 1 - s2 / 2 + s2**2 / 8}.items():
        found = reference.taylor(w, noise, order)(exponential, theta)
        np.testing.assert_allclose(found, factor * exponential(theta, w), rtol=1e-5)


def test_taylor_along_given_draws_is_the_taylor_polynomial_at_iv():
    theta, w, noise, _ = case(3, 2)
    v = noise.conjugate(0, len(w))
    factor = 1 - (v @ theta) ** 2 / 2 + (v @ theta) ** 4 / 24
    found = reference.taylor(w, noise, 4, along=v)(exponential, theta)
    np.testing.assert_allclose(found, factor[:, None] * exponential(theta, w), rtol=1e-5)


def test_the_imaginary_shift_is_exact_on_cubics_and_not_on_quartics():
    theta, w, noise, s2 = case(4, 3)
    index, shift = w @ theta, reference.imaginary_shift(w, noise)
    cubic, quartic = (shift(lambda t, z, k=k: (z @ t) ** k * np.ones(4), theta)[:, 0] for k in (3, 4))
    np.testing.assert_allclose(cubic, index**3 - 3 * s2 * index)
    assert not np.allclose(quartic, index**4 - 6 * s2 * index**2 + 3 * s2**2)


def test_simex_extrapolates_a_parabola_in_the_added_variance():
    runs = reference.simex([[0.0]], added=[[1.0]])
    estimate = sum(weight * update(lambda theta, z: 5 + 3 * z**2 + z**4, [0]) for weight, update in runs)
    assert estimate.item() == pytest.approx(5 - 3 + 1)


def test_calibration_is_linear_on_normal_data_and_leaves_exact_columns_alone():
    rng = np.random.default_rng(0)
    sigma, omega = np.array([[1, 0.6], [0.6, 1]]), np.diag([0.5, 0, 0])
    z = np.column_stack([rng.multivariate_normal([0, 0], sigma, 50_000), np.ones(50_000)])
    w = z + cv.GaussianNoise(cov=omega).sample(rng, len(z))
    found = fit_expected_z(z, w, rng)(w[:100])
    expected = w[:100, :2] @ np.linalg.solve(sigma + omega[:2, :2], sigma)
    np.testing.assert_allclose(found[:, :2], expected, atol=0.05)  # 5 standard errors, at 4 sd from the centre
    np.testing.assert_array_equal(found[:, 1:], w[:100, 1:])


def test_calibration_bends_where_z_is_not_normal():
    rng = np.random.default_rng(0)
    z = rng.choice([-1.0, 1.0], (50_000, 1))
    w = z + rng.standard_normal(z.shape)
    assert np.std(fit_expected_z(z, w, rng)(w) - np.tanh(w)) < 0.03 < np.std(w / 2 - np.tanh(w)) / 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: reference.taylor([[0]], cv.GaussianNoise(sd=[1]), 3), "order must be 2 or 4"),
        (lambda: reference.taylor([[0]], cv.GaussianNoise(sd=[1]), 2, along=[1, 2]), "along must have the shape"),
        (lambda: reference.imaginary_shift([[0, 0]], cv.GaussianNoise(sd=[1])), "noise has dimension 1"),
        (lambda: reference.simex([[0], [1]], [0, 1]), "added must have the shape"),
        (lambda: reference.regression_calibration([[0], [1]], np.ravel), "expected_z returns must have the shape"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
