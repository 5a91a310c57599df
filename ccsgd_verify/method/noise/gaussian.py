"""Gaussian measurement error, whose conjugate has the same law.

U + iV is then circularly symmetric, so it reaches the discs about z itself.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._util.arrays import Array
from ..._util.frames import column_names
from ..._util.labels import positions, row_labels
from ..._util.streams import complex_normal
from ..._util.tables import numeric_array
from ..._util.validation import real_array
from .base import Circles, Noise, Spreads, distinct_columns
from .factors import factor_of
from .square_root import square_root


class GaussianNoise(Noise):
    """U ~ N(0, Ω) for any positive semidefinite Ω, corrected by V ~ N(0, Ω).

    Parameters
    ----------
    cov
        Ω, of shape (d, d), or (n, d, d) with a matrix for each row of the data. A table names the columns
        that have error, and the others have none.
    sd
        In place of ``cov``, the standard deviations of independent errors: of shape (d,), or (n, d) to differ
        by row, or by name, as ``{column: sd}`` or a table. An error-free column has 0, or is not named.

    Examples
    --------
    >>> GaussianNoise(sd=[0.5, 0]).cov
    array([[0.25, 0.  ],
           [0.  , 0.  ]])
    """

    order, decay = 2, 0.5
    reach_in_words = "out to {:g} standard deviations"

    def __init__(self, *, cov: ArrayLike | None = None, sd: Spreads | None = None) -> None:
        if sd is not None and cov is None:
            self._set_spreads("sd", sd)
        elif cov is not None and sd is None:
            as_given = numeric_array("cov", cov)
            matrix = np.atleast_2d(real_array("cov", as_given))
            if (columns := column_names(cov)) is not None:
                self.columns = distinct_columns("cov", columns)
                matrix = _rows_in_column_order(matrix, row_labels(cov), columns)
            self._factor = factor_of(square_root(matrix, single_precision=as_given.dtype == np.float32))
        else:
            raise TypeError("GaussianNoise takes exactly one of cov= and sd=.")

    def draw_unit_u(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.standard_normal(shape)

    draw_unit_v = draw_unit_u

    def unit_v_from_normals(self, normals: Any, xp: Any, ndtr: Callable[[Any], Any]) -> Any:
        return normals

    def draw_axes(self, rng: np.random.Generator, count: int) -> Array:
        return complex_normal(rng, (count, self.rank))

    def rings(self, radii: Array, turns: Array) -> Array:
        return np.outer(radii, turns)

    def circles(self, axes: Array, shares: Array) -> Circles:
        offsets = self.reach * shares[:, None] * axes / np.linalg.norm(axes, axis=1, keepdims=True)
        return 0 * offsets, offsets

    def random_circles(self, rng: np.random.Generator, count: int) -> Circles:
        length = (2 * self.rank) ** 0.5 + 4  # a draw's length is near √(2 rank), give or take 0.7
        return self.circles(self.draw_axes(rng, count), np.full(count, max(length / self.reach, 1)))

    def chance_beyond(self, shares: Array) -> Array:
        return np.exp(-self.depth(self.reach * shares))

    def bias_rule(self, axis: Array, strata: Array, turns: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """U + iV has a uniform phase. Its radius along the axis is drawn evenly, and weighted by its density."""
        radii, draws = self.reach * strata, self.draw_axes(rng, len(strata))
        points = around_circles(draws + (radii - draws @ axis)[:, None] * axis, turns, rng)
        weights = self.reach * radii * self.chance_beyond(strata) / turns
        return np.pad(points, ((0, 0), (1, 0), (0, 0))), weights[:, None].repeat(turns, axis=1)


def around_circles(offsets: Array, count: int, rng: np.random.Generator) -> Array:
    """``count`` evenly spaced rotations (n, count, d) of each of the ``offsets`` (n, d), from a random angle."""
    starts = np.exp(2j * np.pi * rng.random((len(offsets), 1))) * offsets
    turns = np.exp(2j * np.pi * np.arange(count) / count)
    return np.multiply.outer(turns, starts).swapaxes(0, 1)


def _rows_in_column_order(cov: Array, rows: Any, columns: tuple[Any, ...]) -> Array:
    """Rows go by their labels if those are the columns' labels, and by position if they are none of them."""
    if rows is None or len(rows) != len(columns):
        return cov
    if order := positions(rows, columns):
        return cov[order]
    if set(rows) & set(columns) and list(rows) != list(range(len(rows))):
        raise ValueError(
            f"cov must have the same labels on both axes, but its rows are {list(rows)} and its columns "
            f"{list(columns)}."
        )
    return cov
