"""What every noise law has: an error U, and a conjugate V such that E f(z + U + iV) = f(z)."""

import copy
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._util.arrays import Array
from ..._util.frames import named_columns
from ..._util.labels import require_aligned, row_labels
from ..._util.streams import Seed, spawn
from ..._util.text import vector
from ..._util.validation import MAX_DIM, real_array, whole_number
from .factors import DiagonalFactor, Factor, factor_of

Spreads = ArrayLike | Mapping[Any, ArrayLike]
Circles = tuple[Array, Array]  # in unit coordinates (n, rank): each centre, and the offset of a point on its circle

REACH_DEPTH = 32  # minus the log of the chance that a draw goes beyond the noise's reach: once in 10¹⁴
FLATTEN = "If it is shaped like one input, such as an image, flatten it with np.ravel."


class Noise(ABC):
    """U = factor @ (independent coordinates of unit variance), and V likewise.

    ``columns`` is set where the noise was given by column name, and ``index`` where its rows had labels.
    """

    _factor: Factor
    columns: tuple[Any, ...] | None = None
    index: Any = None

    # Far out, the density of a unit coordinate of U + iV falls as exp(−decay · r^order), in the ``order``-norm. A small
    # enough noise bears a score whose growth is of that order.
    order: ClassVar[int]
    decay: float
    # The most that a unit coordinate of U can be, or 0 if it has no bound.
    unit_bound: ClassVar[float] = 0.0
    reach_in_words: ClassVar[str]  # with a place for the number
    # Whether the coordinates of V are real and independent, with a variance that is known to be exactly 1.
    has_plain_v: ClassVar[bool] = True
    normals_per_unit: ClassVar[int] = 1  # that ``unit_v_from_normals`` takes for each coordinate

    @abstractmethod
    def draw_unit_u(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Independent coordinates of U, with variance 1."""

    @abstractmethod
    def draw_unit_v(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Independent coordinates of V that cancel those of U."""

    @abstractmethod
    def unit_v_from_normals(self, normals: Any, xp: Any, ndtr: Callable[[Any], Any]) -> Any:
        """Coordinates of V from standard normals, in any array library. A plain V has the same quantiles as they do.

        ``xp`` is that library, such as ``torch``, and ``ndtr`` its normal distribution function.
        """

    @abstractmethod
    def draw_axes(self, rng: np.random.Generator, count: int) -> Array:
        """Random directions (count, rank) in unit coordinates, along which ``rings`` stay where the noise can go."""

    @abstractmethod
    def rings(self, radii: Array, turns: Array) -> Array:
        """The points (radii, turns) of the complex plane that a unit coordinate of U + iV reaches at each radius."""

    @abstractmethod
    def circles(self, axes: Array, shares: Array) -> Circles:
        """A circle along each of the ``axes`` (n, rank). Over ``shares`` from 0 to 1 they cover the reach along it."""

    @abstractmethod
    def random_circles(self, rng: np.random.Generator, count: int) -> Circles:
        """Wide circles that move every unit coordinate, anywhere in the reach."""

    @abstractmethod
    def chance_beyond(self, shares: Array) -> Array:
        """Roughly, that a draw falls outside these shares of the radius of the widest of the ``circles``."""

    @abstractmethod
    def bias_rule(self, axis: Array, strata: Array, turns: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """A random quadrature rule for each of the ``strata`` (n,), which lie in [0, 1).

        Returns a centre and then k points (n, 1 + k, rank) in unit coordinates, and the points' weights (n, k). The
        weighted change of a function from the centre to the points is an unbiased estimate of its bias, and is zero if
        it is analytic. ``axis`` is the direction that matters most, and a circle has ``turns`` points.
        """

    def require_conjugate(self) -> None:
        """Raises a ValueError if V is seen not to cancel U, which can happen only where the user draws them."""
        return

    def covering_shares(self, radii: Array) -> Array:
        """The shares whose ``circles`` cover the reach, for a search that asks for these ``radii``."""
        return radii

    def depth(self, radii: Array) -> Array:
        """Minus the log of the chance that a unit coordinate of U + iV goes so far."""
        return self.decay * radii**self.order

    def radius_at(self, depth: Any) -> Any:
        """The inverse of ``depth``."""
        return (depth / self.decay) ** (1 / self.order)

    @property
    def reach(self) -> float:
        """How far a unit coordinate of U + iV goes."""
        return float(self.radius_at(REACH_DEPTH))

    @property
    def factor(self) -> Array:
        """The matrix (d, rank), or (n, d, rank) where each row of the data has its own noise.

        Independent errors are held without it. ``mix``, ``loadings`` and ``sd`` never build a large one.
        """
        return self._factor.matrix

    @property
    def dim(self) -> int:
        """The number of columns, error-free ones included."""
        return self._factor.shape[-2]

    @property
    def rank(self) -> int:
        """The number of independent sources of error."""
        return self._factor.shape[-1]

    @property
    def per_row(self) -> bool:
        """Whether each row of the data has a noise of its own."""
        return len(self._factor.shape) == 3

    @property
    def n_rows(self) -> int | None:
        """The number of rows that it describes, or None if it holds for every row."""
        return self._factor.shape[0] if self.per_row else None

    @property
    def sd(self) -> Array:
        """The standard deviation of U in each column: (d,), or (n, d) if it differs by row."""
        return self._factor.sd

    @property
    def largest_sd(self) -> Array:
        """(d,): the largest ``sd`` that each column has on any row."""
        return self.sd.reshape(-1, self.dim).max(axis=0)

    @property
    def diagonal(self) -> DiagonalFactor | None:
        """The factor without its zeros, if each noisy column has a unit coordinate of its own."""
        return self._factor if isinstance(self._factor, DiagonalFactor) else None

    @property
    def is_correlated(self) -> bool:
        """Whether some columns share a source of error."""
        return self.diagonal is None and np.count_nonzero(self.factor, axis=-2).max(initial=0) > 1

    @property
    def cov(self) -> Array:
        """The covariance Ω of U: (d, d), or (n, d, d) if it differs by row."""
        return self.factor @ self.factor.mT

    @property
    def bounds(self) -> Array:
        """The most that U can be in each column, or 0 if it has no bound: (d,), or (n, d) if it differs by row."""
        return self.unit_bound * (self.sd if self.diagonal else np.abs(self.factor).sum(axis=-1))

    def sample(self, rng: Seed, n: int) -> Array:
        """Draw the measurement error U, to add to clean data in a simulation.

        Parameters
        ----------
        rng
            A seed or a Generator.
        n
            The number of rows. A noise that differs by row takes only its own number.

        Returns
        -------
        ndarray
            Shape (n, d).

        Examples
        --------
        >>> from ccsgd_verify import TwoPointNoise
        >>> abs(TwoPointNoise(size=[2, 0]).sample(0, 1))
        array([[2., 0.]])
        """
        return self.draw_u(spawn(rng, 1, "U")[0], (self._row_count(n),))

    def conjugate(self, rng: Seed, n: int) -> Array:
        """Draw the imaginary noise V, which is independent of ``sample`` even under the same seed.

        Parameters
        ----------
        rng
            A seed or a Generator.
        n
            The number of rows. A noise that differs by row takes only its own number.

        Returns
        -------
        ndarray
            Shape (n, d), and complex for some laws. A loop of your own evaluates its score at ``w + 1j * v``.

        Examples
        --------
        >>> from ccsgd_verify import GaussianNoise
        >>> GaussianNoise(sd=[2]).conjugate(0, 100_000).std().round(1)
        np.float64(2.0)
        """
        return self.draw_v(spawn(rng, 1)[0], (self._row_count(n),))

    def draw_u(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """U of shape (*shape, d), straight from ``rng``."""
        return self.mix(self.draw_unit_u(rng, (*shape, self.rank)))

    def draw_v(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """V of shape (*shape, d), straight from ``rng``."""
        return self.mix(self.draw_unit_v(rng, (*shape, self.rank)))

    def draw_offsets(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """U + iV, which is how far the correction moves a clean row."""
        return self.draw_u(rng, shape) + 1j * self.draw_v(rng, shape)

    def scaled(self, by: float) -> Self:
        """The same law, with every standard deviation multiplied.

        Parameters
        ----------
        by
            The multiplier.

        Examples
        --------
        >>> from ccsgd_verify import GaussianNoise
        >>> GaussianNoise(sd=[0.5]).scaled(2)
        GaussianNoise with sd (1)
        """
        return self._holding(self._factor.scaled(by))

    def rows(self, index: Any) -> Self:
        """The noise of some rows of the data, or of a single one."""
        if not self.per_row:
            return self
        part = self._holding(self._factor.rows(index))
        part.index = self.index[index] if part.per_row and self.index is not None else None
        return part

    def with_factor(self, factor: Array) -> Self:
        """The same law, with another ``factor``."""
        return self._holding(factor_of(factor))

    def with_sd(self, sd: Array) -> Self:
        """The same law, with independent errors whose ``sd`` is (d,) or (n, d)."""
        other = self._holding(DiagonalFactor.of(sd))
        other.index = None
        return other

    def mix(self, units: Array) -> Array:
        """Unit coordinates (…, rank) as errors in the data's columns (…, d)."""
        return self._factor.mix(units)

    def loadings(self, directions: Array) -> Array:
        """``directions @ factor``: how far each unit coordinate moves the errors along directions (d,) or (k, d)."""
        return self._factor.loadings(directions)

    def distance(self, offsets: Array) -> Array:
        """The lengths of offsets (…, d), in standard deviations of a noise that does not differ by row."""
        return np.linalg.norm(offsets @ np.linalg.pinv(self.factor).T, axis=-1)

    def _holding(self, factor: Factor) -> Self:
        other = copy.copy(self)
        other._factor = factor
        return other

    def _row_count(self, n: int) -> int:
        if self.per_row and n != self.n_rows:
            raise ValueError(f"n must be {self.n_rows}, the rows that this noise describes, got {n}.")
        return whole_number("n", n, least=0)

    def _set_spreads(self, name: str, spreads: Any, sd_per_unit: float = 1.0) -> None:
        """Independent coordinates, given as a list, a table with a row per observation, or by name."""
        if (named := _by_name(spreads)) is not None:
            spreads = self._set_labels(name, named)
        sd = np.atleast_1d(real_array(name, spreads)) * sd_per_unit
        if sd.ndim > 2 or not sd.size:
            raise ValueError(f"{name} must have shape (d,), or (n, d) to differ by row, got {sd.shape}. {FLATTEN}")
        if sd.min() < 0:
            raise ValueError(f"{name} must not be negative, got {sd.min() / sd_per_unit:g}.")
        whole_number(f"the length of {name}", sd.shape[-1], most=MAX_DIM)
        self._factor = DiagonalFactor.of(sd)

    def _set_labels(self, name: str, named: list[tuple[Any, Any]]) -> Array:
        """Keeps the labels of spreads that were given by column name, and returns their values side by side."""
        self.columns = distinct_columns(name, [column for column, _ in named])
        given = {f"{name}[{column!r}]": spread for column, spread in named}
        values = [real_array(label, spread) for label, spread in given.items()]
        if not values or len({value.shape for value in values} - {()}) > 1:
            raise ValueError(f"{name} must give each named column one number, or one number per row.")
        require_aligned(given)
        indexes = [index for index in map(row_labels, given.values()) if index is not None]
        self.index = indexes[0] if indexes else None
        return np.stack(np.broadcast_arrays(*values), axis=-1)

    def __repr__(self) -> str:
        if self.per_row:
            return f"{type(self).__name__} that differs over {self.n_rows} rows"
        shape = f", correlated, rank {self.rank}" if self.is_correlated else ""
        return f"{type(self).__name__} with sd {vector(self.sd)}{shape}"


def _by_name(spreads: Any) -> list[tuple[Any, Any]] | None:
    """The (column, spread) pairs of a table, a mapping or a pandas Series. None if they go by position."""
    if (columns := named_columns(spreads)) is None:
        return list(spreads.items()) if hasattr(spreads, "items") else None
    # polars and pyarrow have no labelled Series: a summary such as ``frame.std()`` is a table with one row.
    return [(label, np.asarray(column)[0] if len(column) == 1 else column) for label, column in columns]


def distinct_columns(name: str, columns: Sequence[Any]) -> tuple[Any, ...]:
    """The names of a noise's columns. A name that came twice would have its two variances added."""
    if repeated := [column for column, count in Counter(columns).items() if count > 1]:
        raise ValueError(f"{name} must name each column once, but it repeats {repeated[0]!r}.")
    return tuple(columns)


def if_labelled(noise: object) -> Noise | None:
    """``noise``, if it is a noise law whose rows have labels. What is no noise law is for ``noise_for`` to refuse."""
    return noise if isinstance(noise, Noise) and noise.index is not None else None


def noise_for(noise: object, dim: int, columns: Sequence[Any] | None = None, rows: int | None = None) -> Noise:
    """``noise`` laid out over the data's columns. ``rows`` is None where noise may not differ by row."""
    if not isinstance(noise, Noise):
        raise TypeError(
            f"noise must be a noise law such as GaussianNoise(cov=...) or GaussianNoise(sd=...), "
            f"got {type(noise).__name__}."
        )
    # A pandas Series or DataFrame with default labels names the columns of a plain array, too.
    columns = list(range(dim) if columns is None else columns)
    if noise.columns is not None:
        if unknown := [name for name in noise.columns if columns.count(name) != 1]:
            raise ValueError(f"noise names {unknown[0]!r}, which is not exactly one of the columns {columns}.")
        positions = np.array([columns.index(name) for name in noise.columns], int)
        noise = noise._holding(noise._factor.placed(positions, dim))
        noise.columns = None
    if noise.dim != dim:
        remedy = FLATTEN if noise.sd.size == dim else f"For one sd in all of them, give np.full({dim}, sd)."
        raise ValueError(
            f"noise has dimension {noise.dim} but the data have {dim} columns; give 0 to error-free ones. {remedy}"
        )
    if noise.per_row and noise.n_rows != rows:
        wanted = "one noise for all rows is needed here" if rows is None else f"the data have {rows}"
        raise ValueError(f"noise describes {noise.n_rows} rows, but {wanted}.")
    return noise
