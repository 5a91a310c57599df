"""Checks of arguments: each turns a caller's argument into what the code needs, or says what is wrong."""

from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array
from .labels import require_aligned
from .tables import numeric_array, require_complete

MAX_DIM = 2_000  # Ω and the Hessian are dense, and are factorised in cubic time
MAX_DRAWS = 1_000_000  # averaging stops paying at an m in the tens or hundreds


def whole_number(name: str, value: object, *, least: int = 1, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, got {value!r}.")
    number = int(value)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, got {number}.")
    if most is not None and number > most:
        raise ValueError(f"{name} must be at most {most:,}, got {number:,}.")
    return number


def positive_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}.")
    if not 0 < float(value) < np.inf:
        raise ValueError(f"{name} must be positive and finite, got {value}.")
    return float(value)


def error_rate(alpha: object) -> float:
    if (rate := positive_number("alpha", alpha)) >= 1:
        raise ValueError(f"alpha must be below 1, since it is a probability such as 0.05; got {alpha}.")
    return rate


def true_or_false(name: str, value: object) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, got {value!r}.")
    return bool(value)


def as_list(given: Any) -> list[Any]:
    """An argument that is one item or several, as a list of its own."""
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def one_of(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")
    return value


def real_array(name: str, value: ArrayLike) -> Array:
    """``value`` as finite doubles. Does not copy an array that already is."""
    array = numeric_array(name, value).astype(float, copy=False)
    if missing := array.size - np.count_nonzero(np.isfinite(array)):
        raise ValueError(f"{name} must be finite, but {missing} of its values are missing, NaN or infinite.")
    return array


def parameters(name: str, value: ArrayLike, size: int | None = None) -> Array:
    """A value of θ as a new vector of finite doubles, of this ``size`` if one is given."""
    theta = np.atleast_1d(real_array(name, value)).copy()
    if theta.ndim != 1 or size not in (None, len(theta)):
        raise ValueError(f"{name} must have shape ({size or 'p'},), one per parameter, got {theta.shape}.")
    whole_number(f"the length of {name}", len(theta), most=MAX_DIM)
    return theta


def observations(w: ArrayLike, y: ArrayLike | None, *, name: str = "w") -> tuple[Array, Array | None]:
    """Rows of shape (n, d) and their responses, of shape (n,) or (n, k), as finite doubles."""
    rows, responses = shaped_observations(w, y, name=name)
    if not len(rows):
        raise ValueError(f"{name} must have shape (n, d), with at least one row, got {rows.shape}.")
    require_complete(name, rows, w)
    if responses is not None:
        require_complete("y", responses, y)
        responses = np.asarray(responses, float)
    return np.asarray(rows, float), responses


def shaped_observations(
    w: ArrayLike, y: ArrayLike | None, *, name: str = "w", replicates: bool = False
) -> tuple[Array, Array | None]:
    """Rows and responses whose shapes and row labels agree. Their values are not looked at.

    With ``replicates``, both may have a leading axis of independent data sets.
    """
    rows = numeric_array(name, w)
    axes = (2, 3) if replicates else (2,)
    if rows.ndim not in axes or not rows.shape[-1] or rows.shape[:-2] == (0,):
        or_stacked = ", or (R, n, d) for replicates" if replicates else ""
        raise ValueError(f"{name} must have shape (n, d), a row per observation{or_stacked}; got {rows.shape}.")
    whole_number(f"the number of columns of {name}", rows.shape[-1], most=MAX_DIM)
    if y is None:
        return rows, None

    responses, leading = numeric_array("y", y), rows.shape[:-1]
    if responses.shape[: len(leading)] != leading or responses.ndim > rows.ndim:
        raise ValueError(
            f"y must have {leading[-1]} rows, as {name} has, with shape {leading} or one more axis; "
            f"got {responses.shape}."
        )
    if rows.ndim == 2:
        require_aligned({name: w, "y": y})
    # A single column would broadcast against (n,) inside a score, into an n-by-n matrix.
    return rows, responses[..., 0] if responses.shape == (*leading, 1) else responses
