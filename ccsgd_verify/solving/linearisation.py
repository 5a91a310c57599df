"""An estimating equation to first order about one θ: its Newton step, and its sandwich covariance."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import eigh, solve_triangular

from .._util.arrays import Array, column_means
from .._util.precision import NEGLIGIBLE, TINY
from .derivatives import RowScores
from .preconditioner import Preconditioner

# A parameter that one row determines has no spread to measure against. Two floors keep rounding from counting as
# many standard errors: this share of the mean variance, and a NEGLIGIBLE share of the parameter itself.
VARIANCE_FLOOR = 1e-2
# A Newton step under this many standard errors is the last: what it leaves is of the order of its square.
CONVERGED = 1e-3
# Newton's method stays with one root while each step is at most this share of the one before, and the
# Jacobian changes by at most this share of itself (the conditions of the Newton–Kantorovich theorem).
CONTRACTION = 0.5


@dataclass(frozen=True)
class Linearisation:
    """Everything is in the ``preconditioner``'s coordinates, except θ and what is marked as being in the user's.

    Attributes
    ----------
    theta
        (p,): the point about which the equation is linearised.
    rows
        (n, r): each row's score at θ.
    jacobian
        (r, r): that of the mean of the rows.
    """

    theta: Array
    preconditioner: Preconditioner
    rows: Array
    jacobian: Array

    @classmethod
    def of(cls, rows: RowScores, theta: Array, preconditioner: Preconditioner) -> Self:
        """``rows`` to first order about θ, in the coordinates that are given."""
        here = rows(theta)
        return cls(theta, preconditioner, here @ preconditioner.left, preconditioner.mean_jacobian(rows, theta, here))

    @classmethod
    def refined(cls, rows: RowScores, theta: Array, preconditioner: Preconditioner) -> Self:
        """The same in coordinates that are refined until the Jacobian is the identity. May raise ``SingularError``."""
        here = rows(theta)
        refined = preconditioner.refined(rows, theta, here)
        return cls(theta, refined, here @ refined.left, np.eye(len(refined.steps)))

    @property
    def basis(self) -> Array:
        """(p, r): the directions of θ."""
        return self.preconditioner.basis

    @cached_property
    def finite(self) -> bool:
        return bool(np.isfinite(self.jacobian).all() and np.isfinite(np.linalg.norm(self.rows)))

    @cached_property
    def inverse(self) -> Array:
        """That of the Jacobian."""
        return np.linalg.inv(self.jacobian)

    @property
    def effects(self) -> Array:
        """What each row adds to Newton's step (n, p), in the user's coordinates. Stored by column, for quick sums."""
        return ((self.basis @ self.inverse / -len(self.rows)) @ self.rows.T).T

    @cached_property
    def step(self) -> Array:
        """Newton's step."""
        return -self.inverse @ column_means(self.rows)

    @cached_property
    def sandwich(self) -> Array:
        """The covariance of the root, over samples of rows like these."""
        return self.inverse @ (self.rows.T @ self.rows / len(self.rows) ** 2) @ self.inverse.T

    @property
    def root(self) -> Array:
        """θ after the Newton step, in the user's coordinates."""
        return self.theta + self.basis @ self.step

    @cached_property
    def bse(self) -> Array:
        """The standard errors, in the user's coordinates."""
        effects = self.effects
        return np.sqrt(np.einsum("np,np->p", effects, effects))

    def step_for(self, mean: Array) -> Array:
        """Newton's step for another ``mean`` score (p,), which is in the user's coordinates."""
        return -self.inverse @ (mean @ self.preconditioner.left)

    def length_of(self, step: Array) -> float:
        """The most standard errors by which ``step`` moves a parameter, or a combination of them."""
        of_combinations = np.linalg.norm(solve_triangular(self._sandwich_root, step, lower=True, check_finite=False))
        return float(max(of_combinations, np.sqrt(np.max((self.basis @ step) ** 2 / self._variances))))

    def shift_by(self, errors: Array) -> float:
        """The most standard errors by which such independent ``errors`` in the rows would typically move the root."""
        variance = replace(self, rows=errors).sandwich
        of_combinations = eigh(variance, self._floored_sandwich, eigvals_only=True)
        return float(np.sqrt(max(of_combinations.max(), self.shares_of_parameters(variance).max())))

    def shares_of_parameters(self, variance: Array) -> Array:
        """The ratio of ``variance`` to the sandwich, for each of the user's parameters."""
        return np.vecdot(self.basis @ variance, self.basis) / self._variances

    @cached_property
    def _floored_sandwich(self) -> Array:
        floor = VARIANCE_FLOOR * np.diag(self.sandwich).mean() + TINY
        return self.sandwich + floor * np.eye(len(self.sandwich))

    @cached_property
    def _sandwich_root(self) -> Array:
        return np.linalg.cholesky(self._floored_sandwich)

    @cached_property
    def _variances(self) -> Array:
        variances = np.abs(np.vecdot(self.basis @ self.sandwich, self.basis))
        return variances + (NEGLIGIBLE * self.theta) ** 2 + TINY


def same_branch(before: Linearisation, after: Linearisation) -> bool:
    """Whether the Jacobian changed so little that both belong to one root."""
    if not after.finite:
        return False
    change = before.inverse @ after.jacobian - np.eye(len(after.jacobian))
    # The norm bounds the eigenvalues, and is far cheaper.
    return bool(np.linalg.norm(change) <= CONTRACTION or np.abs(np.linalg.eigvals(change)).max() <= CONTRACTION)
