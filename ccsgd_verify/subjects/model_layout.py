"""The shapes in which a model takes its data, which the checks hold as flat rows of doubles."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .._util.arrays import Array
from .._util.frames import column_names
from .._util.tables import numeric_array


@dataclass(frozen=True)
class Layout:
    """The shape and type of one input, such as an image, and of one response."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    response_shape: tuple[int, ...] = ()
    response_dtype: np.dtype[Any] | None = None

    @classmethod
    def of(cls, z: Any, y: Any) -> Self:
        inputs = _with_rows("z", z)
        dtype = np.dtype(np.float32 if inputs.dtype == np.float32 else np.float64)
        if y is None:
            return cls(inputs.shape[1:], dtype)
        responses = _with_rows("y", y)
        return cls(inputs.shape[1:], dtype, responses.shape[1:], responses.dtype)

    @property
    def dim(self) -> int:
        return math.prod(self.shape)

    def inputs(self, rows: Array) -> Array:
        return rows.reshape(len(rows), *self.shape)

    def responses(self, y: Array | None) -> Array | None:
        """Whole numbers get their type back, since a loss may index by them. Others stay doubles."""
        if y is None or self.response_dtype is None:
            return None
        is_whole = self.response_dtype.kind != "f" and np.array_equal(y, y.round())
        return y.reshape(len(y), *self.response_shape).astype(self.response_dtype if is_whole else float)

    def as_given(self, rows: Array, y: Array | None) -> tuple[Array, Array | None]:
        """Copies with the shapes and the types of the user's own data."""
        inputs, responses = self.inputs(rows).astype(self.dtype), self.responses(y)
        return inputs, None if responses is None else responses.astype(self.response_dtype)


def as_table(name: str, values: Any) -> Any:
    """``values`` with one row for each observation. A table stays as it is, and keeps its labels."""
    if column_names(values) is not None or (name == "y" and np.ndim(values) == 1):
        return values
    array = _with_rows(name, values)
    return array.reshape(len(array), math.prod(array.shape[1:]))


def _with_rows(name: str, values: Any) -> Array:
    array = numeric_array(name, values)
    if not array.ndim:
        raise ValueError(f"{name} must have an entry for each observation, got the single number {array}.")
    return array
