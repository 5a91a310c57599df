"""Where SGD on an update ends: at a root of its mean, if the Jacobian there pulls every direction back."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from .._util.arrays import Array
from .._util.text import vector
from ..baselines.update import Update
from ..pilot.pilot import Pilot
from ..solving.roots import stable_root
from ..solving.stability import stability
from .noisy_copies import COPIES, NoisyCopies

# The updates that SGD is run on, each with its weight in the estimate. Only SIMEX has more than one.
Method = Callable[[NoisyCopies], list[tuple[float, Update]]]
# θ, and the influence of each row (blocks, clean rows, p), whose mean is its Monte Carlo error to first order.
Root = tuple[Array, Array]


class NoLimitError(ValueError):
    """A method is not seen to end anywhere. The message is its note in the table."""


def root_of_method(pilot: Pilot, blocks: Sequence[NoisyCopies], method: Method, start: Array) -> Root:
    """The weighted sum of the stable roots of a method's updates, each over all the blocks of rows."""

    def mean_over_copies(updates: Sequence[Update], theta: Array) -> Array:
        """For each row, since its copies are not independent."""
        values = [
            update.of(pilot.score.tolerant, theta, block.y) for update, block in zip(updates, blocks, strict=True)
        ]
        return np.einsum("ncp->np", np.reshape(values, (-1, COPIES, len(theta)))) / COPIES

    theta = effects = 0 * start
    for run in zip(*map(method, blocks), strict=True):
        (weight, *_), updates = zip(*run, strict=True)
        rows = partial(mean_over_copies, updates)
        if (found := stable_root(rows, start, np.eye(len(start)), pilot.precision)) is None:
            raise NoLimitError("No stable limit: its mean update has no isolated root that could be found.")
        match stability(rows, found.root, found.preconditioner):
            case "unstable":
                raise NoLimitError(f"No stable limit: SGD runs away from its root at {vector(found.root)}.")
            case "unclear":
                raise NoLimitError("This sample cannot tell whether it has a stable limit; raise rows=.")
        theta, effects = theta + weight * found.root, effects + weight * found.effects
    return theta, len(effects) * effects.reshape(len(blocks), -1, len(start))
