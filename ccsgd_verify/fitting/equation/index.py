"""The index equation: a score r(θ'z, y) z, perhaps with a penalty, where the design matrix has an additive error.

Let η = θ'w. Let s be the logarithm of E exp(κθ'U), and κb its gradient in θ: under Gaussian noise and with κ = 1,
s = θ'Ωθ / 2 and b = Ωθ. Then exp(κθ'z) has the unbiased estimate exp(κθ'w − s), and z times it has w − b times that.
So the corrected score is a w + c b, for two numbers a and c that depend on η, s and the response. The chain rule gives
its Jacobian, at the cost of one product of the design matrix with itself.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._util.arrays import Array
from ...solving.linearisation import Linearisation
from ...solving.preconditioner import Preconditioner
from ...subjects.rows import Rows
from ..data.columns import row_blocks, summed_covariance
from ..data.sampling import weights_of
from .laws import GAUSSIAN, law_of


class Terms(NamedTuple):
    """a and c for each row, and their derivatives in η and in s. Where s = 0, a is the uncorrected r."""

    a: Array
    a_by_index: Array
    a_by_s: Array
    c: Array
    c_by_index: Array
    c_by_s: Array


class IndexForm:
    """A score in those terms. If it ``is_linear`` in θ it is quadratic in V, so that of any law only Ω matters."""

    kappa = 1.0
    is_linear = False

    def terms(self, index: Array, s: Array | float, y: Any) -> Terms:
        raise NotImplementedError

    def penalty(self, theta: Array) -> Array:
        """The part (p,) of the score that depends on θ alone."""
        return np.zeros_like(theta)


@dataclass(frozen=True)
class IndexEquation:
    """The corrected score of a ``model`` on some rows."""

    model: IndexForm
    rows: Rows

    def mean(self, theta: Array) -> Array:
        totals = (
            terms.a @ self.rows.z[at] + np.einsum("n,np->p", terms.c, b) for at, terms, b, _ in self._blocks(theta)
        )
        return sum(totals) / len(self.rows) + self.model.penalty(theta)

    def scores(self, preconditioner: Preconditioner, theta: Array) -> Array:
        """The weighted rows (n, p), in the preconditioner's coordinates."""
        return self.linearise(preconditioner, theta).rows

    def linearise(self, preconditioner: Preconditioner, theta: Array) -> Linearisation:
        """Columns go to the preconditioner's coordinates first, so that one far from its origin keeps its digits."""
        basis, noise, kappa = preconditioner.basis, self.rows.noise, self.model.kappa
        to_left = np.linalg.solve(basis, preconditioner.left).T
        penalty = self.model.penalty(theta) @ preconditioner.left
        scores, jacobian = np.empty(self.rows.z.shape, order="F"), np.zeros_like(basis)
        for at, terms, b, curvatures in self._blocks(theta):
            w, b = basis.T @ self.rows.z[at].T, basis.T @ b.T
            scores[at] = (to_left @ (terms.a * w + terms.c * b) + penalty[:, None] * weights_of(self.rows)[at]).T
            jacobian += (terms.a_by_index * w + terms.c_by_index * b) @ w.T
            if noise.per_row:
                by_s = terms.a_by_s * w + terms.c_by_s * b
            else:  # one b serves every row
                by_s = w @ terms.a_by_s[:, None] + terms.c_by_s.sum() * b
            jacobian += kappa * (by_s @ b.T + summed_covariance(noise.rows(at), terms.c, curvatures, basis))
        jacobian = to_left @ jacobian / len(scores) + preconditioner.jacobians(self.model.penalty, theta)
        return Linearisation(theta, preconditioner, scores, jacobian)

    def _blocks(self, theta: Array) -> Iterator[tuple[slice, Terms, Array, Array]]:
        """Some rows, their weighted terms, b (rows or 1, p), and the curvature of s in each unit coordinate."""
        law = GAUSSIAN if self.model.is_linear else law_of(self.rows.noise)
        assert law is not None
        for at in row_blocks(self.rows.z):
            block = self.rows[at]
            values, slopes, curvatures = law.cumulants(block.noise.loadings(self.model.kappa * theta))
            terms = self.model.terms(block.z @ theta, values.sum(axis=-1), block.y)
            yield at, Terms(*map(block.weighted, terms)), np.atleast_2d(block.noise.mix(slopes)), curvatures
