"""One step of SGD."""

import numpy as np

from .._util.arrays import Array


def sgd_step(thetas: Array, eta: float | Array, gradients: Array, centre: Array | float, radius: float | None) -> Array:
    """One step for each replicate (R, p) along the mean of its gradients (R, n, p), kept inside a ball."""
    n = gradients.shape[1]
    sums = gradients[:, 0] if n == 1 else np.einsum("rnp->rp", gradients)
    thetas = thetas - eta / n * sums
    return thetas if radius is None else project(thetas, centre, radius)


def project(thetas: Array, centre: Array | float, radius: float) -> Array:
    """The point of the ball that is nearest to each θ (R, p)."""
    distances = np.linalg.norm(thetas - centre, axis=1, keepdims=True)
    # An overflow must stay visible: radius / inf would put the replicate back at the centre.
    distances[np.isinf(distances)] = np.nan
    shrinkage = radius / np.maximum(distances, radius)
    return centre + (thetas - centre) * shrinkage
