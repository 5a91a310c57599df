"""A step of Adam with ``corrected_loss``, against the same step without it. Needs the extras torch and jax.

Twenty steps of Adam in single precision, with every input noisy. JAX runs them in one compiled ``scan``. PyTorch's
occasional check of the model is not counted.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch
from torch import nn
from torch.nn.functional import mse_loss

import ccsgd_verify as cv
from ccsgd_verify import jax as for_jax
from ccsgd_verify import torch as for_torch

from .timing import Row, best_seconds

STEPS = 20
# The widths of the layers, and the rows in a batch.
SIZES = (((4, 16, 1), 32), ((4, 138, 138, 1), 128), ((784, 512, 512, 1), 256))


class Sine(nn.Module):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.sin(x)


def ratios() -> Iterator[Row]:
    torch.set_num_threads(1)
    for framework, steps in (("PyTorch", _torch_steps), ("JAX", _jax_steps)):
        for widths, batch in SIZES:
            plain, corrected = best_seconds(*steps(widths, batch, cv.GaussianNoise(sd=np.full(widths[0], 0.1))))
            work = f"corrected_loss, {framework}, sines of widths {'-'.join(map(str, widths))}, {batch} rows"
            yield work, "an uncorrected step", "at most 5×", corrected / plain


def _torch_steps(widths: tuple[int, ...], batch: int, noise: Any) -> list[Callable[[], None]]:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), Sine())]
    model, w, y = nn.Sequential(*layers[:-1]), torch.randn(batch, widths[0]), torch.randn(batch, 1)
    optimiser = torch.optim.Adam(model.parameters(), lr=1e-5)

    def steps(loss: Callable[[], torch.Tensor]) -> None:
        for _ in range(STEPS):
            optimiser.zero_grad()
            loss().backward()
            optimiser.step()

    corrected = partial(for_torch.corrected_loss, model, mse_loss, w, y, noise=noise)
    return [partial(steps, lambda: mse_loss(model(w), y)), partial(steps, corrected)]


def _jax_steps(widths: tuple[int, ...], batch: int, noise: Any) -> list[Callable[[], None]]:
    rng = np.random.default_rng(0)
    params = [jnp.asarray(rng.normal(0, pair[0] ** -0.5, pair)) for pair in pairwise(widths)]
    w, y = jnp.asarray(rng.standard_normal((batch, widths[0]))), jnp.asarray(rng.standard_normal(batch))

    def loss(params: Any, z: Any, y: Any) -> Any:
        for weights in params[:-1]:
            z = jnp.sin(z @ weights)
        return ((z @ params[-1])[:, 0] - y) ** 2

    def steps(mean_loss: Callable[..., Any]) -> Callable[[], None]:
        def step(state: Any, key: Any) -> Any:
            gradient = jax.grad(mean_loss)(state[0], key, w, y)
            mean = jax.tree.map(lambda old, new: 0.9 * old + 0.1 * new, state[1], gradient)
            square = jax.tree.map(lambda old, new: 0.999 * old + 0.001 * new**2, state[2], gradient)
            moved = jax.tree.map(lambda p, a, b: p - 1e-5 * a / (jnp.sqrt(b) + 1e-8), state[0], mean, square)
            return (moved, mean, square), None

        zeros, keys = jax.tree.map(jnp.zeros_like, params), jax.random.split(jax.random.key(0), STEPS)
        run = jax.jit(lambda state: jax.lax.scan(step, state, keys))
        return lambda: jax.block_until_ready(run((params, zeros, zeros)))

    return [
        steps(lambda params, key, w, y: loss(params, w, y).mean()),
        steps(for_jax.corrected_loss(loss, noise=noise, check_bias=False)),
    ]
