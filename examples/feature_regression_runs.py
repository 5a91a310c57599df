"""Runs of CCSGD on the manuscript's feature regression, in a loop written for this one score."""

import math

import numpy as np
from feature_regression_exact import MEANS, NOISE_SD, OPTIMUM, SCHEDULE, SPREAD, WEIGHTS

try:
    from numba import njit
except ModuleNotFoundError:
    raise SystemExit('This example needs numba; run pip install ".[fast]" in the checkout.') from None

BLOCK = 2**14  # steps whose draws stay in the processor's cache
# Sixteen terms give exp(iq/10) to 1e-12 for |q| ≤ 12, which about one draw in 10¹¹ exceeds.
SERIES = np.array([1 / math.factorial(k) for k in range(16)])

compiled = njit(fastmath=True, error_model="numpy")
inlined = njit(fastmath=True, error_model="numpy", inline="always")


@inlined
def inverse(x):
    return x.conjugate() * (1 / (x.real * x.real + x.imag * x.imag))  # complex division would branch


@inlined
def cubic(x, k):
    return SERIES[k] + x * (SERIES[k + 1] + x * (SERIES[k + 2] + x * SERIES[k + 3]))


@inlined
def features(q):
    """sin q, cos 0.7q and q². Both waves come from powers of exp(iq/10), whose series vectorises."""
    x = 0.1j * q
    fourth = (x * x) * (x * x)
    turn = cubic(x, 0) + fourth * (cubic(x, 4) + fourth * (cubic(x, 8) + fourth * cubic(x, 12)))
    square = turn * turn
    fifth = square * square * turn
    seventh, tenth = fifth * square, fifth * fifth
    return (tenth - inverse(tenth)) * -0.5j, (seventh + inverse(seventh)) * 0.5, q * q


@compiled
def advance(theta, z, w, v, step_sizes):
    """θ after one step for each row. The clean z gives the response, and nothing else."""
    # What does not depend on θ comes first, in loops that work on several rows at once.
    y, psi = np.empty(len(z)), np.empty((3, len(z)), np.complex128)
    for t in range(len(z)):
        sine, cosine, square = features(z[t] + 0j)
        y[t] = OPTIMUM[0] * sine.real + OPTIMUM[1] * cosine.real + OPTIMUM[2] * square.real
    for t in range(len(z)):
        psi[0, t], psi[1, t], psi[2, t] = features(complex(w[t], v[t]))
    a, b, c = theta
    for t in range(len(z)):
        push = step_sizes[t] * (a * psi[0, t] + b * psi[1, t] + c * psi[2, t] - y[t])
        a, b, c = a - (push * psi[0, t]).real, b - (push * psi[1, t]).real, c - (push * psi[2, t]).real
    return np.array([a, b, c])


@compiled
def observations(normals, uniforms):
    """Z, W and V, in the place of three rows of standard normals."""
    z, w, v = normals[0], normals[1], normals[2]
    for t in range(len(uniforms)):
        z[t] = (MEANS[0] if uniforms[t] < WEIGHTS[0] else MEANS[1]) + SPREAD * z[t]
        w[t], v[t] = z[t] + NOISE_SD * w[t], NOISE_SD * v[t]
    return z, w, v


@compiled
def draw(rng, n):
    return observations(rng.standard_normal((3, n)), rng.random(n))


def simulate(seed, runs, times):
    """θ − θ* (runs, len(times), 3) after each number of steps in ``times``, starting from θ = 0."""
    streams = [np.random.Generator(np.random.SFC64(child)) for child in np.random.SeedSequence(seed).spawn(runs)]
    thetas, errors, done = np.zeros((runs, 3)), [], 0
    for time in times:
        while done < time:
            step_sizes = SCHEDULE(np.arange(done, min(done + BLOCK, time)) + 1)
            for run, rng in enumerate(streams):
                thetas[run] = advance(thetas[run], *draw(rng, len(step_sizes)), step_sizes)
            done += len(step_sizes)
        errors.append(thetas - OPTIMUM)
    return np.stack(errors, axis=1)
