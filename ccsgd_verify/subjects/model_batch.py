"""What is alike in each framework: a batch is read, normals become V, and losses get a floor or a standard error."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import numpy as np

from .._util.arrays import Array
from .._util.frames import column_names
from .._util.labels import require_aligned
from .._util.tables import numeric_array, require_complete
from ..method.noise.base import Noise, if_labelled, noise_for
from .model_watch import keeps_floor

HELD_OUT_DRAWS = 8  # of V for each row, which leave an eighth of the variance that one draw adds
STANDARD_ERRORS = 3  # up to the upper bound. A mean that one row has dragged down comes back with the first of them.


def batch_noise(noise: Noise, w: Any, y: Any, *, is_native: Callable[[Any], bool]) -> tuple[Noise, Any, Any]:
    """The noise laid out over the numbers in one input, and then w and y as NumPy arrays or the framework's own."""
    columns = None if is_native(w) else column_names(w)
    require_aligned({"w": w, "y": y, "noise": if_labelled(noise)})
    if not is_native(w):
        table, w = w, numeric_array("w", w)
        require_complete("w", np.atleast_1d(w), table)
    if not w.ndim or not len(w):
        raise ValueError(f"w must have shape (n, ...), with at least one row, got {tuple(w.shape)}.")
    if y is not None:
        y = y if is_native(y) else numeric_array("y", y)
        if y.shape[:1] != w.shape[:1]:
            raise ValueError(f"y must have {len(w)} rows, as w has, got shape {tuple(y.shape)}.")
    return noise_for(noise, math.prod(w.shape[1:]), columns, len(w)), w, y


def drawn_v(noise: Noise, normals: Any, xp: Any, ndtr: Callable[[Any], Any], convert: Callable[[Any], Any]) -> Any:
    """V (m, n, d) from standard normals (m, n, rank). ``convert`` puts a NumPy array where the normals are."""
    units = noise.unit_v_from_normals(normals, xp, ndtr)
    if not (noise.rank and noise.diagonal):
        return xp.einsum("...r,...dr->...d", units, convert(noise.factor.copy()))
    # A diagonal factor would be rank times as large as V.
    if noise.rank < noise.dim:  # an error-free column takes another's coordinate, times its sd of 0
        units = units[..., np.cumsum(noise.largest_sd > 0) - 1]
    return units * convert(noise.sd.copy())


def require_floor(floor: object) -> None:
    if floor is not None and (isinstance(floor, bool) or not isinstance(floor, Real) or not math.isfinite(floor)):
        raise ValueError(f"floor must be a finite number, such as 0.0 for a squared error, or None, got {floor!r:.60}.")


def floored(loss: Any, floor: float | None, xp: Any) -> Any:
    """|loss − floor| + floor (Kiryo et al. 2017; Ishida et al. 2020). A loss above the floor keeps every bit."""
    if floor is None or not keeps_floor():
        return loss
    return xp.where(loss < floor, 2 * floor - loss, loss)


@dataclass(frozen=True)
class LossEstimate:
    """An estimate of a model's loss on clean rows, from noisy ones that it was not trained on.

    Attributes
    ----------
    mean, se
        The unbiased estimate, which may be negative, and its standard error.
    upper
        The mean and three standard errors, or infinity if the loss is not finite. Choose a checkpoint by this: the
        mean of a model that has run away is so noisy that it is often the lowest of all.
    """

    mean: float
    se: float
    upper: float

    @classmethod
    def of(cls, losses: Array) -> Self:
        """From the real parts of the losses (draws, rows)."""
        if losses.shape[1] < 2:
            raise ValueError("w must have at least two rows, to give a standard error.")
        with np.errstate(all="ignore"):
            by_row = losses.mean(axis=0, dtype=float)
            mean, se = float(by_row.mean()), float(by_row.std(ddof=1)) / math.sqrt(len(by_row))
        upper = mean + STANDARD_ERRORS * se
        return cls(mean, se, upper if math.isfinite(upper) else math.inf)


def as_terms_of(whole: float, by_row: Array) -> Array:
    """The rows' own losses, scaled so that their mean is the loss of the ``whole`` batch."""
    rounding = np.finfo(np.float32).eps ** (1 / 2)
    for terms in (by_row, len(by_row) * by_row):
        if not math.isfinite(whole) or abs(terms.mean(dtype=float) - whole) <= rounding * np.abs(terms).mean():
            return terms
    raise ValueError(
        "loss must be the mean or the sum of a loss for each row, to give a standard error. Do not divide it by a "
        "summary of the batch, such as a count or a sum of weights, and pass any weights as a part of y."
    )
