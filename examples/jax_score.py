"""A Poisson score that JAX differentiates from its loss.

    pip install jax
    ccsgd-verify run examples/jax_score.py

CCSGD calls the score at complex z, where the loss is complex and jax.grad refuses it. Differentiate its real
part: θ is real, so that gives exactly Re g, which is all that CCSGD uses. Never take abs() of the loss instead.
"""

import jax
import jax.numpy as jnp
import numpy as np

import ccsgd_verify as cv

jax.config.update("jax_enable_x64", True)  # single precision works too, at wider tolerances

TRUTH = np.array([0.4, -0.3])


def loss(theta, z, y):
    return jnp.exp(z @ theta) - y * (z @ theta)


def real_loss(theta, z, y):
    return loss(theta, z, y).real


score = jax.jit(jax.vmap(jax.grad(real_loss), in_axes=(None, 0, 0)))


def sample(rng, n):
    z = rng.standard_normal((n, 2))
    return z, rng.poisson(np.exp(z @ TRUTH))


problem = cv.Problem(score, dim=2, sample=sample, noise=cv.GaussianNoise(sd=[0.5, 0]), loss=loss, name="jax_poisson")
