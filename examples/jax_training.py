"""Train a JAX network on noisy inputs with CCSGD, and audit the model and the loop.

python examples/jax_training.py              # errors on held-out rows, with and without the correction
ccsgd-verify run examples/jax_training.py    # the audit
"""

import jax
import jax.numpy as jnp
from marriage_survey import NOISE, NOISE_SD, compare, y, z

import ccsgd_verify as cv
from ccsgd_verify.jax import clean_loss, corrected_loss

EPOCHS, BATCH, HELD_OUT, STEP, MOMENTUM = 8, 100, 500, 0.003, 0.9
MEAN, SD = z.mean().to_numpy(), z.std().to_numpy()


def predict(params, z):
    hidden = jnp.sin(((z - MEAN) / SD @ params["hidden"] + params["phases"]) / 2)
    return hidden @ params["output"] + params["intercept"]


def loss(params, z, y):
    return (predict(params, z) - y) ** 2


hidden_key, output_key = jax.random.split(jax.random.key(0))
start = {
    "hidden": 0.3 * jax.random.normal(hidden_key, (3, 32)),
    "phases": jnp.zeros(32),
    "output": 0.1 * jax.random.normal(output_key, (32,)),
    "intercept": jnp.zeros(()),
}


def train(loss, w, y, seed, noise_sd=NOISE_SD):
    noise = cv.GaussianNoise(sd=noise_sd)
    gradient, estimator = jax.grad(corrected_loss(loss, noise=noise, floor=0.0)), clean_loss(loss, noise=noise)
    w, y = jnp.asarray(w), jnp.asarray(y)

    def step(state, inputs):
        (params, velocity), (key, rows, step_size) = state, inputs
        velocity = jax.tree.map(lambda v, g: MOMENTUM * v + g, velocity, gradient(params, key, w[rows], y[rows]))
        return (jax.tree.map(lambda p, v: p - step_size * v, params, velocity), velocity), None

    state, checkpoints = (start, jax.tree.map(jnp.zeros_like, start)), []
    for epoch, key in enumerate(jax.random.split(jax.random.key(seed), EPOCHS)):
        shuffle_key, noise_key, held_out_key = jax.random.split(key, 3)
        batches = jax.random.permutation(shuffle_key, jnp.arange(HELD_OUT, len(w))).reshape(-1, BATCH)
        step_sizes = STEP * (1 - jnp.linspace(epoch, epoch + 1, len(batches)) / EPOCHS)
        state, _ = jax.lax.scan(step, state, (jax.random.split(noise_key, len(batches)), batches, step_sizes))
        checkpoints.append((estimator(state[0], held_out_key, w[:HELD_OUT], y[:HELD_OUT]).upper, state[0]))
    _, best = min(checkpoints, key=lambda checkpoint: checkpoint[0])
    return best


problem = cv.Problem.from_jax(loss, start, z, y, noise=NOISE, name="jax_network")
training = cv.Training(train, problem, name="jax_momentum")


def fit(w, y, seed, noise_sd):
    params = train(loss, w, y, seed, noise_sd)
    return lambda rows: predict(params, rows)


if __name__ == "__main__":
    for name, error in compare(fit).items():
        print(f"{name:>12}: {error:.2f}")
