"""Gaussian measurement error, whose conjugate has the same law."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._util.arrays import Array
from ..._util.frames import column_names
from ..._util.labels import positions, row_labels
from ..._util.tables import numeric_array
from ..._util.validation import real_array
from .base import Noise, Spreads, distinct_columns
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

    tail_rate = np.inf
    unit_bound = np.inf

    def __init__(self, *, cov: ArrayLike | None = None, sd: Spreads | None = None) -> None:
        if sd is not None and cov is None:
            self._set_spreads("sd", sd)
        elif cov is not None and sd is None:
            as_given = numeric_array("cov", cov)
            matrix = np.atleast_2d(real_array("cov", as_given))
            if (columns := column_names(cov)) is not None:
                self.columns = distinct_columns("cov", columns)
                matrix = _rows_in_column_order(matrix, row_labels(cov), columns)
            self.factor = square_root(matrix, single_precision=as_given.dtype == np.float32)
        else:
            raise TypeError("GaussianNoise takes exactly one of cov= and sd=.")

    def draw_unit_u(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return rng.standard_normal(shape)

    draw_unit_v = draw_unit_u

    def unit_v_from_normals(self, normals: Any, xp: Any, ndtr: Callable[[Any], Any]) -> Any:
        return normals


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
