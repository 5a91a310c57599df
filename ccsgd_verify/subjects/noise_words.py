"""A noise in words, with its columns by name."""

from collections.abc import Sequence

import numpy as np

from .._util.arrays import Array, root_mean_square
from .._util.text import counted, listed
from ..method.noise.base import Noise

MOST_COLUMNS = 6  # that are named one by one
LAWS = {"TwoPointNoise": "Two-point"}  # other laws are called as their classes are


def noise_by_name(noise: Noise, columns: Sequence[str]) -> str:
    """The law of the error, and its sd in each column that has any.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise
    >>> noise_by_name(GaussianNoise(sd=[0, 0.5]), ["age", "sbp"])
    'Gaussian error with sd 0.5 in sbp'
    """
    sd = typical_sd(noise)
    if not len(noisy := np.flatnonzero(sd)):
        return "no error in any column"
    if len(noisy) <= MOST_COLUMNS:
        sizes = listed([f"{sd[j]:.3g} in {columns[j]}" for j in noisy.tolist()])
    else:
        ends = dict.fromkeys(f"{end:.3g}" for end in (sd[noisy].min(), sd.max()))
        sizes = f"{' to '.join(ends)} in {counted(len(noisy), 'column')}"
    law = LAWS.get(type(noise).__name__, type(noise).__name__.removesuffix("Noise"))
    words = f"{law} error {'that differs by row, with a typical' if noise.per_row else 'with'} sd {sizes}"
    return f"{words}, correlated between columns" if noise.is_correlated else words


def typical_sd(noise: Noise) -> Array:
    """The sd of each column's error; its root mean square, if it differs by row."""
    return root_mean_square(noise.sd.reshape(-1, noise.dim))
