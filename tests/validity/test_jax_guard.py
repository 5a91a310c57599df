"""What a jaxpr proves of a loss, and what ``corrected_loss`` then lets through."""

import numpy as np
import pytest

import ccsgd_verify as cv

jax = pytest.importorskip("jax")
import jax.numpy as jnp  # noqa: E402

from ccsgd_verify.jax import corrected_loss  # noqa: E402
from ccsgd_verify.validity.trace.jax import trace_loss  # noqa: E402

NOISE = cv.GaussianNoise(sd=[0.4, 0])  # the second column has no error
RNG = np.random.default_rng(0)
Z, Y, WEIGHTS = RNG.standard_normal((200, 2)), RNG.standard_normal(200), np.array([0.8, -0.5])
NEVER = 99


def squared_error(step):
    return lambda weights, z, y: (step(z) @ weights - y) ** 2


def trace(step):
    return trace_loss(squared_error(step), jnp.array(WEIGHTS), jnp.array(Z + 0j), Y, 1.0 * (NOISE.sd > 0))


def gradient(step, noise=NOISE, **options):
    corrected = corrected_loss(squared_error(step), noise=noise, **options)
    return jax.jit(jax.grad(corrected))(jnp.array(WEIGHTS), jax.random.key(0), Z, Y)


SOUND = {
    "linear": (lambda z: z, 0),
    "cube": (lambda z: z**3 + jnp.power(z, 2.0), 0),
    "relu of the exact column": (lambda z: jnp.stack([z[:, 0], jax.nn.relu(z[:, 1].real)], 1), 0),
    "set": (lambda z: z.at[:, 1].set(z[:, 0] ** 2), 0),
    "a choice by the exact column": (lambda z: jnp.where(z[:, 1:].real > 0, z, z * z), 0),
    "compiled": (jax.jit(jnp.sin), 1),
    "checkpointed": (jax.checkpoint(jnp.exp), 1),
    "solve": (lambda z: jnp.linalg.solve(jnp.array([[2.0, 1], [0, 1]]), z.T).T, 0),
    "scaled in place": (lambda z: z.at[:, 0].multiply(2), 0),
    "a loop": (lambda z: jax.lax.fori_loop(0, 2, lambda _, h: h * h, z), 0),
}


@pytest.mark.parametrize(("step", "order"), SOUND.values(), ids=SOUND)
def test_an_entire_loss_is_proved_with_its_order_and_runs(step, order):
    found = trace(step)
    assert (found.suspects, found.order) == ((), order)
    assert np.isfinite(gradient(step)).all()


@jax.custom_vjp
def scaled(weights, z):
    return z * weights


scaled.defvjp(lambda weights, z: (z * weights, z), lambda z, gradient: ((gradient * z.conj()).real.sum(0), gradient))

UNSOUND = {
    "abs": (jnp.abs, "abs"),
    "real": (jnp.real, "real"),
    "conjugate": (lambda z: z * z.conj(), "conj"),
    "relu": (jax.nn.relu, "ReLU has a kink"),
    "tanh": (jnp.tanh, "tanh"),
    "quotient": (lambda z: 1 / (NEVER + z), "divide"),
    "root": (lambda z: (NEVER + z) ** 0.5, "pow"),
    "the noisy column after a flip": (lambda z: jnp.abs(z[:, ::-1][:, 1:]) * jnp.ones(2), "abs"),
    "a branch that no row takes": (lambda z: jax.lax.cond(z[0, 1].real > NEVER, jnp.conj, jnp.sin, z) * z, "conj"),
    "applied to some entries": (lambda z: z.at[:, 0].apply(jnp.tanh), "scatter"),
    "inside a loop": (lambda z: jax.lax.scan(lambda h, _: (jnp.tanh(h), None), z, length=2)[0], "tanh"),
}


@pytest.mark.parametrize(("step", "name"), UNSOUND.values(), ids=UNSOUND)
def test_any_other_is_refused_under_jit_with_its_line(step, name):
    with pytest.raises(ValueError, match=f"(?i){name}.*test_jax_guard.py"):
        gradient(step)


def test_a_backward_pass_of_its_own_is_traced_too():
    corrected = corrected_loss(lambda weights, z, y: (scaled(weights, z).sum(1) - y) ** 2, noise=NOISE)
    with pytest.raises(ValueError, match="conj"):
        jax.grad(corrected)(jnp.array(WEIGHTS), jax.random.key(0), Z, Y)


