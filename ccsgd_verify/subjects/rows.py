"""The one record of rows."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from .._util.arrays import Array, take
from .._util.text import vector
from ..method.adapter import Score
from ..method.noise.base import Noise
from ..method.noise.gaussian import GaussianNoise

NO_NOISE = GaussianNoise(sd=[0])


@dataclass(frozen=True)
class Rows:
    """Rows of inputs, clean or observed, with all that goes with each of them.

    Attributes
    ----------
    z, y
        The inputs (n, d) and their responses, if the score takes any.
    noise
        The law of their error, which may differ by row.
    weight
        (n,): how much each row counts in a mean, if they do not count alike.
    position
        (n,): where each row stands in the user's data set, if they come from one.
    invented
        Whether they are made up, so that a message may show them. Any others may be someone's data.
    """

    z: Array
    y: Array | None = None
    noise: Noise = NO_NOISE
    weight: Array | None = None
    position: Array | None = None
    invented: bool = False

    @staticmethod
    def numbered(z: Array, y: Array | None, noise: Noise, weight: Array | None = None) -> "Rows":
        """All the rows of a data set."""
        return Rows(z, y, noise, weight, np.arange(len(z)))

    def __len__(self) -> int:
        return len(self.z)

    def __getitem__(self, index: Any) -> Self:
        """Some of the rows, by a slice, a mask or their indices."""
        return replace(
            self,
            z=self.z[index],
            y=take(self.y, index),
            noise=self.noise.rows(index),
            weight=take(self.weight, index),
            position=take(self.position, index),
        )

    def place(self, theta: Array) -> str:
        """θ and the first row in words. Only an invented row is shown; one of a data set is named by its position."""
        if self.position is not None:
            return f"θ = {vector(theta)} and the row at position {self.position[0]} of the data"
        if not self.invented:
            return f"θ = {vector(theta)} and a row of the sample"
        response = "" if self.y is None else f", y = {vector(np.atleast_1d(self.y[0])).strip('()')}"
        return f"θ = {vector(theta)}, z = {vector(self.z[0].real)}{response}"

    def offsets(self, rng: np.random.Generator) -> Array:
        """A draw (n, d) of U + iV for each row."""
        return self.noise.draw_offsets(rng, (len(self),))

    def scores(self, score: Score, theta: Array) -> Array:
        """Re g (n, p) on each row, times its weight."""
        return self.weighted(score(theta, self.z, self.y))

    def weighted(self, values: Array) -> Array:
        """``values`` (n, …) times the weight of their row."""
        return values if self.weight is None else (values.T * self.weight).T


class NoiseStudy(ABC):
    """Measurements from which the noise of some ``columns`` is estimated, once the data are at hand."""

    columns: tuple[Any, ...]

    @abstractmethod
    def for_data(self, rows: Rows, names: Sequence[Any] | None, tables: Mapping[str, object]) -> tuple[Rows, object]:
        """First, the rows without their systematic errors, and with the law of the rest.

        ``names`` are those of their columns, and ``tables`` the arguments that they came in, which may have row labels.
        """


def joined(parts: Sequence[Rows]) -> Rows:
    """The rows of all the parts, one after another, without their noise."""
    columns = zip(*((part.z, part.y, part.weight, part.position) for part in parts), strict=True)
    z, y, weight, position = (None if column[0] is None else np.concatenate(column) for column in columns)
    return Rows(np.asarray(z), y, NO_NOISE, weight, position)
