"""Networks with one fault each, and their sound twins, for the checks of PyTorch and JAX models.

Those checks see a framework only through ``Model``. This network implements it in NumPy, with backpropagation written
out, so that a calibration needs neither framework. It measures the checks, and not the code that adapts a framework.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from .._util.arrays import Array
from .._util.streams import named_stream
from ..method.noise.gaussian import GaussianNoise
from ..subjects.model import Model
from ..subjects.model_layout import Layout
from ..subjects.model_watch import Watch
from ..subjects.problem import Problem
from .hidden_faults import HiddenFault

ROWS, INPUTS, UNITS = 1000, 2, 6
NOISE_SD = 0.3
NO_TRAINING = "This network is verified as a Problem, and is never given to a training loop."


@dataclass(frozen=True)
class Activation:
    """A hidden layer's function, and what backpropagation takes for its derivative."""

    name: str
    function: Callable[[Array], Array]
    derivative: Callable[[Array], Array]


class Network(Model):
    """The squared error of activation(z A + b) c, with θ = (A, b, c)."""

    framework = "NumPy"

    def __init__(self, activation: Activation, layout: Layout, rng: np.random.Generator) -> None:
        self.activation = activation
        weights = [rng.normal(0, 0.5, shape) for shape in ((INPUTS, UNITS), UNITS, UNITS)]
        super().__init__(activation.name, layout, weights)

    def gradient(self, theta: Array, z: Array, y: Array | None) -> Array:
        return np.asarray(self(theta, z, y).mean(axis=0))

    def watched(self, watch: Watch) -> NoReturn:
        raise TypeError(NO_TRAINING)

    def weights_of(self, trained: Any) -> NoReturn:
        raise TypeError(NO_TRAINING)

    def _losses(self, theta: Array, z: Array, y: Array | None) -> Array:
        inner, heights = _inner_and_heights(theta, z)
        return np.asarray((self.activation.function(inner) @ heights - y) ** 2)

    def _row_gradients(self, thetas: Array, z: Array, y: Array | None) -> Array:
        inner, heights = _inner_and_heights(thetas, z)
        hidden = self.activation.function(inner)
        by_output = 2 * ((hidden * heights).sum(axis=1) - y)[:, None]
        by_inner = by_output * heights * self.activation.derivative(inner)
        by_slopes = (z[:, :, None] * by_inner[:, None]).reshape(len(z), -1)
        return np.hstack([by_slopes, by_inner, by_output * hidden]).real


def _inner_and_heights(theta: Array, z: Array) -> tuple[Array, Array]:
    """z A + b, and c. There may be a θ for each row."""
    weights = theta.reshape(*theta.shape[:-1], INPUTS + 2, UNITS)
    slopes, shifts, heights = weights[..., :INPUTS, :], weights[..., INPUTS, :], weights[..., INPUTS + 1, :]
    return (z @ slopes if theta.ndim == 1 else np.einsum("nd,ndu->nu", z, slopes)) + shifts, heights


def _twins(name: str, check: str, words: str, faulty: Activation, sound: Activation) -> dict[str, HiddenFault]:
    def make(is_faulty: bool) -> Problem:
        rng = named_stream("network")
        z = rng.uniform(-2, 2, (ROWS, INPUTS))
        y = np.tanh(2 * z[:, 0]) + 0.5 * np.sin(z[:, 1]) + 0.1 * rng.standard_normal(ROWS)
        network = Network(faulty if is_faulty else sound, Layout.of(z, y), rng)
        return Problem.from_data(
            network,
            z,
            y,
            n_params=len(network.theta0),
            theta0=network.theta0,
            noise=GaussianNoise(sd=np.full(INPUTS, NOISE_SD)),
            name=name if is_faulty else f"twin_of_{name}",
        )

    return {name: HiddenFault(make, check, words)}


_SINE = Activation("sin", np.sin, np.cos)
_COSINE = Activation("cos", np.cos, lambda x: -np.sin(x))
_SNAKE = Activation("snake", lambda x: x + np.sin(x) ** 2, lambda x: 1 + np.sin(2 * x))
_QUADRATIC = Activation("quadratic", lambda x: x + x**2 / 4, lambda x: 1 + x / 2)
_CUBIC = Activation("cubic", lambda x: x - x**3 / 10, lambda x: 1 - 0.3 * x**2)
_RELU = Activation("relu", lambda x: x * (x.real > 0), lambda x: x.real > 0)
_TANH = Activation("tanh", np.tanh, lambda x: 1 - np.tanh(x) ** 2)
_REAL_SNAKE = Activation("snake", lambda x: _SNAKE.function(x.real), lambda x: _SNAKE.derivative(x.real))
_BUMP = Activation("bump", lambda x: np.exp(-4 * x**2), lambda x: -8 * x * np.exp(-4 * x**2))

NETWORK_FAULTS = {
    **_twins("network_with_relu", "holomorphy", "makes a kink", _RELU, _QUADRATIC),
    **_twins("network_with_tanh", "holomorphy", "has poles", _TANH, _SINE),
    **_twins("network_drops_the_imaginary_part", "identity", "drops or conjugates", _REAL_SNAKE, _SNAKE),
    **_twins("network_with_a_bump", "growth", "variance is infinite", _BUMP, _CUBIC),
    **_twins(
        "network_with_a_conjugated_backward_pass",
        "contract",
        "on complex ones",
        replace(_COSINE, derivative=lambda x: -np.sin(x).conj()),
        _COSINE,
    ),
}
SOUND_NETWORKS = {f"twin_of_{name}": partial(fault.make, False) for name, fault in NETWORK_FAULTS.items()}