def test_a_backward_pass_on_the_weights_gets_noisy_input_too():
    clipped = jax.custom_vjp(lambda weights: weights)
    clipped.defvjp(lambda weights: (weights, None), lambda _, gradient: (jnp.clip(gradient, -1, 1),))
    corrected = corrected_loss(lambda weights, z, y: (z @ clipped(weights) - y) ** 2, noise=NOISE)
    with pytest.raises(ValueError, match="kink"):
        jax.grad(corrected)(jnp.array(WEIGHTS), jax.random.key(0), Z, Y)


STEEP = {
    "a kernel": (lambda z: jnp.exp(-z * z), 2, NOISE.scaled(2)),
    "nested sines": (lambda z: jax.lax.fori_loop(0, 2, lambda _, h: jnp.sin(h), z), np.inf, NOISE.scaled(5)),
    "exp under Laplace noise": (jnp.exp, 1, cv.LaplaceNoise(scale=[1, 0])),
    "a sine under bounded noise": (jnp.sin, 1, cv.UniformNoise(half_width=[3, 0])),
}


@pytest.mark.parametrize(("step", "order", "noise"), STEEP.values(), ids=STEEP)
def test_an_entire_loss_without_a_mean_is_refused_under_jit_as_on_plain_arrays(step, order, noise):
    found = trace(step)
    assert (found.suspects, found.order) == ((), order)
    with pytest.raises(ValueError, match="no mean"):
        corrected_loss(squared_error(step), noise=noise)(jnp.array(WEIGHTS), jax.random.key(0), Z, Y)
    with pytest.raises(ValueError, match=r"to have a mean.*check_bias=False"):
        gradient(step, noise)


def test_a_loss_that_was_verified_runs_without_the_check():
    assert np.isfinite(gradient(jnp.tanh, NOISE.scaled(0.1), check_bias=False)).all()


@pytest.mark.parametrize(
    ("step", "scale", "refusal"),
    [(jnp.tanh, 0.1, None), (jnp.tanh, 3, "matters"), (lambda z: jnp.exp(-z * z), 2, "no mean")],
)
def test_on_plain_arrays_the_bias_is_measured(step, scale, refusal):
    corrected = corrected_loss(squared_error(step), noise=NOISE.scaled(scale))
    if refusal is None:
        assert np.isfinite(corrected(jnp.array(WEIGHTS), jax.random.key(0), Z, Y))
    else:
        with pytest.raises(ValueError, match=refusal):
            corrected(jnp.array(WEIGHTS), jax.random.key(0), Z, Y)


def test_verify_judges_the_code_as_it_is_today():
    steps = [jnp.sin]
    problem = cv.Problem.from_jax(squared_error(lambda z: steps[-1](z)), WEIGHTS, Z, Y, noise=NOISE)
    assert cv.verify(problem, checks="holomorphy", effort="quick").results[0].proved
    steps.append(lambda z: z * z.conj())
    assert cv.verify(problem, checks="holomorphy", effort="quick").verdict == "fail"


@pytest.mark.parametrize(("sd", "verdict"), [(0.1, "pass"), (2.0, "fail")])
def test_a_network_gets_one_verdict_as_a_score_and_as_a_loss(sd, verdict):
    def loss(weights, z, y):
        return (jnp.sin(weights[1] * jnp.sin(weights[0] * z[:, 0])) - y) ** 2 / 2

    def score(theta, z, y):
        inner = np.sin(theta[0] * z)
        slope = (np.sin(theta[1] * inner) - y[:, None]) * np.cos(theta[1] * inner)
        return slope * np.hstack([theta[1] * z * np.cos(theta[0] * z), inner])

    z, start, noise = Z[:, :1], np.array([1.1, 0.9]), cv.GaussianNoise(sd=[sd])
    y = np.sin(np.sin(z[:, 0])) + 0.1 * Y
    as_score = cv.Problem.from_data(score, z, y, n_params=2, theta0=start, noise=noise)
    for problem in (as_score, cv.Problem.from_jax(loss, start, z, y, noise=noise)):
        assert cv.verify(problem, checks=["growth", "identity"], effort="quick").verdict == verdict
