"""A noise law of the user's own, which is known only by its two samplers."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._util.arrays import Array, root_mean_square
from ..._util.blocks import MEMORY_VALUES
from ..._util.streams import named_stream
from ..._util.validation import MAX_DIM, whole_number
from .base import REACH_DEPTH
from .factors import factor_of
from .square_root import ROUNDING
from .strip import StripNoise

Sampler = Callable[[np.random.Generator, int], ArrayLike]

MOST_MEASURED = 2**18  # draws, which give the rate of an exponential tail to 6%
FEWEST_MEASURED = 2 * MAX_DIM  # so that the covariance has its full rank
SETTLED_ORDERS = range(1, 5)  # of the moments that must be shown to vanish
SURELY = 8  # standard errors, which a sound moment does not stray by even if its tails are heavy


class CustomNoise(StripNoise):
    """Any error U, with an independent V that cancels it: every moment of U + iV must vanish, mixed ones too.

    ``verify`` tests that first, up to order six. ``ccsgd``, ``corrected_score`` and ``fit`` refuse a pair if a moment
    up to order four plainly does not vanish. No sample shows a part of the law that is too rare to be drawn in it.

    The covariance, and how far the draws reach, are measured on a sample. Beyond it the tails are taken to be
    exponential, so a score that grows faster than any exponential, as a Gaussian kernel does, is refused. Tails are
    measured one coordinate at a time, once correlations have been taken out. The samplers are called for blocks whose
    size depends on the engine, and so may the digits of a result.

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
        count = int(np.clip(MEMORY_VALUES // self._columns, FEWEST_MEASURED, MOST_MEASURED))
        u, v = (self._drawn(name, named_stream(name), count) for name in self._samplers)
        for name, drawn in zip(self._samplers, (u, v), strict=True):
            again, other = (self._drawn(name, named_stream(stream), count) for stream in (name, "other"))
            if not np.array_equal(again, drawn) or (np.ptp(drawn, axis=0).any() and np.array_equal(other, drawn)):
                raise ValueError(f"{name} must take all its random numbers from the rng that it is given.")

        # A V in a column without error is kept, so that it is seen not to be conjugate.
        sd = np.where(np.ptp(u, axis=0) > 0, u.std(axis=0), root_mean_square(np.abs(v)))
        self._noisy = np.flatnonzero(sd)
        u, offsets, sd = (values[..., self._noisy] for values in (u, u + 1j * v, sd))
        standardised, root = (u - u.mean(axis=0)) / sd, np.eye(len(sd))
        if np.triu(_t_statistics(standardised, 2), 1).max(initial=0) > SURELY:
            # The ridge keeps a coordinate for every column, so that no part of a wrong V is lost.
            root = np.linalg.cholesky(standardised.T @ standardised / count + ROUNDING * root)
        self._factor = factor_of(sd[:, None] * root).placed(self._noisy, self._columns)
        self._to_units = factor_of(np.linalg.inv(root) / sd)

        units = self._to_units.mix(offsets)
        self._extents = np.array([_extent(units.real), _extent(units.imag)])
        self.along, self.half_width = (1, 1j)[self._extents.argmax()], self._extents.min()
        self.decay = REACH_DEPTH / (self._extents.max() or 1)
        # Against conjugacy: (orders, noisy columns, noisy columns).
        self.evidence = np.array([_t_statistics(offsets / sd, order) for order in SETTLED_ORDERS])

    def draw_unit_u(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._units("error", rng, shape)

    def draw_unit_v(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._units("conjugate", rng, shape)

    def unit_v_from_normals(self, normals: Any, xp: Any, ndtr: Callable[[Any], Any]) -> Any:
        raise ValueError("A CustomNoise is drawn by NumPy, and so cannot serve PyTorch's or JAX's corrected_loss.")

    def require_conjugate(self) -> None:
        for order in np.compress((self.evidence > SURELY).any(axis=(1, 2)), SETTLED_ORDERS):
            raise ValueError(
                f"The samplers of this CustomNoise are not conjugate: the moment of order {order} of U + iV is not 0. "
                f"cv.verify says in which columns."
            )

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

    def _units(self, name: str, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._to_units.mix(self._drawn(name, rng, prod(shape[:-1]))[:, self._noisy]).reshape(shape)


def _t_statistics(draws: Array, order: int) -> Array:
    """For each pair of columns, the standard errors by which a moment of this order is off 0. They share its power."""
    first, second = draws ** (order // 2), draws ** (order - order // 2)
    squares = np.abs(first.T) ** 2 @ np.abs(second) ** 2
    return np.abs((first.T @ second).real) / np.sqrt(squares + ROUNDING * len(draws))


def _extent(draws: Array) -> float:
    """How far any column goes, if its tail falls on as it does over the largest √n / 2 draws."""
    largest = int(len(draws) ** 0.5 / 2)
    threshold, *beyond = np.sort(np.abs(draws), axis=0)[-largest - 1 :]
    further = (REACH_DEPTH - np.log(len(draws) / largest)) * (np.mean(beyond, axis=0) - threshold)
    return float((threshold + further).max(initial=0))
