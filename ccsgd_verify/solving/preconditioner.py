"""Coordinates in which an estimating equation is well conditioned, whatever the units and origins of the data.

Raw columns give Jacobians with condition numbers of 1e20 and more, which no finite difference resolves at once.
So the coordinates are refined in rounds. Each round differences the equation along the current directions, takes
the singular value decomposition of the result, and rotates and rescales both sides to make it the identity. A
round removes a factor of up to 1e12, and the errors of the next are relative to a better conditioned problem.

A round takes about three calls of the score for each direction. With many directions, the Jacobian is first taken to
be that of a regression, which a few calls give (``rank_one``). That is kept only if differences along fresh random
directions confirm it in the refined coordinates, where an error along any direction of θ counts the same.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np

from .._util.arrays import Array, column_means, ratio
from .._util.streams import named_stream
from .derivatives import jacobian, nonlinearity
from .linearisation import Linearisation, Rows
from .rank_one import Probe, RankOneRows, diagonal_penalty, largest_moves

# A step should change the rows by this share of their size, which stands clear even of single precision ...
CLEAR_CHANGE = 1e-3
# ... but it is shortened until their nonlinearity over twice its length is under this.
NEARLY_LINEAR = 5e-3
# Over this share of such a step, a plain forward difference is good to 5e-5.
FORWARD_SHARE = 1e-2
# Steps are sought over this many powers of ten each way, and so are the units of a parameter.
DECADES = 40
# Refinement stops once the Jacobian's condition number is under this, so that differencing errors stay small.
WELL_CONDITIONED = 30
# One differenced Jacobian resolves singular values down to this share of the largest.
RESOLVED = 1e-12
# Enough rounds of that size to undo any units that DECADES covers.
REFINEMENTS = 12
# Directions with a condition number above this differ only by rounding: some combination of θ has no effect.
PARALLEL = 1e11
# A Jacobian this near its transpose, relative to its eigenvalues, is a Hessian up to differencing errors.
SYMMETRIC = 1e-2
# Random combinations of the components that stand for all of them when a step is sized, to about a quarter.
PROJECTIONS = 8
# From this many directions, trying a regression's Jacobian in vain adds under a third to the cost of a round.
MANY_DIRECTIONS = 30
PROBES = 4  # random directions from which that Jacobian is built; as many others confirm it
# The relative error that each confirmation allows, which is twice that of a forward difference.
CONFIRMED = 1e-4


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
    is_regression
        Whether H was found as a regression's, and not by differences along every direction.
    """

    basis: Array
    left: Array
    steps: Array
    is_regression: bool = False

    @classmethod
    def unrefined(cls, directions: Array) -> Self:
        """The start of a refinement, which will stay in the span of ``directions`` (p, r)."""
        return cls(directions, directions, np.ones(directions.shape[1]))

    def linearise(self, rows: Rows, theta: Array) -> Linearisation:
        """``rows`` to first order about θ, in these coordinates."""
        here = rows(theta)

        def mean_change(moved: Array) -> Array:
            # Differenced before they are summed, so that a column far from its origin keeps its digits.
            return column_means(rows(moved) - here)

        return Linearisation(
            theta, self.basis, here @ self.left, self.jacobians(mean_change, theta, np.zeros(len(theta)))
        )

    def jacobians(self, means: Rows, theta: Array, value: Array | None = None) -> Array:
        """The Jacobians (…, r, r) of some mean scores (…, p) in these coordinates. ``value`` is ``means(theta)``."""
        slopes = jacobian(means, theta, FORWARD_SHARE * self.steps, directions=self.basis, value=value)
        return np.asarray(self.left.T @ slopes)

    def refined(self, rows: Rows, theta: Array) -> tuple["Preconditioner", Linearisation]:
        """The preconditioner at θ, and the equation there in its coordinates. May raise ``SingularError``."""
        about = _Differences(rows, theta, rows(theta))
        found = self._refined_as_regression(about) if len(self.steps) >= MANY_DIRECTIONS else None
        found = found or self._refined_by(about.sized_jacobian)
        return found, Linearisation(theta, found.basis, about.here @ found.left, np.eye(len(found.steps)))

    def transformed(self, of_basis: Array, of_left: Array) -> "Preconditioner":
        """Each side times a matrix (r, r). A new direction is nearly linear as far as its parts together allow."""
        steps = 1 / np.linalg.norm(of_basis / self.steps[:, None], axis=0)
        return Preconditioner(self.basis @ of_basis, self.left @ of_left, steps)

    def confirmed(self, rows: Rows, theta: Array, z: Array) -> "Preconditioner | None":
        """This preconditioner of a regression on the rows z, with steps that suit it; None if differences refute it."""
        with suppress(SingularError):
            return self._confirmed(_Differences(rows, theta, rows(theta)), z)
        return None

    def jacobian_in(self, other: "Preconditioner") -> Array:
        """H (r, r) in the coordinates of ``other``, which spans the same directions."""
        return np.asarray((_left_inverse(self.left) @ other.left).T @ (self.coordinates @ other.basis))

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
        return np.asarray(_left_inverse(self.left).T @ self.coordinates)

    def _refined_by(self, sized_jacobian: Callable[["Preconditioner"], tuple[Array, Array]]) -> "Preconditioner":
        """``sized_jacobian`` gives the steps along a preconditioner's directions, and the Jacobian in them."""
        current = self
        for _ in range(REFINEMENTS):
            steps, slopes = sized_jacobian(current)
            left_vectors, singular_values, right_vectors = np.linalg.svd(slopes)
            largest, smallest = singular_values[[0, -1]]
            if not largest > 0:
                break
            stretch = np.maximum(singular_values, RESOLVED * largest) ** -0.5
            current = replace(current, steps=steps).transformed(right_vectors.T * stretch, left_vectors * stretch)
            if largest < WELL_CONDITIONED * smallest:
                if np.linalg.cond(ratio(current.basis, _row_lengths(current.basis))) > PARALLEL:
                    break
                return current
        raise SingularError

    def _refined_as_regression(self, about: "_Differences") -> "Preconditioner | None":
        """None unless differences confirm a single-index score, with or without a penalty on each parameter."""
        frame = about.with_linear_steps(self)
        for penalised in (False, True):
            with suppress(SingularError, np.linalg.LinAlgError):
                probes = (probe for _, probe in about.random_probes(frame, "regression"))
                penalty = diagonal_penalty(next(probes), next(probes)) if penalised else np.zeros(len(about.theta))
                guess = RankOneRows.of(islice(probes, PROBES), penalty)
                if found := frame._refined_by_guess(guess)._confirmed(about, guess.vectors):
                    return found
        return None

    def _refined_by_guess(self, guess: RankOneRows) -> "Preconditioner":
        return self._refined_by(lambda current: (current.steps, guess.mean_jacobian(current.left, current.basis)))

    def _confirmed(self, about: "_Differences", z: Array) -> "Preconditioner | None":
        # Equal steps, so that every direction has the same part in a probe.
        even = about.with_linear_steps(replace(self, steps=np.full(len(self.steps), np.median(self.steps))))
        for coefficients, probe in islice(about.random_probes(even, "confirmation"), PROBES):
            error = column_means(probe.derivatives) @ self.left - coefficients
            if not np.linalg.norm(error) <= CONFIRMED * np.linalg.norm(coefficients):
                return None
        # A direction that moves a few rows far, as a rare level's does, is linear over a shorter step.
        steps = even.steps / np.maximum(largest_moves(z, self.basis), 1)
        return replace(self, steps=steps, is_regression=True)


