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
    gauges: Array  # (p, p): its columns are combinations of the score's components
    strides: Array  # (p,): how far along each direction the score is straight

    def tangent(self, rows: Rows, theta: Array) -> Tangent:
        here, lengths = rows(theta), FORWARD_SHARE * self.strides
        # Rows are differenced and combined before they are summed, so that a shifted column keeps its digits.
        changes = [_mean((rows(theta + move) - here) @ self.gauges) for move in (self.basis * lengths).T]
        return Tangent(theta, self.basis, here @ self.gauges, np.transpose(changes) / lengths)


def whitened(rows: Rows, theta: Array, frame: Frame) -> tuple[Frame, Tangent]:
    """``frame`` turned and stretched until the Jacobian at θ is the identity, and the tangent there."""
    here = rows(theta)
    for _ in range(REFINEMENTS):
        found = [_slope(rows, theta, here, frame, j) for j in range(len(theta))]
        strides, slopes = map(np.array, zip(*found, strict=True))
        left, values, right = np.linalg.svd(slopes.T)
        if not values[0] > 0:
            break
        stretch = np.maximum(values, RESOLVED * values[0]) ** -0.5
        turn = right.T * stretch
        strides = 1 / np.linalg.norm(turn / strides[:, None], axis=0)
        frame = Frame(frame.basis @ turn, frame.gauges @ (left * stretch), strides)
        if values[0] < WELL_CONDITIONED * values[-1]:
            if np.linalg.cond(frame.basis / np.linalg.norm(frame.basis, axis=1, keepdims=True)) > PARALLEL:
                break
            return frame, Tangent(theta, frame.basis, here @ frame.gauges, np.eye(len(theta)))
    raise SingularError


def _slope(rows: Rows, theta: Array, here: Array, frame: Frame, j: int) -> tuple[float, Array]:
    """A stride along direction j, and the derivative of the mean score along it."""

    def change(length: float) -> Array:
        return np.asarray((rows(theta + length * frame.basis[:, j]) - here) @ frame.gauges)

    stride = frame.strides[j]
    size, near = np.linalg.norm(here @ frame.gauges), change(stride)
    for _ in range(DECADES):
        if not np.linalg.norm(near) < CLEAR_CHANGE * size:
            break
        stride *= 10
        near = change(stride)
    for _ in range(2 * DECADES):
        # Both points lie on one side: about θ = 0 an odd score would look straight at any distance.
        bend = change(2 * stride) - 2 * near
        if np.linalg.norm(bend) < STRAIGHT * np.linalg.norm(near) < np.inf:
            return stride, _mean(near - bend / 2) / stride
        if not near.any():
            break
        stride /= 10
        near = change(stride)
    raise SingularError


def _mean(rows: Array) -> Array:
    return np.asarray(np.ones(len(rows)) @ rows / len(rows))  # mean(axis=0) is slow on so few columns
