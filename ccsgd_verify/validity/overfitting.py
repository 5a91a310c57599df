"""Notices a loop that has driven the corrected loss of its noisy rows far below any clean loss.

On fresh rows the corrected loss has the mean of the clean one, so nothing is judged until a row comes back. Until then
the loss only shows how far from zero it strays by chance, however heavy its tails. After that a batch is low if it lies
further below zero than any of those lay on either side. A mean would be no use: once a network has run away, the
loss's spread grows faster than its mean falls. A row is known by its values, so a tie in discrete data under discrete
noise counts as one that came back.

Low batches are counted by Page's CUSUM test. If at most one in ten is low by chance, it errs less than once in a
billion steps. Before it refuses, it asks how low real outputs can take the loss, since a likelihood may be negative.
"""

import math
from collections.abc import Callable

from .._util.arrays import with_responses
from ..method.adapter import ScoreError
from ..results.causes import OVERFITS
from ..subjects.rows import Rows

FIRST_BATCHES = 32  # are never judged. A later one like them is further out than all with a chance of 1 in 33.
BY_CHANCE = 0.1  # the share of low batches that is borne. In a runaway it is a half or more.
THRESHOLD = math.log(1e9)  # a thousandth of a false refusal in a run of a million steps


class OverfittingTest:
    """Follows the losses of one model's training steps."""

    def __init__(self) -> None:
        self.batches, self.margin, self.evidence = 0, 0.0, 0.0
        self.is_reused = False
        self.remembered: set[bytes] = set()

    def step(self, loss: float, rows: Callable[[], Rows], least_loss: Callable[[], float]) -> None:
        """Raises ``ScoreError`` if the loop overfits. ``least_loss`` is that of this batch, over all real outputs."""
        self.batches += 1
        self.is_reused = self.is_reused or self._has_come_back(rows())
        if not self.is_reused or self.batches <= FIRST_BATCHES:
            self.margin = max(self.margin, abs(loss))
            return
        chance = BY_CHANCE if loss < -self.margin else 1 - BY_CHANCE
        self.evidence = max(self.evidence - math.log(2 * chance), 0)
        if self.evidence < THRESHOLD:
            return
        self.evidence = 0
        self.margin -= 2 * min(least_loss(), 0)  # twice, since other batches can go lower
        if loss < -self.margin:
            raise ScoreError(
                f"The model overfits the noise: on rows that it has seen before, its corrected loss has fallen to "
                f"{loss:.3g}, which no clean loss could be.",
                "Start again, and give corrected_loss the least that a clean loss can be, such as floor=0.0 for a "
                "squared error. Choose the epoch by the upper bound of clean_loss on held-out rows. Fewer epochs, "
                "smaller steps, more rows and weight decay help too. Check also that the noise is not overstated.",
                cause=OVERFITS,
            )

    def _has_come_back(self, rows: Rows) -> bool:
        """Of k batches it remembers one row from each of √k, so a stream of any length costs little."""
        keys = [row.tobytes() for row in with_responses(rows.z, rows.y)]
        is_known = not self.remembered.isdisjoint(keys)
        if len(self.remembered) ** 2 < self.batches:
            self.remembered.add(keys[0])
        return is_known
