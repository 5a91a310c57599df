"""The numbers of ``Generator(SFC64).standard_normal``, to rounding, with the generator inside the loop.

Normals are most of the cost of a compiled step. NumPy and numba call the generator through a pointer for
each one; this is the same ziggurat (Marsaglia and Tsang, 2000) on the same bits, without that call.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from ...._util.arrays import Array
from .kernels import cached_on_disk, inner

TAIL = 3.6541528853610088  # where the tail must start for 256 layers of equal area to end at the peak
U = np.uint64  # numba turns a mix of signed and unsigned integers into floats


def _layer_widths() -> Array:
    """The base, which has the tail's area too, and then the other layers from the peak down."""
    height = math.exp(-(TAIL**2) / 2)
    area = TAIL * height + math.sqrt(math.pi / 2) * math.erfc(TAIL / math.sqrt(2))
    widths = [TAIL]
    while len(widths) < 255:
        widths.append(math.sqrt(-2 * math.log(area / widths[-1] + math.exp(-(widths[-1] ** 2) / 2))))
    return np.array([area / height, *reversed(widths)])


WIDTHS = _layer_widths()
# A point is surely under the density if it is within the width of the layer above. In units of 2⁻⁵² of its own width:
SURELY_UNDER = (np.array([TAIL, 0, *WIDTHS[1:-1]]) / WIDTHS * 2**52).astype(U)
HEIGHTS = np.array([1, *np.exp(-(WIDTHS[1:] ** 2) / 2)])
SIGNED_UNITS = np.concatenate([WIDTHS, -WIDTHS]) / 2**52  # a branch on the sign would be a coin toss


def scaled_normals(bits: np.random.BitGenerator, rows: int, scales: Array, positions: Array, dim: int) -> Array:
    """Rows of ``dim`` columns, with a normal times each of the ``scales`` at its position, and zeros elsewhere.

    ``bits`` must be an SFC64, as it is in every stream of this package.
    """
    state: Any = bits.state
    normals = np.empty((rows, dim)) if len(scales) == dim else np.zeros((rows, dim))
    _compiled_fill()(state["state"]["state"], normals, np.array(scales, float), positions.astype(U))
    bits.state = state
    return normals


@cache
def _compiled_fill() -> Callable[[Array, Array, Array, Array], None]:
    return cached_on_disk(_fill, "(u8[::1], f8[:, ::1], f8[::1], u8[::1])", _nrt=False)


def _fill(words: Array, normals: Array, scales: Array, positions: Array) -> None:
    """The area under the density is cut into 256 layers. Pick one, and a point across it; keep it if it is under."""
    state = words[0], words[1], words[2], words[3]
    for i in range(len(normals)):
        for r in range(len(scales)):
            state, bits = _next(state)
            x = _point(bits)
            if _across(bits) >= SURELY_UNDER[bits & U(255)]:
                state, x = _doubtful(state, bits)
            normals[i, positions[r]] = x * scales[r]
    words[0], words[1], words[2], words[3] = state


@inner()
def _across(bits: Any) -> Any:
    return (bits >> U(9)) & U(2**52 - 1)


@inner()
def _point(bits: Any) -> Any:
    return np.int64(_across(bits)) * SIGNED_UNITS[bits & U(511)]


@inner()
def _doubtful(state: Any, bits: Any) -> Any:
    """The one point in 70 that may be over the density. If it is, the next that is under takes its place."""
    while _across(bits) >= SURELY_UNDER[bits & U(255)]:
        layer = bits & U(255)
        if layer == 0:
            state, x = _tail(state)
            return state, -x if (bits >> U(17)) & U(1) else x
        state, share = _uniform(state)
        top, bottom = HEIGHTS[layer - U(1)], HEIGHTS[layer]
        if bottom + share * (top - bottom) < math.exp(-(_point(bits) ** 2) / 2):
            break
        state, bits = _next(state)
    return state, _point(bits)


@inner()
def _next(state: Any) -> Any:
    """One step of SFC64: its new state, and 64 random bits."""
    a, b, c, counter = state
    bits = a + b + counter
    return (b ^ (b >> U(11)), c + (c << U(3)), ((c << U(24)) | (c >> U(40))) + bits, counter + U(1)), bits


@inner()
def _uniform(state: Any) -> Any:
    state, bits = _next(state)
    return state, (bits >> U(11)) / 2.0**53


@inner()
def _tail(state: Any) -> Any:
    """A normal beyond TAIL, by rejection from an exponential."""
    while True:
        state, first = _uniform(state)
        state, second = _uniform(state)
        beyond = -math.log1p(-first) / TAIL
        if -2 * math.log1p(-second) > beyond * beyond:
            return state, TAIL + beyond
