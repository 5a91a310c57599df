"""When a loop of small calls examines its function again, if no trace has proved it sound once and for all."""

import numpy as np

from .._util.arrays import Array, with_responses
from ..subjects.rows import Rows

SECOND_LOOK, GROWTH = 128, 4  # in calls: the second look, and how many times as late each further one is
# How far a size may go past those that were examined. The bias of a pole is steep in θ and in the noise.
MARGIN = 0.25


class Schedule:
    """An examination holds until a size or the data leave the range that it saw, or the calls have grown fourfold.

    The sizes are those of θ, of the noise, of the study, and any others that the function is known to depend on.
    """

    def __init__(self) -> None:
        self.calls, self.next_look = 0, 1
        self._seen = np.array([[np.inf], [-np.inf]])  # the least and the greatest value of each size and column

    def is_due(self, sizes: Array, rows: Rows) -> bool:
        """Counts a call, and says whether it is to be examined."""
        self.calls += 1
        if self.calls >= self.next_look:
            return True
        values = _values(sizes, rows)
        is_size = np.arange(values.shape[1]) < len(sizes) + rows.noise.dim
        below, above = np.where(is_size, MARGIN * np.abs(self._seen), np.ptp(self._seen, axis=0))
        return not ((self._seen[0] - below <= values) & (values <= self._seen[1] + above)).all()

    def passed(self, sizes: Array, rows: Rows) -> None:
        low, high = _values(sizes, rows)
        self._seen = np.array([np.minimum(self._seen[0], low), np.maximum(self._seen[1], high)])
        if self.calls >= self.next_look:
            self.next_look = max(SECOND_LOOK, GROWTH * self.calls)


def _values(sizes: Array, rows: Rows) -> Array:
    """(2, k): the least and the greatest of each in one call."""
    data = with_responses(rows.z, rows.y)
    return np.array(
        [np.concatenate([sizes, rows.noise.largest_sd, end]) for end in (data.min(axis=0), data.max(axis=0))]
    )
