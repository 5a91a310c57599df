import numpy as np

from ..._util.arrays import Array
from ...method.noise.gaussian import GaussianNoise
from ..problem import Problem
from .regression import normal, on_features

WEIGHTS, MEANS, SPREAD = (0.8, 0.2), (-0.5, 2.0), 0.8  # Z is a mixture of two normal laws


def feature_regression(noise_sd: float = 0.3) -> Problem:
    """The manuscript's regression on sin z, cos 0.7z and z², at a milder noise than its sd of 1.2."""
    noise = GaussianNoise(sd=[noise_sd])
    return on_features(
        features, [0.8, -0.6, 0.2], normal(sd=0), draw_z=_mixture, dim=1, noise=noise, name="feature_regression"
    )


def features(z: Array) -> Array:
    x = z[..., 0]
    return np.stack((np.sin(x), np.cos(0.7 * x), x * x), axis=-1)


def _mixture(rng: np.random.Generator, shape: tuple[int, int]) -> Array:
    return np.where(rng.random(shape) < WEIGHTS[0], *MEANS) + SPREAD * rng.standard_normal(shape)
