"""``corrected_loss`` for JAX is the corrected score, under any transformation."""

import numpy as np
import pytest
from scipy.stats import ks_2samp

import ccsgd_verify as cv

jax = pytest.importorskip("jax")
import jax.numpy as jnp  # noqa: E402

from ccsgd_verify.jax import clean_loss, corrected_loss  # noqa: E402

NEVER = 1e-9  # the level of the tests of a law
KEY = jax.random.key(0)


def poisson_loss(theta, z, y):
    return jnp.exp(z @ theta) - y * (z @ theta)


def draws_of(noise, key, rows, m=1):
    """V (m, rows, 2), read off as the gradient of a loss whose real part is Σ θ V for one draw at a time."""
    seen = []

    def loss(theta, z):
        jax.debug.callback(lambda z: seen.append(np.imag(z)), z)
        return z[:, 0]

    corrected_loss(loss, noise=noise, m=m)(None, key, np.zeros((rows, 2)))
    jax.effects_barrier()
    return np.array(seen)


def test_the_gradient_is_the_corrected_score_on_the_same_draws(noise, monkeypatch):
    rng, theta = np.random.default_rng(1), np.array([0.4, -0.3])
    w, y = rng.standard_normal((50, 2)), rng.poisson(2, 50)
    is_proved = isinstance(noise, cv.GaussianNoise)  # any other bears exponential growth only up to some slope
    gradient = jax.jit(jax.grad(corrected_loss(poisson_loss, noise=noise, m=3, check_bias=is_proved)))(theta, KEY, w, y)

    v = draws_of(noise, KEY, 50, m=3).swapaxes(0, 1)
    monkeypatch.setattr(type(noise), "draw_v", lambda *_: v)
    expected = cv.corrected_score(
        lambda *a: cv.scores.poisson(*a), theta, w, y, noise=noise, m=3, check_bias=False, rng=0
    )
    assert gradient.dtype == jnp.float32
    np.testing.assert_allclose(gradient, expected.mean(axis=0), rtol=1e-4, atol=1e-5)


def test_v_has_the_conjugate_law(noise):
    drawn, reference = draws_of(noise, KEY, 40_000)[0] @ [1, 1], noise.conjugate(0, 40_000) @ [1, 1]
    assert ks_2samp(drawn, reference).pvalue > NEVER
    assert ks_2samp(drawn, 2**-0.5 * reference).pvalue < NEVER


def test_under_scan_sgd_reaches_the_true_slope_and_uncorrected_sgd_does_not():
    rng = np.random.default_rng(2)
    z = rng.standard_normal((2000, 50, 1))
    batches = jax.random.split(KEY, 2000), z + 0.7 * rng.standard_normal(z.shape), 2 * z[..., 0], jnp.arange(2000)

    def slope(sd):
        gradient = jax.grad(corrected_loss(lambda p, z, y: (z @ p["b"] - y) ** 2 / 2, noise=cv.GaussianNoise(sd=[sd])))

        def step(params, batch):
            return {"b": params["b"] - gradient(params, *batch[:3])["b"] / (batch[3] + 2)}, None

        return jax.lax.scan(step, {"b": jnp.zeros(1)}, batches)[0]["b"][0]

    assert slope(0.7) == pytest.approx(2, abs=0.06)  # 6 standard errors
    assert slope(0) == pytest.approx(2 / 1.49, abs=0.06)


def test_a_convolution_takes_complex_input():
    def loss(kernel, z, y):
        return (jax.lax.conv(z, kernel, (1,), "VALID").sum(axis=(1, 2)) - y) ** 2

    w, y, kernel = jnp.ones((20_000, 1, 4)), jnp.zeros(20_000), jnp.ones((1, 1, 2))
    value = corrected_loss(loss, noise=cv.GaussianNoise(sd=np.ones(4)))(kernel, KEY, w, y)
    assert value == pytest.approx(6**2 - (1 + 4 + 4 + 1), abs=0.6)  # 6 standard errors


