"""A noise law of the user's own, which is known only by its two samplers."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._util.arrays import Array, root_mean_square
from ..._util.blocks import MEMORY_VALUES
from ..._util.streams import named_stream
from ..._util.validation import MAX_DIM, whole_number
from .base import REACH_DEPTH
from .factors import DiagonalFactor
from .strip import StripNoise

Sampler = Callable[[np.random.Generator, int], ArrayLike]

MOST_MEASURED = 2**18  # draws, which give the rate of an exponential tail to 6%
SURELY = 8  # standard errors, which a sound second moment does not stray by even if its tails are heavy


class CustomNoise(StripNoise):
    """Any error U, with an independent V that cancels it: every moment of U + iV must vanish, mixed ones too.

    ``verify`` tests that first, up to order six. ``ccsgd``, ``corrected_score`` and ``fit`` refuse a pair whose means
    or variances plainly do not cancel.

    The standard deviations, and how far the draws reach, are measured on a sample. Beyond it the tails are taken to be
    exponential, so a score that grows faster than any exponential, as a Gaussian kernel does, is refused. The samplers
    are called for blocks whose size depends on the engine, and so may the digits of a result.

    Parameters
    ----------
    error, conjugate
        Each takes a Generator and n, and returns n draws (n, d) from that Generator. U is real, and V may be complex.
        The score is evaluated at ``w + 1j * v``. An error-free column is 0 in both.

    Examples
    --------
    A rounding error on top of a normal one is cancelled by the sum of their conjugates.

    >>> def error(rng, n):
    ...     return rng.uniform(-1, 1, (n, 1)) + rng.normal(0, 0.5, (n, 1))
    >>> def conjugate(rng, n):
    ...     return rng.logistic(0, 1 / np.pi, (n, 1)) + rng.normal(0, 0.5, (n, 1))
    >>> CustomNoise(error, conjugate).sd.round(1)
    array([0.8])
    """

    reach_in_words = "as far as the noise was seen to reach, out to {:.0f} standard deviations"
    has_plain_v = False

    def __init__(self, error: Sampler, conjugate: Sampler) -> None:
        self._samplers = {"error": error, "conjugate": conjugate}
        for name, sampler in self._samplers.items():
            if not callable(sampler):
                raise TypeError(f"{name} must be a function of (rng, n), got {sampler!r:.60}.")
        shape = np.shape(error(named_stream("shape"), 2))
        self._columns = whole_number("the number of columns", shape[-1] if len(shape) == 2 else 1, most=MAX_DIM)
        count = min(MOST_MEASURED, MEMORY_VALUES // self._columns)
        u, v = (self._drawn(name, named_stream(name), count) for name in self._samplers)
        for name, drawn in zip(self._samplers, (u, v), strict=True):
            again, other = (self._drawn(name, named_stream(stream), count) for stream in (name, "other"))
            if not np.array_equal(again, drawn) or (np.ptp(drawn, axis=0).any() and np.array_equal(other, drawn)):
                raise ValueError(f"{name} must take all its random numbers from the rng that it is given.")

        # A V in a column without error is kept, so that it is seen not to be conjugate.
        self._factor = self._as_given = DiagonalFactor.of(
            np.where(u.any(axis=0), root_mean_square(u), root_mean_square(np.abs(v)))
        )
        units, offsets = self._as_units(u), self._as_units(u + 1j * v)
        self._extents = np.array([_extent(offsets.real), _extent(offsets.imag)])
        self.along, self.half_width = (1, 1j)[self._extents.argmax()], self._extents.min()
        self.decay = REACH_DEPTH / (self._extents.max() or 1)
        self._is_plainly_wrong = [
            (np.abs(terms.mean(axis=0)) > SURELY * terms.std(axis=0) / count**0.5 + 1 / count).any()
            for terms in (offsets.real, (offsets**2).real)
        ]
        self._correlation = units.T @ units / count

    def draw_unit_u(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._as_units(self._drawn("error", rng, int(np.prod(shape[:-1])))).reshape(shape)

    def draw_unit_v(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._as_units(self._drawn("conjugate", rng, int(np.prod(shape[:-1])))).reshape(shape)

    def unit_v_from_normals(self, normals: Any, xp: Any, ndtr: Callable[[Any], Any]) -> Any:
        raise ValueError("A CustomNoise is drawn by NumPy, and so cannot serve PyTorch's or JAX's corrected_loss.")

    def require_conjugate(self) -> None:
        if any(self._is_plainly_wrong):
            raise ValueError(
                f"The samplers of this CustomNoise are not conjugate: the moment of order "
                f"{self._is_plainly_wrong.index(True) + 1} of U + iV is not 0. cv.verify says in which column."
            )

    @property
    def cov(self) -> Array:
        return self.factor @ self._correlation @ self.factor.mT

    def rings(self, radii: Array, turns: Array) -> Array:
        """Ellipses, since U + iV may have tails in both directions."""
        real, imaginary = self._extents / self._extents.max()
        return np.outer(radii, real * turns.real + 1j * imaginary * turns.imag)

    def bias_rule(self, axis: Array, strata: Array, turns: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Plain draws, since no rule is known, and the coordinates may depend on each other."""
        shape = len(strata), turns, self.rank
        points = self.draw_unit_u(rng, shape) + 1j * self.draw_unit_v(rng, shape)
        return np.pad(points, ((0, 0), (1, 0), (0, 0))), np.full(shape[:2], 1 / turns)

    def _drawn(self, name: str, rng: np.random.Generator, count: int) -> Array:
        draws, kinds = np.asarray(self._samplers[name](rng, count)), "iuf" if name == "error" else "iufc"
        if draws.shape != (count, self._columns):
            raise ValueError(f"{name}(rng, {count}) must return shape ({count}, {self._columns}), got {draws.shape}.")
        if draws.dtype.kind not in kinds or not np.isfinite(draws).all():
            raise ValueError(f"{name} must return finite {'real ' * (name == 'error')}numbers, got {draws.dtype}.")
        return draws

    def _as_units(self, draws: Array) -> Array:
        return draws[:, self._as_given.positions] / self._as_given.scales


def _extent(draws: Array) -> float:
    """How far any column goes, if its tail falls on as it does over the largest √n / 2 draws."""
    largest = int(len(draws) ** 0.5 / 2)
    threshold, *beyond = np.sort(np.abs(draws), axis=0)[-largest - 1 :]
    further = (REACH_DEPTH - np.log(len(draws) / largest)) * (np.mean(beyond, axis=0) - threshold)
    return float((threshold + further).max(initial=0))
