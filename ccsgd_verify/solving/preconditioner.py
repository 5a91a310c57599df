"""Coordinates in which an estimating equation is well conditioned, whatever the units and origins of the data.

Raw columns give Jacobians with condition numbers of 1e20 and more, which no finite difference resolves at once.
So the coordinates are refined in rounds. Each round differences the equation along the current directions, takes
the singular value decomposition of the result, and rotates and rescales both sides to make it the identity. A
round removes a factor of up to 1e12, and the errors of the next are relative to a better conditioned problem.
A round takes two or three calls of the score for each direction.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._util.arrays import Array, column_means, ratio
from .._util.streams import named_stream
from .derivatives import CLEAR, jacobian, nonlinearity
from .linearisation import ROUNDING, Linearisation, RowScores

# A step should make a CLEAR change in the rows, but is shortened until their nonlinearity over twice its length is
# under this.
NEARLY_LINEAR = 5e-3
# Over this share of such a step, a plain forward difference is good to 5e-5.
FORWARD_SHARE = 1e-2
# Steps are sought over this many powers of ten each way, and so are the units of a parameter.
DECADES = 40
# Refinement stops once the Jacobian's condition number is under this, so that differencing errors stay small.
WELL_CONDITIONED = 30
# A round resolves singular values down to ROUNDING of the largest. So many undo any units that DECADES covers.
REFINEMENTS = 12
# Directions with a condition number above this differ only by rounding: some combination of θ has no effect.
PARALLEL = 1e11
# A Jacobian this near its transpose, relative to its eigenvalues, is a Hessian up to differencing errors.
SYMMETRIC = 1e-2
# Random combinations of the components that stand for all of them when a step is sized, to about a quarter.
PROJECTIONS = 8


class SingularError(ArithmeticError):
    """The equation does not change along some direction of θ, or has no derivative."""


@dataclass(frozen=True)
class Preconditioner:
    """Matrices that make the Jacobian H of a mean score the identity: left' H basis = I.

    Attributes
    ----------
    basis
        (p, r): its columns are directions of θ. r is under p where flat directions are left out.
    left
        (p, r): its columns are combinations of the score's components.
    steps
        (r,): how far along each direction the score is nearly linear.
    """

    basis: Array
    left: Array
    steps: Array

    @classmethod
    def unrefined(cls, directions: Array) -> Self:
        """The start of a refinement, which will stay in the span of ``directions`` (p, r)."""
        return cls(directions, directions, np.ones(directions.shape[1]))

    def linearise(self, rows: RowScores, theta: Array) -> Linearisation:
        """``rows`` to first order about θ, in these coordinates."""
        here = rows(theta)

        def mean_change(moved: Array) -> Array:
            # Differenced before they are summed, so that a column far from its origin keeps its digits.
            return column_means(rows(moved) - here)

        return Linearisation(
            theta, self.basis, here @ self.left, self.jacobians(mean_change, theta, np.zeros(len(theta)))
        )

    def jacobians(self, means: RowScores, theta: Array, value: Array | None = None) -> Array:
        """The Jacobians (…, r, r) of some mean scores (…, p) in these coordinates. ``value`` is ``means(theta)``."""
        slopes = jacobian(means, theta, FORWARD_SHARE * self.steps, directions=self.basis, value=value)
        return self.left.T @ slopes

    def refined(self, rows: RowScores, theta: Array) -> tuple["Preconditioner", Linearisation]:
        """The preconditioner at θ, and the equation there in its coordinates. May raise ``SingularError``."""
        current, here = self, rows(theta)
        for _ in range(REFINEMENTS):
            steps, slopes = current._sized_jacobian(lambda move: rows(theta + move) - here, here)
            left_vectors, singular_values, right_vectors = np.linalg.svd(slopes)
            largest, smallest = singular_values[[0, -1]]
            if not largest > 0:
                break
            stretch = np.maximum(singular_values, ROUNDING * largest) ** -0.5
            current = replace(current, steps=steps).transformed(right_vectors.T * stretch, left_vectors * stretch)
            if largest < WELL_CONDITIONED * smallest:
                if np.linalg.cond(ratio(current.basis, _row_lengths(current.basis))) > PARALLEL:
                    break
                return current, Linearisation(theta, current.basis, here @ current.left, np.eye(len(steps)))
        raise SingularError

    def transformed(self, of_basis: Array, of_left: Array) -> "Preconditioner":
        """Each side times a matrix (r, r). A new direction is nearly linear as far as its parts together allow."""
        steps = 1 / np.linalg.norm(of_basis / self.steps[:, None], axis=0)
        return Preconditioner(self.basis @ of_basis, self.left @ of_left, steps)

    @cached_property
    def hessian(self) -> Array:
        """basis' H basis (r, r), which is symmetric if H is and then has eigenvalues of the same signs."""
        lengths = _row_lengths(self.left)
        return np.asarray(np.linalg.lstsq(ratio(self.left, lengths), ratio(self.basis, lengths))[0].T)

    @cached_property
    def curvatures(self) -> tuple[Array, Array] | None:
        """The eigenvalues and eigenvectors of ``hessian``, or None if the score is not the gradient of anything."""
        values, vectors = np.linalg.eigh((self.hessian + self.hessian.T) / 2)
        asymmetry = vectors.T @ (self.hessian - self.hessian.T) @ vectors
        allowed = SYMMETRIC * np.sqrt(np.abs(np.outer(values, values)))
        return (values, vectors) if (np.abs(asymmetry) < allowed).all() else None

    @cached_property
    def coordinates(self) -> Array:
        """(r, p): takes a move of θ to its coefficients in ``basis``."""
        return _left_inverse(self.basis)

    @property
    def raw_jacobian(self) -> Array:
        """H (p, p), in the user's own units."""
        return _left_inverse(self.left).T @ self.coordinates

    def _sized_jacobian(self, change: RowScores, here: Array) -> tuple[Array, Array]:
        """A step along each direction over which the rows are nearly linear, and the Jacobian from those steps.

        ``change`` takes a move of θ to what it adds to the rows, which are ``here`` before it.
        """
        count, projection = len(self.steps), self.left
        if count > PROJECTIONS:  # or each trial step would cost n·p² operations
            projection = self.left @ named_stream("projections").standard_normal((count, PROJECTIONS))
        least_change = CLEAR * np.linalg.norm(here @ projection)

        def sized_slope(direction: Array, step: float) -> tuple[float, Array]:
            near = change(step * direction)
            for _ in range(DECADES):
                if not np.linalg.norm(near @ projection) < least_change:
                    break
                step *= 10
                near = change(step * direction)
            for _ in range(2 * DECADES):
                if not near.any():
                    break
                # Both points lie on one side: about θ = 0 an odd score would look linear at any distance.
                far = change(2 * step * direction)
                if nonlinearity(np.zeros(1), near @ projection, far @ projection) < NEARLY_LINEAR:
                    return step, (2 * column_means(near) - column_means(far) / 2) / step  # exact for a parabola
                step /= 10
                near = change(step * direction)
            raise SingularError

        steps, slopes = zip(*map(sized_slope, self.basis.T, self.steps), strict=True)
        return np.array(steps), self.left.T @ np.transpose(slopes)


def _row_lengths(matrix: Array) -> Array:
    return np.linalg.norm(matrix, axis=1, keepdims=True)


def _left_inverse(matrix: Array) -> Array:
    """Rows are scaled first, so that no parameter's units decide what counts as zero."""
    lengths = _row_lengths(matrix)
    return ratio(np.linalg.pinv(ratio(matrix, lengths)), lengths.T)
