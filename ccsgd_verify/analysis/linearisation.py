"""An estimating equation to first order about one θ: its Newton step, and its sandwich covariance."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import eigh

from .._util.arrays import Array

Rows = Callable[[Array], Array]  # θ (p,) → the score of each row (n, p)

# A parameter that one row determines has no spread to measure against. These floors, as a share of the
# mean variance and of the parameter itself, keep rounding from counting as many standard errors.
VARIANCE_FLOOR = 1e-2
PARAMETER_FLOOR = 1e-9
# A Newton step under this many standard errors is the last: what it leaves is of the order of its square.
CONVERGED = 1e-3
# Newton's method stays with one root while each step is at most this share of the one before, and the
# Jacobian changes by at most this share of itself (the conditions of the Newton–Kantorovich theorem).
CONTRACTION = 0.5


@dataclass(frozen=True)
class Linearisation:
    """Everything is in a preconditioner's coordinates, except θ and what is marked as being in the user's.

    Attributes
    ----------
    theta
        (p,): the point about which the equation is linearised.
    basis
        (p, r): the preconditioner's directions of θ.
    rows
        (n, r): each row's score at θ.
    jacobian
        (r, r): that of the mean of the rows.
    """

    theta: Array
    basis: Array
    rows: Array
    jacobian: Array

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.jacobian).all() and np.isfinite(np.square(self.rows).sum()))

    @cached_property
    def influence(self) -> Array:
        """What each row adds to the Newton step (n, r)."""
        return self.influence_of(self.rows)

    def influence_of(self, rows: Array) -> Array:
        return np.asarray(rows @ (np.linalg.inv(self.jacobian).T / -len(rows)))

    @cached_property
    def step(self) -> Array:
        """Newton's step."""
        return np.asarray(self.influence.sum(axis=0))

    @cached_property
    def sandwich(self) -> Array:
        """The covariance of the root, over samples of rows like these."""
        return np.asarray(self.influence.T @ self.influence)

    @property
    def root(self) -> Array:
        """θ after the Newton step, in the user's coordinates."""
        return np.asarray(self.theta + self.basis @ self.step)

    @property
    def cov(self) -> Array:
        """The sandwich in the user's coordinates."""
        return np.asarray(self.basis @ self.sandwich @ self.basis.T)

    @property
    def bse(self) -> Array:
        """The standard errors, in the user's coordinates."""
        return np.asarray(np.linalg.norm(self.influence @ self.basis.T, axis=0))

    @property
    def step_length(self) -> float:
        """The length of Newton's step, in standard errors."""
        return float(self.share_of_sandwich(np.outer(self.step, self.step)) ** 0.5)

    def share_of_sandwich(self, variance: Array) -> float:
        """The largest ratio of ``variance`` to the sandwich, over parameters and their combinations."""
        tiny = np.finfo(float).tiny
        floor = VARIANCE_FLOOR * np.diag(self.sandwich).mean() + tiny
        of_combinations = eigh(variance, self.sandwich + floor * np.eye(len(variance)), eigvals_only=True)
        own_variances = np.abs(np.diag(self.cov)) + (PARAMETER_FLOOR * self.theta) ** 2 + tiny
        of_parameters = np.diag(self.basis @ variance @ self.basis.T) / own_variances
        return float(max(np.abs(of_combinations).max(), np.abs(of_parameters).max()))


def same_branch(before: Linearisation, after: Linearisation) -> bool:
    """Whether the Jacobian changed so little that both belong to one root."""
    if not after.finite:
        return False
    ratios = np.linalg.eigvals(np.linalg.solve(before.jacobian, after.jacobian))
    return bool(np.abs(ratios - 1).max() <= CONTRACTION)