@dataclass(frozen=True)
class _Differences:
    """Derivatives of ``rows`` at θ, where they have the values ``here``, over steps that are sized to suit them."""

    rows: Rows
    theta: Array
    here: Array

    def sized_jacobian(self, frame: Preconditioner) -> tuple[Array, Array]:
        """A step along each direction over which the rows are nearly linear, and the Jacobian from those steps."""
        projection, least_change = self._yardstick(frame)
        steps, derivatives = np.empty_like(frame.steps), np.empty_like(frame.basis)
        for j, direction in enumerate(frame.basis.T):
            steps[j], near, far = self._sized_changes(direction, frame.steps[j], projection, least_change)
            derivatives[:, j] = _slope(steps[j], column_means(near), column_means(far))
        return steps, frame.left.T @ derivatives

    def with_linear_steps(self, frame: Preconditioner) -> Preconditioner:
        """The frame with its steps scaled alike, so that the rows are nearly linear over a random mix of them."""
        direction = frame.basis @ _random_coefficients(frame, named_stream("sizing"))
        share, _, _ = self._sized_changes(direction, 1.0, *self._yardstick(frame))
        return replace(frame, steps=share * frame.steps)

    def random_probes(self, frame: Preconditioner, purpose: str) -> Iterator[tuple[Array, Probe]]:
        """Random directions within the frame's steps: the coefficients of each in the basis, and the derivatives.

        Over a whole step a derivative is good to NEARLY_LINEAR², which an ill-conditioned Jacobian multiplies past
        CONFIRMED. So only a share of the step is taken.
        """
        rng = named_stream(purpose)
        while True:
            coefficients = _random_coefficients(frame, rng)
            direction = frame.basis @ coefficients
            changes = (self.rows(self.theta + k * FORWARD_SHARE * direction) - self.here for k in (1, 2))
            yield coefficients, Probe(direction, _slope(FORWARD_SHARE, *changes))

    def _yardstick(self, frame: Preconditioner) -> tuple[Array, float]:
        """The combinations of the components by which a change of the rows is measured, and the least clear change."""
        count, projection = len(frame.steps), frame.left
        if count > PROJECTIONS:  # or each trial step would cost n·p² operations
            projection = frame.left @ named_stream("projections").standard_normal((count, PROJECTIONS))
        return projection, float(CLEAR_CHANGE * np.linalg.norm(self.here @ projection))

    def _sized_changes(
        self, direction: Array, step: float, projection: Array, least_change: float
    ) -> tuple[float, Array, Array]:
        """A step that is clear and nearly linear, and the changes of the rows over it and over twice it."""

        def change(length: float) -> tuple[Array, Array]:
            """That of the rows, and of their projections."""
            of_rows = self.rows(self.theta + length * direction) - self.here
            return of_rows, of_rows @ projection

        near, projected = change(step)
        for _ in range(DECADES):
            if not np.linalg.norm(projected) < least_change:
                break
            step *= 10
            near, projected = change(step)
        for _ in range(2 * DECADES):
            if not (projected.any() or near.any()):
                break
            # Both points lie on one side: about θ = 0 an odd score would look linear at any distance.
            far, projected_far = change(2 * step)
            if nonlinearity(np.zeros(1), projected, projected_far) < NEARLY_LINEAR:
                return step, near, far
            step /= 10
            near, projected = change(step)
        raise SingularError


def _random_coefficients(frame: Preconditioner, rng: np.random.Generator) -> Array:
    return np.asarray(frame.steps * rng.standard_normal(len(frame.steps)) / np.sqrt(len(frame.steps)))


def _slope(step: float, near: Array, far: Array) -> Array:
    """The derivative from the changes over one step and over two, which is exact for a parabola."""
    return np.asarray((2 * near - far / 2) / step)


def _row_lengths(matrix: Array) -> Array:
    return np.asarray(np.linalg.norm(matrix, axis=1, keepdims=True))


def _left_inverse(matrix: Array) -> Array:
    """Rows are scaled first, so that no parameter's units decide what counts as zero."""
    lengths = _row_lengths(matrix)
    return ratio(np.linalg.pinv(ratio(matrix, lengths)), lengths.T)
