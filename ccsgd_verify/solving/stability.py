"""Whether SGD settles at a root or runs away from it.

Small steps follow θ' = −H(θ − θ*), so the root attracts when every eigenvalue of the Jacobian H has a positive
real part. A symmetric H keeps the signs of its eigenvalues in any coordinates, so those of the preconditioner
serve. No other H does: rescaling can turn an outward spiral into an inward one, so its own eigenvalues are needed.
"""

from dataclasses import replace
from enum import StrEnum

import numpy as np
from scipy.special import stdtrit

from .._util.arrays import Array
from .derivatives import RowScores
from .preconditioner import Preconditioner

BLOCKS = 16  # of a sample; their spread gives a standard error to within a fifth
DOUBT = 1e-3  # the chance of calling a root stable, or unstable, when it is on the edge


class Stability(StrEnum):
    STABLE = "stable"
    UNSTABLE = "unstable"
    UNCLEAR = "unclear"
    AT_A_KINK = "at a kink"  # the mean score jumps across zero there, and has no root


def is_stable(preconditioner: Preconditioner) -> bool:
    """Whether the root attracts SGD on exactly the rows that the preconditioner was made from."""
    return _lowest(preconditioner, np.eye(len(preconditioner.steps))) > 0


def stability(rows: RowScores, theta: Array, preconditioner: Preconditioner) -> Stability:
    """The same for the population of which the rows are a sample, in ``BLOCKS`` independent blocks of equal size.

    The lowest eigenvalue gets a standard error from the jackknife over blocks, and a t-test for its sign.
    """

    def block_means(at: Array) -> Array:
        values = rows(at)
        return values.reshape(BLOCKS, -1, values.shape[1]).mean(axis=1)

    by_block = preconditioner.jacobians(block_means, theta)
    without_one = (by_block.sum(axis=0) - by_block) / (BLOCKS - 1)
    if not np.isfinite(by_block).all():
        return Stability.UNCLEAR
    lowest = _lowest(preconditioner, by_block.mean(axis=0))
    error = np.std([_lowest(preconditioner, jacobian) for jacobian in without_one]) * np.sqrt(BLOCKS - 1)
    if not abs(lowest) > -stdtrit(BLOCKS - 1, DOUBT) * error:
        return Stability.UNCLEAR
    return Stability.STABLE if lowest > 0 else Stability.UNSTABLE


def eigenvalues(preconditioner: Preconditioner) -> Array:
    """The eigenvalues of H, flat directions left out. Some are listed twice.

    They may span more digits than a double has, so the large ones are taken from H, and the small from its inverse.
    """
    count = len(preconditioner.steps)
    large = _largest_eigenvalues(preconditioner.raw_jacobian, count)
    small = 1 / _largest_eigenvalues(preconditioner.left.T @ preconditioner.basis, count)
    middle = np.sqrt(np.abs(large[0] * small[0]))
    return np.concatenate([large[np.abs(large) >= middle / 2], small[np.abs(small) <= 2 * middle]])


def _largest_eigenvalues(matrix: Array, count: int) -> Array:
    values = np.linalg.eigvals(matrix)
    return values[np.argsort(-np.abs(values))[:count]]


def _lowest(preconditioner: Preconditioner, jacobian: Array) -> float:
    """A number with the sign of the lowest eigenvalue, for a ``jacobian`` in the preconditioner's coordinates."""
    if preconditioner.curvatures is None:
        inverted = replace(preconditioner, left=preconditioner.left @ np.linalg.pinv(jacobian).T)
        return float(eigenvalues(inverted).real.min())
    hessian = preconditioner.hessian @ jacobian
    return float(np.linalg.eigvalsh(hessian + hessian.T)[0])
