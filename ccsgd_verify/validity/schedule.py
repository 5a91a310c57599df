"""When a loop of small calls examines its function again, if no trace has proved it sound once and for all."""

import numpy as np

from .._util.arrays import Array, with_responses
from .bias import NOMINAL_ROWS
from .rows import NoisyRows

SECOND_LOOK, GROWTH = 128, 4  # in calls: the second look, and how many times as late each further one is
# How far a size may go past those that were examined. The bias of a pole is steep in θ and in the noise.
MARGIN = 0.25


class Schedule:
    """An examination holds until a size or the data leave the range that it saw, or the calls have grown fourfold.

    The sizes are those of θ, of the noise, of the study, and any others that the function is known to depend on.
    """

    def __init__(self) -> None:
        self.calls, self.next_look = 0, 1
        self._sizes, self._data = _Range(), _Range()

    def is_due(self, sizes: Array, rows: NoisyRows) -> bool:
        """Counts a call, and says whether it is to be examined. Beside a large one that is cheap."""
        self.calls += 1
        if self.calls >= self.next_look or rows.total > NOMINAL_ROWS:
            return True
        sizes, data = _with_noise(sizes, rows), with_responses(rows.w, rows.y)
        trusted_sizes = self._sizes.widened(MARGIN * np.abs(self._sizes.ends))
        return not (
            _inside(sizes, trusted_sizes) and _inside(data, self._data.widened(np.ptp(self._data.ends, axis=0)))
        )

    def passed(self, sizes: Array, rows: NoisyRows) -> None:
        self._sizes.include(_with_noise(sizes, rows)[None])
        self._data.include(with_responses(rows.w, rows.y))
        if self.calls >= self.next_look:
            self.next_look = max(SECOND_LOOK, GROWTH * self.calls)


class _Range:
    """The least and the greatest value (2, k) that each of some quantities has had."""

    def __init__(self) -> None:
        self.ends = np.array([[np.inf], [-np.inf]])

    def include(self, values: Array) -> None:
        low, high = self.ends
        self.ends = np.array([np.minimum(low, values.min(axis=0)), np.maximum(high, values.max(axis=0))])

    def widened(self, margins: Array) -> Array:
        return np.asarray(self.ends + [[-1], [1]] * margins)


def _inside(values: Array, ends: Array) -> bool:
    return bool(((ends[0] <= values) & (values <= ends[1])).all())


def _with_noise(sizes: Array, rows: NoisyRows) -> Array:
    return np.concatenate([sizes, rows.noise.largest_sd])
