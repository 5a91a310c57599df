"""Verdicts on JAX models."""

import numpy as np
import pytest

import ccsgd_verify as cv

jax = pytest.importorskip("jax")
import jax.numpy as jnp  # noqa: E402


@pytest.fixture
def verify(regression):
    def run(activation, checks=None, reduce=lambda losses: losses):
        def loss(params, z, y):
            hidden = activation(z @ params["layers"][0] + jnp.abs(params["phases"]))
            return reduce((hidden @ params["layers"][1] + params["intercept"] - y) ** 2)

        rng = np.random.default_rng(0)
        layers = [rng.normal(0, 0.3, shape).astype(np.float32) for shape in ((3, 8), (8,))]
        params = {"layers": layers, "phases": jnp.ones(8), "intercept": 0.0, "count": 3}
        z, y, noise = regression
        return cv.verify(cv.Problem.from_jax(loss, params, z, y, noise=noise), checks=checks, effort="quick")

    return run


@pytest.mark.slow
def test_a_sine_network_passes_and_leaves_the_precision_as_it_was(verify):
    report = verify(jnp.sin)
    assert report.verdict == "pass", str(report)
    assert report.verdict_of("convergence") == "skipped"
    assert jnp.ones(1).dtype == jnp.float32


@pytest.mark.slow
def test_a_loss_may_average_over_its_batch(verify):
    assert verify(jnp.sin, "holomorphy", jnp.mean).verdict == "pass"


@pytest.mark.slow
def test_every_offending_operation_is_named_with_its_line(verify):
    def activation(h):
        h = jax.nn.relu(h)
        h = jnp.sin(h)
        h = jax.nn.gelu(h)
        return jnp.tanh(h)

    (result,) = verify(jax.jit(activation), "holomorphy").results
    assert result.verdict == "fail"
    assert [location.expression for location in result.locations] == ["jax.nn.relu(h)", "jax.nn.gelu(h)", "jnp.tanh(h)"]
    assert all(name in result.message for name in ("ReLU", "GELU", "tanh", "test_jax_problem.py"))


@pytest.mark.slow
def test_they_are_named_even_if_one_takes_no_complex_input(verify):
    def activation(h):
        h = jax.nn.gelu(h, approximate=False)
        h = 2.0 * jnp.sin(h)
        return jax.nn.standardize(h)

    (result,) = verify(activation, "contract").results
    assert result.verdict == "fail"
    expressions = [location.expression for location in result.locations]
    assert expressions == ["jax.nn.gelu(h, approximate=False)", "jax.nn.standardize(h)"]


@pytest.mark.slow
def test_a_convex_model_has_its_convergence_checked(regression):
    z, y, noise = regression
    problem = cv.Problem.from_jax(lambda theta, z, y: (z @ theta - y) ** 2, jnp.zeros(3), z, y, noise=noise)
    assert cv.verify(problem, checks="convergence", effort="quick").verdict == "pass"


@pytest.mark.parametrize("is_compiled_first", [False, True])
def test_a_loss_that_holds_a_numpy_array_works_before_and_after_it_is_verified(is_compiled_first):
    centre, batch = np.array([1.0, 2.0]), (jnp.ones(2), jnp.eye(2), jnp.zeros(2))

    def loss(slopes, z, y):
        return ((z - centre) @ slopes - y) ** 2

    compiled = jax.jit(loss)
    if is_compiled_first:
        compiled(*batch)
    model = cv.Problem.from_jax(loss, *batch, noise=cv.GaussianNoise(sd=[1, 1])).model
    assert model.batch_loss(np.ones(2), np.eye(2), np.zeros(2)) == 4
    for function in (loss, compiled):
        np.testing.assert_array_equal(function(*batch), np.float32([4, 4]), strict=True)
