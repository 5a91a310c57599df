"""The preconditioner: directions of θ in which the equation is well conditioned, whatever the data's units.

Derivatives are finite differences, since z is already complex and a score may return only its real part.
"""

from dataclasses import dataclass

import numpy as np

from .._util.arrays import Array
from .linearisation import Linearisation, Rows

# A stride moves the rows by this share of their size, which stands clear even of single precision ...
CLEAR_CHANGE = 1e-3
# ... unless their second difference would then be more than this share of the first.
STRAIGHT = 1e-2
# Over this share of a stride, a plain forward difference is good to 5e-5.
FORWARD_SHARE = 1e-2
# Strides are sought over this many powers of ten each way, and so are the units of a parameter.
DECADES = 40
# A frame is kept once the Jacobian's condition number in it is under this, so differencing errors stay small.
WELL_CONDITIONED = 30
# One differenced Jacobian resolves singular values down to this share of the largest.
RESOLVED = 1e-12
# Enough refinements of that size to undo any units that DECADES covers.
REFINEMENTS = 12
# Directions closer to parallel than this differ by rounding: some combination of θ has no effect.
PARALLEL = 1e11


class SingularError(ArithmeticError):
    """The equation does not change along some direction of θ."""


@dataclass(frozen=True)
class Preconditioner:
    basis: Array  # (p, p): its columns are directions of θ
    left: Array  # (p, p): its columns are combinations of the score's components
    steps: Array  # (p,): how far along each direction the score is straight

    def linearisation(self, rows: Rows, theta: Array) -> Linearisation:
        here, lengths = rows(theta), FORWARD_SHARE * self.steps
        # Rows are differenced and combined before they are summed, so that a shifted column keeps its digits.
        changes = [_mean((rows(theta + move) - here) @ self.left) for move in (self.basis * lengths).T]
        return Linearisation(theta, self.basis, here @ self.left, np.transpose(changes) / lengths)


def whitened(rows: Rows, theta: Array, preconditioner: Preconditioner) -> tuple[Preconditioner, Linearisation]:
    """``preconditioner`` turned and stretched until the Jacobian at θ is the identity, and the tangent there."""
    here = rows(theta)
    for _ in range(REFINEMENTS):
        found = [_slope(rows, theta, here, preconditioner, j) for j in range(len(theta))]
        steps, slopes = map(np.array, zip(*found, strict=True))
        rotation, values, right = np.linalg.svd(slopes.T)
        if not values[0] > 0:
            break
        stretch = np.maximum(values, RESOLVED * values[0]) ** -0.5
        turn = right.T * stretch
        steps = 1 / np.linalg.norm(turn / steps[:, None], axis=0)
        preconditioner = Preconditioner(preconditioner.basis @ turn, preconditioner.left @ (rotation * stretch), steps)
        if values[0] < WELL_CONDITIONED * values[-1]:
            if (
                np.linalg.cond(preconditioner.basis / np.linalg.norm(preconditioner.basis, axis=1, keepdims=True))
                > PARALLEL
            ):
                break
            return preconditioner, Linearisation(
                theta, preconditioner.basis, here @ preconditioner.left, np.eye(len(theta))
            )
    raise SingularError


def _slope(rows: Rows, theta: Array, here: Array, preconditioner: Preconditioner, j: int) -> tuple[float, Array]:
    """A stride along direction j, and the derivative of the mean score along it."""

    def change(length: float) -> Array:
        return np.asarray((rows(theta + length * preconditioner.basis[:, j]) - here) @ preconditioner.left)

    step = preconditioner.steps[j]
    size, near = np.linalg.norm(here @ preconditioner.left), change(step)
    for _ in range(DECADES):
        if not np.linalg.norm(near) < CLEAR_CHANGE * size:
            break
        step *= 10
        near = change(step)
    for _ in range(2 * DECADES):
        # Both points lie on one side: about θ = 0 an odd score would look straight at any distance.
        bend = change(2 * step) - 2 * near
        if np.linalg.norm(bend) < STRAIGHT * np.linalg.norm(near) < np.inf:
            return step, _mean(near - bend / 2) / step
        if not near.any():
            break
        step /= 10
        near = change(step)
    raise SingularError


def _mean(rows: Array) -> Array:
    return np.asarray(np.ones(len(rows)) @ rows / len(rows))  # mean(axis=0) is slow on so few columns
