"""Does the correction hold for the manuscript's sine network?

    ccsgd-verify run examples/sine_network.py

h(z) = c + Σ a_j sin(b_j z + d_j) has 32 units and 97 parameters, θ = (c, a, b, d). It is fitted to
Y = exp(−Z²) sin 3Z + 0.3Z² under squared loss, with Z ~ Uniform[−2, 2] measured with an error of sd 0.3.
"""

import numpy as np

import ccsgd_verify as cv

UNITS = 32


def parts(theta):
    return theta[0], *theta[1:].reshape(3, UNITS)


def loss(theta, z, y):
    c, a, b, d = parts(theta)
    return (c + np.sin(b * z + d) @ a - y) ** 2 / 2


def score(theta, z, y):
    c, a, b, d = parts(theta)
    phases = b * z + d
    waves, slopes = np.sin(phases), a * np.cos(phases)
    return (c + waves @ a - y)[:, None] * np.hstack([np.ones_like(z), waves, slopes * z, slopes])


def sample(rng, n):
    z = rng.uniform(-2, 2, n)
    return z[:, None], np.exp(-(z**2)) * np.sin(3 * z) + 0.3 * z**2


def initial_weights(rng):
    """From the law that the manuscript's training starts from."""
    amplitudes, frequencies = rng.standard_normal((2, UNITS))
    return np.concatenate([[0], amplitudes / UNITS**0.5, frequencies, rng.uniform(-0.5, 0.5, UNITS)])


problem = cv.Problem(
    score,
    dim=1,
    n_params=1 + 3 * UNITS,
    sample=sample,
    noise=cv.GaussianNoise(sd=[0.3]),
    theta0=initial_weights(np.random.default_rng(0)),
    loss=loss,
    name="sine_network",
)
