"""Where SGD on an update ends: at a root of its mean, if the Jacobian there pulls every direction back."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
from scipy import optimize, stats

from .._util.arrays import Array
from ..analysis.geometry import Objective
from ..analysis.pilot import Pilot
from .blocks import COPIES
from .update import Update

Stability = Literal["stable", "unstable", "unclear"]

DOUBT = 1e-3  # the chance of calling a root stable, or unstable, when it is on the edge


@dataclass(frozen=True)
class MeanUpdate(Objective):
    """An update averaged over blocks of rows, each given with its responses."""

    blocks: Sequence[tuple[Update, Array | None]]

    @classmethod
    def of(cls, pilot: Pilot, blocks: Sequence[tuple[Update, Array | None]]) -> Self:
        return cls(pilot.score, pilot.z, pilot.y, pilot.centres[-1].units, pilot.precision, blocks)

    def gradient(self, theta: Array) -> Array:
        means = [np.einsum("np->p", update.of(self.score, theta, y)) / len(update.w) for update, y in self.blocks]
        return np.asarray(np.mean(means, axis=0))

    def by_clean_row(self, theta: Array) -> Array:
        """(blocks, clean rows, p): the mean over each row's copies, which are not independent."""
        values = np.array([update.of(self.score, theta, y) for update, y in self.blocks])
        return np.asarray(values.reshape(len(values), -1, COPIES, len(theta)).mean(axis=2))


@dataclass(frozen=True)
class Root:
    """To first order, the Monte Carlo error of ``theta`` is the mean of ``influence`` (blocks, clean rows, p)."""

    theta: Array
    influence: Array
    stability: Stability


def find_root(mean: MeanUpdate, start: Array) -> Root | None:
    """The root downhill from ``start`` or, failing that, any isolated root near it."""
    try:
        theta = mean.descend(start)
        if theta is None:
            found = optimize.root(lambda step: mean.gradient(start + mean.units * step), np.zeros(len(start)))
            if not found.success:
                return None
            theta = start + mean.units * found.x
        hessians = np.array([replace(mean, blocks=[block]).hessian(theta) for block in mean.blocks])
        if np.abs(mean.curvatures(hessians.mean(axis=0))).min() <= mean.flat:
            return None
        influence = -mean.by_clean_row(theta) @ np.linalg.inv(hessians.mean(axis=0)).T
    except (ArithmeticError, ValueError):  # the search left the parameters' domain
        return None
    return Root(theta, influence, _stability(hessians))


def _stability(hessians: Array) -> Stability:
    """By the sign of the lowest eigenvalue, with a jackknife over the blocks for its error."""
    count, total = len(hessians), hessians.sum(axis=0)
    lowest = np.linalg.eigvals(total / count).real.min()
    without_one = np.linalg.eigvals((total - hessians) / (count - 1)).real.min(axis=1)
    if abs(lowest) <= stats.t.isf(DOUBT, count - 1) * without_one.std() * np.sqrt(count - 1):
        return "unclear"
    return "stable" if lowest > 0 else "unstable"
