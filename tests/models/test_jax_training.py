"""Audits of JAX loops, whose steps are compiled."""

import numpy as np
import pytest

import ccsgd_verify as cv

jax = pytest.importorskip("jax")
import jax.numpy as jnp  # noqa: E402

pytestmark = pytest.mark.slow
SD = np.array([0.3, 0.2, 0.0], np.float32)
START = {"slopes": np.zeros(3, np.float32), "intercept": np.zeros((), np.float32)}


def squared_error(params, z, y):
    return (z @ params["slopes"] + params["intercept"] - y) ** 2


def loop(draw=jax.random.normal, finish=jnp.real, splits=True, by_row=False, grad=jax.grad, dtype=np.float32):
    def train(loss, w, y, seed):
        w, y, sd = jnp.asarray(w / w.std(axis=0)), jnp.asarray(y), SD / w.std(axis=0)
        rows_key, noise_key = jax.random.split(jax.random.key(seed))

        def step(params, inputs):
            rows, key = inputs
            q = w[rows] + 1j * sd * draw(key if splits else noise_key, (len(rows), 3))
            losses = jax.vmap(loss, (None, 0, 0)) if by_row else loss
            gradient = grad(lambda params: finish(losses(params, q, y[rows])).mean())(params)
            return jax.tree.map(lambda p, g: p - 0.05 * g.conj(), params, gradient), loss(params, w, y).mean()

        inputs = jax.random.choice(rows_key, len(w), (100, 400)), jax.random.split(noise_key, 100)
        return jax.lax.scan(step, jax.tree.map(lambda p: p.astype(dtype), START), inputs)[0]

    return train


@pytest.fixture
def audit(regression):
    z, y, noise = regression
    problem = cv.Problem.from_jax(squared_error, START, z, y, noise=noise)
    return lambda train, checks=None: cv.verify(cv.Training(train, problem), checks=checks, effort="quick")


@pytest.mark.parametrize(("train", "checks"), [(loop(by_row=True), None), (loop(grad=jax.jacfwd), "sampler")])
def test_a_sound_loop_passes(audit, train, checks):
    report = audit(train, checks)
    assert report.verdict == "pass", str(report)


@pytest.mark.parametrize(
    ("train", "check", "words"),
    [
        (loop(draw=lambda key, shape: jax.random.normal(key, shape, jnp.complex64)), "sampler", "of its due variance"),
        (loop(splits=False), "sampler", "V is reused"),
        (lambda loss, w, y, seed: loop()(loss, w, y[:, None], seed), "wiring", "every pair of rows"),
        (loop(finish=jnp.abs), "wiring", "abs"),
        (loop(dtype=np.complex64), "wiring", "complex parameters"),
    ],
)
def test_a_mistake_is_named(audit, train, check, words):
    (result,) = (result for result in audit(train, check).results if result.check == check)
    assert result.verdict == "fail", result.message
    assert words in result.message
