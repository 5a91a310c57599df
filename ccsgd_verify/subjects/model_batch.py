"""What ``corrected_loss`` does alike in each framework: it reads a batch, turns normals into V, and sets a floor."""

import math
from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np

from .._util.frames import column_names
from .._util.labels import require_aligned
from .._util.tables import numeric_array
from ..method.noise.base import Noise, if_labelled, noise_for
from .model_watch import note_floor


def batch_noise(noise: Noise, w: Any, y: Any, *, is_native: Callable[[Any], bool]) -> tuple[Noise, Any, Any]:
    """The noise laid out over the numbers in one input, and then w and y as NumPy arrays or the framework's own."""
    columns = None if is_native(w) else column_names(w)
    require_aligned({"w": w, "y": y, "noise": if_labelled(noise)})
    w = w if is_native(w) else numeric_array("w", w)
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
    if noise.rank and (diagonal := noise.diagonal) is not None:  # whose factor would be rank times as large as V
        if noise.rank < noise.dim:
            sources = np.zeros(noise.dim, int)  # an error-free column takes the first, times its sd of 0
            sources[diagonal.positions] = np.arange(noise.rank)
            units = units[..., sources]
        return units * convert(noise.sd.copy())
    if noise.per_row:
        return xp.einsum("mnr,ndr->mnd", units, convert(noise.factor.copy()))
    return units @ convert(noise.factor.T.copy())


def require_floor(floor: object) -> None:
    if floor is not None and (isinstance(floor, bool) or not isinstance(floor, Real) or not math.isfinite(floor)):
        raise ValueError(f"floor must be a finite number, such as 0.0 for a squared error, or None, got {floor!r:.60}.")


def floored(loss: Any, floor: float | None, xp: Any) -> Any:
    """|loss − floor| + floor (Kiryo et al. 2017; Ishida et al. 2020). A loss above the floor keeps every bit."""
    if floor is None:
        return loss
    note_floor()
    return xp.where(loss < floor, 2 * floor - loss, loss)
