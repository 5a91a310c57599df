"""The manuscript's feature regression, and what quadrature says of it. The score is linear in θ."""

import numpy as np
from scipy.special import softmax

import ccsgd_verify as cv
from ccsgd_verify.baselines import reference
from ccsgd_verify.baselines.update import Update
from ccsgd_verify.subjects.builtin.feature_regression import MEANS, SPREAD, WEIGHTS, feature_regression, features
from ccsgd_verify.theory.recursion import LinearGradient

NOISE_SD = 1.2
SCHEDULE = cv.PowerSchedule(2.6, offset=3000)
PROBLEM = feature_regression(NOISE_SD)
OPTIMUM = PROBLEM.optimum
NODES = 40  # on each axis; 60 change no figure in its first six digits


def normal_nodes(sd):
    points, weights = np.polynomial.hermite_e.hermegauss(NODES)
    return sd * points, weights / weights.sum()


def grid(errors=None):
    """Nodes z, w and v as columns, their responses and their weights. v runs fastest.

    ``errors`` are the nodes and weights of the real error, if that is not the normal law of V.
    """
    spread, weights = normal_nodes(SPREAD)
    clean = np.add.outer(MEANS, spread).ravel(), np.outer(WEIGHTS, weights).ravel()
    points, weights = zip(clean, errors or normal_nodes(NOISE_SD), normal_nodes(NOISE_SD), strict=True)
    z, u, v = (axis.reshape(-1, 1) for axis in np.meshgrid(*points, indexing="ij"))
    return z, z + u, v, features(z) @ OPTIMUM, np.einsum("i,j,k->ijk", *weights).ravel()


def corrected_gradient():
    """The moments of G = Aθ − b."""
    _, w, v, y, weights = grid()
    psi = features(w + 1j * v)
    return LinearGradient.from_draws((psi[:, :, None] * psi[:, None]).real, y[:, None] * psi.real, weights)


def variance_floor():
    """v_obs: the variance at θ* of the mean of G given W and Y."""
    _, w, v, y, weights = grid()
    weights = weights.reshape(-1, NODES)
    gradients = PROBLEM.score(OPTIMUM, w + 1j * v, y).real.reshape(-1, NODES, 3)
    return weights.sum(axis=1) @ (np.einsum("v,nvp->np", normal_nodes(NOISE_SD)[1], gradients) ** 2).sum(axis=1)


def expected_z(w):
    """E[Z | W]: each component's own linear calibration, weighed by how likely w is to come from it."""
    variance = SPREAD**2 + NOISE_SD**2
    shares = softmax(np.log(WEIGHTS) - (w - MEANS) ** 2 / (2 * variance), axis=1)
    return (shares * (MEANS + (w - MEANS) * SPREAD**2 / variance)).sum(axis=1, keepdims=True)


def limit(runs, y, weights):
    """The squared bias of a weighted sum of roots, and the lowest eigenvalue of their Jacobians."""
    theta, lowest = 0, np.inf
    for share, update in runs:
        at_zero, *at_axes = (weights @ update(PROBLEM.score, point, y) for point in (np.zeros(3), *np.eye(3)))
        jacobian = (at_axes - at_zero).T
        theta -= share * np.linalg.solve(jacobian, at_zero)
        lowest = min(lowest, np.linalg.eigvals(jacobian).real.min())
    return {"squared bias": float(((theta - OPTIMUM) ** 2).sum()), "lowest eigenvalue": float(lowest)}


def baseline_limits():
    _, w, v, y, weights = grid()
    methods = {
        "CCSGD": [(1, Update(w, [(1, 1j * v)]))],
        "naive": [(1, reference.naive(w))],
        "Taylor, order 2": [(1, reference.taylor(w, PROBLEM.noise, 2))],
        "Taylor, order 4": [(1, reference.taylor(w, PROBLEM.noise, 4))],
        "fixed imaginary shift": [(1, reference.imaginary_shift(w, PROBLEM.noise))],
        "quadratic SIMEX": reference.simex(w, added=v),
        "regression calibration": [(1, reference.regression_calibration(w, expected_z))],
    }
    return {name: limit(runs, y, weights) for name, runs in methods.items()}


def misspecified_limits():
    """CCSGD told a wrong variance, and CCSGD on Laplace error of the right variance."""
    sizes, chances = np.polynomial.laguerre.laggauss(2 * NODES)
    laplace = np.concatenate([sizes, -sizes]) * NOISE_SD / 2**0.5, np.tile(chances, 2) / 2
    cases = {"variance 20% low": (0.8, None), "variance 20% high": (1.2, None), "Laplace error": (1, laplace)}
    limits = {}
    for name, (factor, errors) in cases.items():
        _, w, v, y, weights = grid(errors)
        limits[f"CCSGD, {name}"] = limit([(1, Update(w, [(1, 1j * factor**0.5 * v)]))], y, weights)
    return limits