@pytest.mark.parametrize(("shift", "sign"), [(-1, 1), (1, -1)])
def test_a_floor_reflects_the_batchs_loss_and_its_gradient(shift, sign):
    def with_gradient(floor):
        corrected = corrected_loss(poisson_loss, noise=cv.GaussianNoise(sd=[0.5, 0.5]), floor=floor)
        return jax.jit(jax.value_and_grad(corrected))(jnp.array([0.4, -0.3]), KEY, jnp.eye(2), jnp.ones(2))

    plain, gradient = with_gradient(None)
    value, reflected = with_gradient(float(plain) + shift)
    assert float(value) == pytest.approx(float(plain) + shift + 1, abs=1e-5)
    np.testing.assert_allclose(reflected, sign * gradient, rtol=1e-5)


def squared_error(slopes, z, y):
    return (z @ slopes - y) ** 2


@pytest.mark.parametrize("law", [lambda sd: cv.GaussianNoise(sd=sd), lambda sd: cv.TwoPointNoise(size=sd)])
def test_traced_error_bars_give_the_loss_of_a_noise_that_has_them(law):
    w, y, sd = jax.random.normal(KEY, (6, 2)), jnp.ones(6), np.outer(np.arange(1, 7), [0.1, 0])
    expected = corrected_loss(squared_error, noise=law(sd[2:]))(jnp.ones(2), KEY, w[2:], y[2:])
    for noise in (law([3, 0]), law(sd)):
        corrected = corrected_loss(squared_error, noise=noise)
        for function in (corrected, jax.jit(corrected)):
            assert function(jnp.ones(2), KEY, w[2:], y[2:], sd=sd[2:]) == pytest.approx(float(expected), rel=1e-5)


def test_error_bars_that_cannot_be_right_are_refused_or_if_traced_give_nan():
    corrected = corrected_loss(squared_error, noise=cv.GaussianNoise(sd=[1, 0]))
    batch = jnp.ones(2), KEY, jnp.ones((2, 2)), jnp.ones(2)
    for sd in (jnp.ones((2, 2)), jnp.array([[-1.0, 0]])):
        with pytest.raises(ValueError, match="sd must be 0"):
            corrected(*batch, sd=sd)
        assert jnp.isnan(jax.jit(corrected)(*batch, sd=sd))
    for sd in (jnp.ones((3, 2)), jnp.array([1.0, 0])):  # the second could be by row or by column
        with pytest.raises(ValueError, match="broadcast"):
            corrected(*batch, sd=sd)


def test_a_pole_is_judged_at_the_batchs_own_error_bars():
    corrected = corrected_loss(lambda p, z, y: squared_error(p, jnp.tanh(z), y), noise=cv.GaussianNoise(sd=[0.01]))
    batch = jnp.ones(1), KEY, jax.random.normal(KEY, (32, 1)), jnp.ones(32)
    with pytest.raises(ValueError, match="tanh"):
        corrected(*batch, sd=2.0)


@pytest.mark.parametrize("reduce", [jnp.asarray, jnp.mean])
def test_a_loss_that_pairs_every_row_with_every_other_is_refused_but_not_a_layer_as_wide_as_the_batch(reduce):
    def loss(weights, z, y):
        return reduce(((z @ weights).sum(axis=1) - y) ** 2)

    corrected = jax.jit(corrected_loss(loss, noise=cv.GaussianNoise(sd=[1, 1])))
    assert jnp.isfinite(corrected(jnp.ones((2, 3)), KEY, jnp.ones((3, 2)), jnp.ones(3)))
    with pytest.raises(ValueError, match=r"shape \(n, n\)"):
        corrected(jnp.ones((2, 3)), KEY, jnp.ones((3, 2)), jnp.ones((3, 1)))


@pytest.mark.parametrize("reduce", [jnp.asarray, jnp.mean])
def test_the_clean_loss_and_its_standard_error_have_their_closed_forms(reduce):
    """With a residual of variance 1, and errors of variance 1, a row's loss is 2χ² less the mean of m others."""
    n, m = 40_000, 2
    z, u, residual = jax.random.normal(jax.random.key(1), (3, n))
    estimator = clean_loss(lambda *arguments: reduce(squared_error(*arguments)), noise=cv.GaussianNoise(sd=[1]), m=m)
    batch = jnp.ones(1), KEY, (z + u)[:, None], z + residual
    estimate, se = estimator(*batch), ((8 + 2 / m) / n) ** 0.5
    assert estimate.mean == pytest.approx(1, abs=6 * se)  # the loss on the noisy rows is twice that
    assert estimate.se == pytest.approx(se, rel=0.05)
    with pytest.raises(TypeError, match="outside jit"):
        jax.jit(estimator)(*batch)
