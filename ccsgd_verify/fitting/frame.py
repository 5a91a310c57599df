"""The preconditioner: directions of θ in which the equation is well conditioned, whatever the data's units.

Derivatives are finite differences, since z is already complex and a score may return only its real part.
"""

from dataclasses import dataclass

import numpy as np

from ..method.arguments import Array
from .equation import Rows
from .tangent import Tangent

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
class Frame:
    basis: Array  # (p, p): its columns are directions of θ
    strides: Array  # (p,): how far along each the score is straight

    def tangent(self, rows: Rows, theta: Array) -> Tangent:
        here = rows(theta)
        lengths = FORWARD_SHARE * self.strides
        # Rows are differenced and rotated before they are summed, so that a shifted column keeps its digits.
        changes = [
            ((rows(theta + move) - here) @ self.basis).mean(axis=0) for move in (self.basis * lengths).T
        ]
        return Tangent(theta, self.basis, here @ self.basis, np.transpose(changes) / lengths)


def whitened(rows: Rows, theta: Array, frame: Frame) -> tuple[Frame, Tangent]:
    """``frame`` turned and stretched until the Jacobian at θ is near a rotation, and the tangent there."""
    here = rows(theta)
    for _ in range(REFINEMENTS):
        basis = frame.basis
        found = [_slope(rows, theta, here, basis, j, stride) for j, stride in enumerate(frame.strides)]
        strides, slopes = map(np.array, zip(*found, strict=True))
        _, values, vectors = np.linalg.svd(slopes.T)
        turn = vectors.T / np.sqrt(np.maximum(values, RESOLVED * values[0]))
        frame = Frame(basis @ turn, 1 / np.linalg.norm(turn / strides[:, None], axis=0))
        if values[0] < WELL_CONDITIONED * values[-1]:
            if np.linalg.cond(basis / np.linalg.norm(basis, axis=1, keepdims=True)) > PARALLEL:
                break
            return frame, Tangent(theta, frame.basis, here @ frame.basis, turn.T @ slopes.T @ turn)
    raise SingularError


def _slope(rows: Rows, theta: Array, here: Array, basis: Array, j: int, stride: float) -> tuple[float, Array]:
    """A stride along direction j, and the derivative of the mean score along it."""

    def change(length: float) -> Array:
        return np.asarray((rows(theta + length * basis[:, j]) - here) @ basis)

    size, near = np.linalg.norm(here @ basis), change(stride)
    for _ in range(DECADES):
        if not np.linalg.norm(near) < CLEAR_CHANGE * size:
            break
        stride *= 10
        near = change(stride)
    for _ in range(2 * DECADES):
        # Both points lie on one side: about θ = 0 an odd score would look straight at any distance.
        bend = change(2 * stride) - 2 * near
        if np.linalg.norm(bend) < STRAIGHT * np.linalg.norm(near) < np.inf:
            return stride, (near - bend / 2).mean(axis=0) / stride
        if not near.any():
            break
        stride /= 10
        near = change(stride)
    raise SingularError
