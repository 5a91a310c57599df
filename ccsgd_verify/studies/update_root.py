"""Where SGD on an update ends: at a root of its mean, if the Jacobian there pulls every direction back."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._util.arrays import Array
from ..baselines.update import Update
from ..pilot.pilot import Pilot
from ..solving.roots import stable_root
from ..solving.stability import Stability, stability
from .noisy_copies import COPIES


@dataclass(frozen=True)
class UpdateRoot:
    """A root of an update's mean.

    To first order, the Monte Carlo error of ``theta`` is the mean of ``influence`` (blocks, clean rows, p).
    """

    theta: Array
    influence: Array
    stability: Stability


def root_of_update(pilot: Pilot, blocks: Sequence[tuple[Update, Array | None]], start: Array) -> UpdateRoot | None:
    """The root of an update's mean over blocks of rows, each given with its responses: a stable one if possible."""

    def rows(theta: Array) -> Array:
        """The mean over each row's copies, which are not independent."""
        values = np.concatenate([update.of(pilot.score.tolerant, theta, y) for update, y in blocks])
        return np.einsum("ncp->np", values.reshape(-1, COPIES, len(theta))) / COPIES

    if (found := stable_root(rows, start, np.eye(len(start)), pilot.precision)) is None:
        return None
    influence = len(found.rows) * found.effects.reshape(len(blocks), -1, len(start))
    return UpdateRoot(found.root, influence, stability(rows, found.root, found.preconditioner))
