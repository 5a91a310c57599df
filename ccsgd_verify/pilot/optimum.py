"""Where SGD on the clean score is headed, and the shape of the objective there."""

from dataclasses import dataclass

import numpy as np

from .._util.arrays import Array, column_means, ratio, root_mean_square
from .._util.precision import NEGLIGIBLE, ROUNDING_ALLOWANCE
from ..solving.derivatives import RowScores, curves_both_ways
from ..solving.descent import SETTLED, descend
from ..solving.preconditioner import Preconditioner, SingularError
from ..solving.roots import stable_root
from ..solving.stability import Stability, is_stable, stability

# Of the score's size. Where descent settles, a smooth mean score is within a few of its last steps of zero.
JUMP = 100 * SETTLED


@dataclass(frozen=True)
class Optimum:
    """A root of the mean clean score, found or given. Without a ``preconditioner``, its Jacobian is singular."""

    theta: Array
    preconditioner: Preconditioner | None
    stability: Stability

    @property
    def attracts(self) -> bool:
        """Whether SGD settles there."""
        return self.stability in (Stability.STABLE, Stability.AT_A_KINK)


@dataclass(frozen=True)
class CleanEquation:
    """The clean score on fixed rows, which are the whole population if ``exact`` and otherwise a sample of it.

    ``precision`` is the score's relative rounding error. ``starts`` (k, p) are values of θ to search from, in turn.
    """

    rows: RowScores
    exact: bool
    precision: float
    starts: Array

    def search(self, units: Array) -> Optimum | None:
        """The root that SGD settles at, if one is found, or else any root, or else a minimum at a kink in θ.

        ``units`` are the parameters' natural steps.
        """
        for start in self.starts:
            if found := self._root_from(start):
                return found
        end, has_settled = descend(self.rows, self.starts[-1], units)
        if not has_settled:
            return None
        rows = self.rows(end)
        is_off_zero = np.abs(column_means(rows)) > JUMP * root_mean_square(rows)
        return self._root_from(end) or (Optimum(end, None, Stability.AT_A_KINK) if is_off_zero.any() else None)

    def at(self, theta: Array) -> Optimum:
        """The shape of the objective at a θ that is said to be the optimum."""
        try:
            preconditioner = Preconditioner.unrefined(self._directions()).refined(self.rows, theta, self.rows(theta))
        except SingularError:
            return Optimum(theta, None, Stability.UNCLEAR)
        return self._judged(theta, preconditioner)

    def is_overparameterised(self, units: Array) -> bool:
        """Whether the objective is not convex at the start, and half of the parameters or more are redundant.

        That is a network with spare units, which has no isolated optimum to look for. ``units`` are the
        parameters' natural steps.
        """
        start, resolution = self.starts[0], 30 * self.precision ** (2 / 3)  # the error of central differences
        if _spanned(self.rows(start), resolution**0.5).shape[1] > len(start) / 2:
            return False
        return curves_both_ways(lambda theta: column_means(self.rows(theta)), start, units)

    def _root_from(self, start: Array) -> Optimum | None:
        found = stable_root(self.rows, start, self._directions(), self.precision)
        return self._judged(found.root, found.preconditioner) if found else None

    def _directions(self) -> Array:
        """Directions (p, r) that leave out any in which no row's score ever moves θ, as with collinear columns."""
        scores = np.concatenate([self.rows(start) for start in self.starts])
        spanned = _spanned(scores, max(NEGLIGIBLE, ROUNDING_ALLOWANCE * self.precision / 100))
        return spanned if 0 < spanned.shape[1] < len(spanned) else np.eye(len(spanned))

    def _judged(self, theta: Array, preconditioner: Preconditioner) -> Optimum:
        if is_stable(preconditioner):
            verdict = Stability.STABLE
        else:
            verdict = Stability.UNSTABLE if self.exact else stability(self.rows, theta, preconditioner)
        return Optimum(theta, preconditioner, verdict)


def _spanned(scores: Array, tolerance: float) -> Array:
    """Directions of θ (p, r), one for each dimension that the finite rows of ``scores`` span."""
    scores = scores[np.isfinite(scores).all(axis=1)]
    sizes = np.nan_to_num(root_mean_square(scores))
    triangle = np.linalg.qr(ratio(scores, sizes), mode="r")
    _, singular_values, axes = np.linalg.svd(triangle, full_matrices=False)
    return ratio(axes[singular_values > tolerance * singular_values.max(initial=0)].T, sizes[:, None])
