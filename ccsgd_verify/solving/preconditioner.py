"""Coordinates in which an estimating equation is well conditioned, whatever the units and origins of the data.

Raw columns give Jacobians with condition numbers of 1e20 and more, which no finite difference resolves at once.
So the coordinates are refined in rounds. Each round differences the equation along the current directions, takes
the singular value decomposition of the result, and rotates and rescales both sides to make it the identity. A
round removes a factor of up to 1e12, and the errors of the next are relative to a better conditioned problem.

A round takes two or three calls of the score for each direction. With many directions, the score is first taken to be
a regression's, whose whole Jacobian follows from two calls. That is kept only if further differences confirm it.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._util.arrays import Array, column_means, ratio
from .._util.precision import ROUNDING
from .._util.streams import named_stream
from .derivatives import CLEAR, RowScores, jacobian, nonlinearity

# A step should make a CLEAR change in the rows, but is shortened until their nonlinearity over twice its length is
# under this.
NEARLY_LINEAR = 5e-3
# A plain forward difference is taken over this share of such a step, and then has that relative error.
FORWARD_SHARE = 1e-2
FORWARD_ERROR = FORWARD_SHARE * NEARLY_LINEAR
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
# Trying a regression's Jacobian takes about ten calls, so from this many directions a trial in vain costs little.
MANY_DIRECTIONS = 50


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

    def mean_jacobian(self, rows: RowScores, theta: Array, here: Array) -> Array:
        """That (r, r) of the mean of ``rows``, which are ``here`` at θ, in these coordinates."""
        if len(self.steps) >= MANY_DIRECTIONS and (slopes := self._as_regression(rows, theta, here)) is not None:
            return slopes
        return self.jacobians(_mean_change(rows, here), theta, np.zeros(len(theta)))

    def jacobians(self, means: RowScores, theta: Array, value: Array | None = None) -> Array:
        """The Jacobians (…, r, r) of some mean scores (…, p) in these coordinates. ``value`` is ``means(theta)``."""
        slopes = jacobian(means, theta, FORWARD_SHARE * self.steps, directions=self.basis, value=value)
        return self.left.T @ slopes

    def confirms(self, guess: Array, mean: RowScores, theta: Array, tolerance: float) -> bool:
        """Whether the ``mean`` score has that Jacobian (r, r) along a pair of random directions.

        One alone might happen to lie across the guess's error.
        """
        moves = self.steps[:, None] * named_stream("confirmation").standard_normal((len(self.steps), 2))
        slopes = self.left.T @ jacobian(mean, theta, FORWARD_SHARE, directions=self.basis @ moves, central=True)
        return bool(np.linalg.norm(slopes - guess @ moves) < tolerance * np.linalg.norm(guess @ moves))

    def refined(self, rows: RowScores, theta: Array, here: Array) -> "Preconditioner":
        """The preconditioner at θ, where the ``rows`` are ``here``. May raise ``SingularError``."""
        current = self
        for _ in range(REFINEMENTS):
            steps, slopes = current._sized_jacobian(rows, theta, here)
            left_vectors, singular_values, right_vectors = np.linalg.svd(slopes)
            largest, smallest = singular_values[[0, -1]]
            if not largest > 0:
                break
            stretch = np.maximum(singular_values, ROUNDING * largest) ** -0.5
            current = replace(current, steps=steps).transformed(right_vectors.T * stretch, left_vectors * stretch)
            if largest < WELL_CONDITIONED * smallest:
                if np.linalg.cond(ratio(current.basis, _row_lengths(current.basis))) > PARALLEL:
                    break
                return current
        raise SingularError

    def transformed(self, of_basis: Array, of_left: Array) -> "Preconditioner":
        """Each side times a matrix (r, r). A new direction is nearly linear as far as its parts together allow."""
        steps = 1 / np.linalg.norm(of_basis / self.steps[:, None], axis=0)
        return Preconditioner(self.basis @ of_basis, self.left @ of_left, steps)

    def negated(self, components: Array) -> "Preconditioner":
        """That of the score with the sign of those components (a mask) reversed."""
        return replace(self, left=np.where(components[:, None], -self.left, self.left))

    @cached_property
    def hessian(self) -> Array:
        """basis' H basis (r, r), which is symmetric if H is and then has eigenvalues of the same signs."""
        lengths = _row_lengths(self.left)
        return np.linalg.lstsq(ratio(self.left, lengths), ratio(self.basis, lengths))[0].T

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

    def _as_regression(self, rows: RowScores, theta: Array, here: Array) -> Array | None:
        """The Jacobian if each row is r(θ'z, y) z, or None if differences refute that.

        A row's Jacobian is then r' zz'. A move d changes the row by r' (z'd) z, and the row itself lies along z, so it
        gives z' / z'd with no need to know z.
        """
        move = FORWARD_SHARE * self.steps * named_stream("regression").standard_normal(len(self.steps))
        ahead, behind = rows(theta + self.basis @ move), rows(theta - self.basis @ move)
        along_z = ahead @ self.basis
        guess = ((ahead - behind) @ self.left).T @ ratio(along_z, along_z @ move[:, None]) / (2 * len(here))
        return guess if self.confirms(guess, _mean_change(rows, here), theta, FORWARD_ERROR) else None

    def _sized_jacobian(self, rows: RowScores, theta: Array, here: Array) -> tuple[Array, Array]:
        """A step along each direction over which the rows are nearly linear, and the Jacobian from those steps."""
        count, projection = len(self.steps), self.left
        if count > PROJECTIONS:  # or each trial step would cost n·p² operations
            projection = self.left @ named_stream("projections").standard_normal((count, PROJECTIONS))
        least_change = CLEAR * np.linalg.norm(here @ projection)

        def change(move: Array) -> tuple[Array, Array]:
            """That of each row's projections, and that of the mean."""
            by_row = rows(theta + move) - here
            return by_row @ projection, column_means(by_row)

        def sized_slope(direction: Array, step: float) -> tuple[float, Array]:
            """Change and nonlinearity are both in proportion to a short step. Each is aimed at with a margin of two."""
            near, near_mean = change(step * direction)
            for _ in range(DECADES):
                if not (size := np.linalg.norm(near)) < least_change:
                    break
                step *= min(2 * least_change / size, 10) if size else 10
                near, near_mean = change(step * direction)
            for _ in range(2 * DECADES):
                if not near.any():
                    break
                # Both points lie on one side: about θ = 0 an odd score would look linear at any distance.
                far, far_mean = change(2 * step * direction)
                if (bend := nonlinearity(np.zeros(1), near, far)) < NEARLY_LINEAR:
                    return step, (2 * near_mean - far_mean / 2) / step  # exact for a parabola
                step *= NEARLY_LINEAR / bend / 2 if bend < 1 else 0.1  # past a pole or an edge there is no proportion
                near, near_mean = change(step * direction)
            raise SingularError

        if count >= MANY_DIRECTIONS:  # a step that suits all the directions at once suits each
            step, _ = sized_slope(self.basis.sum(axis=1), self.steps.min())
            even = replace(self, steps=np.full(count, step))
            if (guess := even._as_regression(rows, theta, here)) is not None:
                return even.steps, guess
        steps, slopes = zip(*map(sized_slope, self.basis.T, self.steps), strict=True)
        return np.array(steps), self.left.T @ np.transpose(slopes)


def _mean_change(rows: RowScores, here: Array) -> RowScores:
    """Rows are differenced before they are summed, so that a column far from its origin keeps its digits."""
    return lambda theta: column_means(rows(theta) - here)


def _row_lengths(matrix: Array) -> Array:
    return np.linalg.norm(matrix, axis=1, keepdims=True)


def _left_inverse(matrix: Array) -> Array:
    """Rows are scaled first, so that no parameter's units decide what counts as zero."""
    lengths = _row_lengths(matrix)
    return ratio(np.linalg.pinv(ratio(matrix, lengths)), lengths.T)
