"""The contract alone, on a small network in each form. Needs the extras torch and jax.

160 sines of one input, on 2,000 rows. JAX's compilation is counted, and imports are not.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import jax.numpy as jnp
import numpy as np
import torch
from torch import nn

import ccsgd_verify as cv
from ccsgd_verify._util.arrays import Array

from .data import require_no_failure
from .networks import Sine
from .timing import Row, best_seconds

UNITS = 160  # sines of one input, which have 481 parameters
RNG = np.random.default_rng(0)
Z = RNG.uniform(-2, 2, (2000, 1))
Y = np.exp(-(Z[:, 0] ** 2)) * np.sin(3 * Z[:, 0])
THETA0 = np.concatenate([[0], RNG.normal(0, UNITS**-0.5, UNITS), RNG.standard_normal(2 * UNITS)])
NOISE = cv.GaussianNoise(sd=[0.3])


def ratios() -> Iterator[Row]:
    torch.set_num_threads(1)
    for form, make in (("PyTorch", _in_torch), ("JAX", _in_jax), ("NumPy, with loss=", _in_numpy)):
        (seconds,) = best_seconds(partial(_contract, make), rounds=3)
        yield f'verify(checks=["contract"]), {len(THETA0)} parameters, {form}', "a second", "at most 1×", seconds


def _contract(make: Callable[[], cv.Problem]) -> None:
    """The problem is made anew, so that JAX has to compile it each time."""
    require_no_failure(cv.verify(make(), checks=["contract"]))


def _loss(xp: Any, theta: Any, z: Any, y: Any) -> Any:
    heights, slopes, shifts = theta[1:].reshape(3, UNITS)
    return (theta[0] + xp.sin(slopes * z + shifts) @ heights - y) ** 2 / 2


def _score(theta: Array, z: Array, y: Array) -> Array:
    heights, slopes, shifts = theta[1:].reshape(3, UNITS)
    phases = slopes * z + shifts
    waves, derivatives = np.sin(phases), heights * np.cos(phases)
    residuals = theta[0] + waves @ heights - y
    return residuals[:, None] * np.hstack([np.ones_like(z), waves, derivatives * z, derivatives])


def _in_torch() -> cv.Problem:
    model = nn.Sequential(nn.Linear(1, UNITS), Sine(), nn.Linear(UNITS, 1))
    return cv.Problem.from_torch(model, nn.functional.mse_loss, Z, Y[:, None], noise=NOISE)


def _in_jax() -> cv.Problem:
    return cv.Problem.from_jax(partial(_loss, jnp), THETA0, Z, Y, noise=NOISE)


def _in_numpy() -> cv.Problem:
    loss = partial(_loss, np)
    return cv.Problem.from_data(_score, Z, Y, n_params=len(THETA0), theta0=THETA0, noise=NOISE, loss=loss)
