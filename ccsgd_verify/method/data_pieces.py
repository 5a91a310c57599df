"""Reads the data of a run in pieces of one size, so that neither memory nor the result depends on chunks.

Data in memory are checked before the first step. A NaN in a memory map or an iterator is refused when it is reached,
and so is an iterator whose length does not match an array of step sizes or the rows of the noise.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import Array, take
from .._util.frames import column_names
from .._util.labels import require_aligned
from .._util.tables import require_complete
from .._util.validation import shaped_observations
from .noise.base import Noise

Data = ArrayLike | Iterator[ArrayLike] | Iterator[tuple[ArrayLike, ArrayLike]]
Piece = tuple[Array, Array | None]  # w (R, n, d), and y (R, n) or (R, n, k)

PIECE_VALUES = 2**18  # numbers per piece and replicate: enough that starting an engine costs nothing
MOST_PIECE_VALUES = 2**23  # over all replicates: 64 MB
WIDE_ROW = 128  # columns, past which pieces grow, since the bias check copies a thousand rows for each


@dataclass(frozen=True)
class ChunkShape:
    """What all chunks must share."""

    replicates: int | None  # None where w has no such axis
    dim: int
    columns: tuple[Any, ...] | None
    response: tuple[int, ...] | None  # the shape of one row's y

    def __str__(self) -> str:
        replicates = "" if self.replicates is None else f"{self.replicates} replicates, "
        columns = f"{self.dim} columns" if self.columns is None else f"the columns {list(self.columns)}"
        response = "no y" if self.response is None else f"a y of shape {self.response} per row"
        return f"{replicates}{columns} and {response}"


@dataclass(frozen=True)
class Source:
    """Chunks whose shapes are checked. ``rows`` is None for an iterator, whose length is not known."""

    shape: ChunkShape
    rows: int | None
    chunks: Iterator[Piece]
    finite: bool = False  # whether the values are checked too

    def pieces(self, batch_size: int) -> Iterator[Piece]:
        """Finite doubles, in whole mini-batches but for the last."""
        wanted = PIECE_VALUES * max(self.shape.dim // WIDE_ROW, 1)
        values = min(wanted, MOST_PIECE_VALUES // (self.shape.replicates or 1))
        batches = max(values // (self.shape.dim * batch_size), 1)
        size = batches * batch_size
        held: list[Piece] = []
        missing = size  # rows that the next piece still lacks
        for w, y in self.chunks:
            while w.shape[1] >= missing:
                yield self._join([*held, (w[:, :missing], take(y, np.s_[:, :missing]))])
                w, y = w[:, missing:], take(y, np.s_[:, missing:])
                held, missing = [], size
            if w.shape[1]:  # copied, because a reader may fill the same buffer again
                held.append((w.copy(), None if y is None else y.copy()))
                missing -= w.shape[1]
        if held:
            yield self._join(held)

    def _join(self, parts: list[Piece]) -> Piece:
        ws, ys = zip(*parts, strict=True)
        w, y = _joined(ws), None if ys[0] is None else _joined(ys)
        if not self.finite:
            _require_complete((w, y))
        return w, y


def read(w: Data, y: ArrayLike | None, noise: Noise | None = None) -> Source:
    """The data of a run. Their row labels must agree with those of ``noise``, which is None if it has none."""
    if isinstance(w, Iterator) and y is not None:
        raise ValueError("y must be left out when w is an iterator; let the iterator yield pairs (w, y).")
    chunks = _alike(map(_unpacked, w) if isinstance(w, Iterator) else [(w, y)], noise)
    shape, first = next(chunks)
    # Bad values are refused before any work, except on disk, where that would double the reading.
    if in_memory := not isinstance(w, Iterator | np.memmap):
        _require_complete(first, w, y)
    rows = None if isinstance(w, Iterator) else first[0].shape[1]
    return Source(shape, rows, chain([first], (chunk for _, chunk in chunks)), finite=in_memory)


def _alike(chunks: Iterable[Any], noise: Noise | None) -> Iterator[tuple[ChunkShape, Piece]]:
    """The chunks that are not empty, which must all have one shape."""
    seen, first = 0, None
    for w, y in chunks:
        shape, chunk = _shaped(w, y)
        if not (rows := chunk[0].shape[1]):
            continue
        first = first or shape
        if shape != first:
            raise ValueError(f"Every chunk must have {first}, as the first has; got one with {shape}.")
        if shape.replicates is None and noise is not None:
            require_aligned({"w": w, "y": y, "noise": noise.rows(slice(seen, seen + rows))})
        seen += rows
        yield shape, chunk
    if not seen:
        raise ValueError("w must have at least one row, but it is empty or already used up.")


def _unpacked(chunk: Any) -> tuple[Any, ...]:
    if not isinstance(chunk, tuple):
        return chunk, None
    if len(chunk) != 2:
        raise ValueError(f"w must yield arrays or pairs (w, y), got a tuple of length {len(chunk)}.")
    return chunk


def _shaped(w: ArrayLike, y: ArrayLike | None) -> tuple[ChunkShape, Piece]:
    rows, responses = shaped_observations(w, y, replicates=True)
    dim = rows.shape[-1]
    response = None if responses is None else responses.shape[rows.ndim - 1 :]
    if rows.ndim == 3:
        return ChunkShape(len(rows), dim, None, response), (rows, responses)
    return ChunkShape(None, dim, column_names(w), response), (rows[None], take(responses, None))


def _joined(parts: tuple[Any, ...]) -> Array:
    return np.asarray(parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1), float)


def _require_complete(rows: Piece, w: object = None, y: object = None) -> None:
    """``w`` and ``y`` are the tables that the rows came from, if those are at hand."""
    for name, values, table in zip("wy", rows, (w, y), strict=True):
        if values is not None:
            replicates_stacked = values.reshape(-1, *values.shape[2:])
            require_complete(name, replicates_stacked, table)
