"""The one record of rows."""

from dataclasses import dataclass, replace
from typing import Any, Self

from .._util.arrays import Array, take
from ..method.noise.base import Noise


@dataclass(frozen=True)
class Rows:
    """Rows of inputs, clean or observed, with all that goes with each of them.

    Attributes
    ----------
    z, y
        The inputs (n, d) and their responses, if the score takes any.
    noise
        The law of their error, if it is known. It may differ by row.
    weight
        (n,): how much each row counts in a mean, if they do not count alike.
    position
        (n,): where each row stands in the user's data set, if they come from one.
    """

    z: Array
    y: Array | None = None
    noise: Noise | None = None
    weight: Array | None = None
    position: Array | None = None

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, index: Any) -> Self:
        """Some of the rows, by a slice, a mask or their indices."""
        return replace(
            self,
            z=self.z[index],
            y=take(self.y, index),
            noise=self.noise and self.noise.rows(index),
            weight=take(self.weight, index),
            position=take(self.position, index),
        )
