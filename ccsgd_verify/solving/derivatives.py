"""Derivatives in θ by finite differences, and how far a function is from linear over a step.

The complex-step derivative is of no use here: z is already complex, and a score may return only its real part.
"""

from collections.abc import Callable

import numpy as np

from .._util.arrays import Array
from .._util.precision import TINY
from .._util.streams import named_stream

RowScores = Callable[[Array], Array]  # θ (p,) → the score of each row (n, p)

# The most ``nonlinearity`` of a stretch that is roughly linear. A parabola has 1/2 at worst, and a pole over 1. For
# exp(θz) on standard normal z it is passed near θ = 1.
ROUGHLY_LINEAR = 0.6
KRYLOV_STEPS = 20
SMALL_STEP = 1e-2  # in natural steps: a score is all but linear over it
CLEAR = 1e-3  # a change of this share stands clear of rounding, even in single precision


def jacobian(
    function: Callable[[Array], Array],
    at: Array,
    steps: Array | float,
    *,
    directions: Array | None = None,
    central: bool = False,
    value: Array | None = None,
) -> Array:
    """The derivative of ``function`` along each direction, stacked on a new last axis.

    Parameters
    ----------
    function
        Takes a point (p,), and returns an array of any shape.
    at
        The point at which to differentiate.
    steps
        How far to move along each direction: one number, or one for each.
    directions
        As columns (p, k). By default, the coordinate axes.
    central
        Whether to difference across the point, which doubles the cost and squares the relative error.
    value
        ``function(at)``, if it is known. A forward difference then saves that call.

    Examples
    --------
    >>> jacobian(lambda x: x**2, np.array([1.0, 3.0]), 1e-3, central=True).round(9)
    array([[2., 0.],
           [0., 6.]])
    """
    directions = np.eye(len(at)) if directions is None else directions
    moves = (directions * steps).T
    if central:
        changes = [(function(at + move) - function(at - move)) / 2 for move in moves]
    else:
        value = function(at) if value is None else value
        changes = [function(at + move) - value for move in moves]
    return np.stack(changes, axis=-1) / steps


def curves_both_ways(gradient: Callable[[Array], Array], at: Array, units: Array) -> bool:
    """Whether the objective has positive and negative curvature, as any network with hidden units has.

    The Hessian is never formed. Its products with vectors are differences of gradients, and its extreme eigenvalues are
    read from the space that those products span (Rayleigh–Ritz on a Krylov space). ``units`` are natural steps.
    """
    basis, products = np.empty((len(at), 0)), named_stream("curvature").standard_normal((len(at), 1))
    for _ in range(min(KRYLOV_STEPS, len(at))):
        basis = np.column_stack([basis, np.linalg.qr(np.column_stack([basis, products[:, -1]])).Q[:, -1]])
        slopes = jacobian(gradient, at, SMALL_STEP, directions=units[:, None] * basis[:, -1:], central=True)
        products = np.column_stack([products, np.nan_to_num(units[:, None] * slopes)])
    curvatures = np.linalg.eigvals(basis.T @ products[:, 1:]).real
    return bool(min(curvatures.max(), -curvatures.min()) > CLEAR * np.abs(curvatures).max())


def nonlinearity(start: Array, middle: Array, end: Array) -> float:
    """How much the two halves of a step differ, as a share of the whole step's change.

    The arguments are a function's values at three equally spaced points. The result is 0 for a linear function
    or a constant one, 1/2 for a parabola from its vertex, and about 1 across a jump. It is above 1 across a
    pole, and infinite if a value is not finite.

    >>> nonlinearity(*np.array([0.0, 1.0, 4.0]))
    0.5
    """
    second_difference = float(np.linalg.norm(end - 2 * middle + start))
    change = float(np.linalg.norm(end - start))
    if not np.isfinite(second_difference + change):
        return np.inf
    return second_difference / max(change, TINY)
