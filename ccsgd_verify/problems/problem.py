"""A score to verify, with what its author knows about the data and the noise."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import Array, take
from .._util.labels import in_column_order, require_aligned
from .._util.streams import named_stream
from .._util.tables import complete
from .._util.text import describe_error
from .._util.validation import MAX_DIM, column_names, observations, parameters, whole_number
from ..method.adapter import ScoreFunction
from ..method.noise.base import Noise, if_labelled, noise_for
from .subject import Subject, require_function

Sampler = Callable[[np.random.Generator, int], Any]


@dataclass(frozen=True)
class DataRows:
    """A sampler that resamples the rows of a data set."""

    z: Array
    y: Array | None

    def __call__(self, rng: np.random.Generator, n: int) -> tuple[Array, Array | None]:
        rows = rng.integers(len(self.z), size=n)
        return self.z.take(rows, axis=0), take(self.y, rows)


class Problem(Subject):
    """The score g(θ; z) or g(θ; z, y) of a model whose ``dim`` inputs z are measured with error.

    ``sample(rng, n)`` returns n clean rows z, or (z, y); without it z is standard normal and y is 0 or 1.
    Verdicts are about ``noise``, or without it about random Ω of every family. θ is probed near ``theta0``
    and near ``optimum``, which is found from the clean score when absent. ``loss(theta, z[, y])`` is
    checked against the score. ``expected_failures`` maps a check to the reason why it should fail.
    If z is a DataFrame, ``noise``, ``theta0`` and ``optimum`` may go by the names of its columns.

    >>> Problem(lambda theta, z: theta - z, dim=2, name="mean")
    <Problem mean>
    """

    def __init__(
        self,
        score: ScoreFunction,
        *,
        dim: int,
        n_params: int | None = None,
        sample: Sampler | None = None,
        noise: Noise | None = None,
        theta0: ArrayLike | None = None,
        optimum: ArrayLike | None = None,
        loss: ScoreFunction | None = None,
        expected_failures: Mapping[str, str] | None = None,
        name: str | None = None,
    ) -> None:
        require_function("score", score, "(theta, z) or (theta, z, y)")
        super().__init__(score, name, expected_failures)
        self.score, self.sample, self.loss = score, sample, loss
        self.dim = whole_number("dim", dim, most=MAX_DIM)
        self.n_params = self.dim if n_params is None else whole_number("n_params", n_params, most=MAX_DIM)
        columns = None if sample is None else self._trial_columns(sample)
        rows = len(sample.z) if isinstance(sample, DataRows) else None
        self.noise = None if noise is None else noise_for(noise, self.dim, columns, rows)
        self.optimum = None if optimum is None else self._point("optimum", optimum, columns)
        default_start = np.zeros(self.n_params) if self.optimum is None else self.optimum
        self.theta0 = default_start if theta0 is None else self._point("theta0", theta0, columns)
        if loss is not None:
            require_function("loss", loss, "the score's arguments")

    @classmethod
    def from_data(cls, score: ScoreFunction, z: ArrayLike, y: ArrayLike | None = None, **same: Any) -> Self:
        """A problem whose clean distribution is the rows of arrays or DataFrames, resampled."""
        require_aligned({"z": z, "y": y, "noise": if_labelled(same.get("noise"))})
        rows, y = observations(complete("z", z), None if y is None else complete("y", y), name="z")
        columns = column_names(z)
        for point in same.keys() & {"theta0", "optimum"}:
            if same[point] is not None:
                same[point] = parameters(point, in_column_order(same[point], columns, rows.shape[1]))
        if same.get("noise") is not None:
            same["noise"] = noise_for(same["noise"], rows.shape[1], columns, len(rows))
        data = DataRows(rows.copy(), None if y is None else y.copy())
        return cls(score, **{"dim": rows.shape[1], **same}, sample=data)

    def draw(self, rng: np.random.Generator, n: int) -> tuple[Array, Array | None]:
        """n clean rows of ``sample`` and their responses, in a random order: a sample may sort or stack its rows."""
        if self.sample is None:
            raise ValueError("The problem has no sample to draw from.")
        z, y = self._checked(*_pair(self.sample(rng, n)), n)
        order = rng.permutation(n)
        return z.take(order, axis=0), take(y, order)

    def _trial_columns(self, sample: Sampler) -> tuple[Any, ...] | None:
        """Tries ``sample`` once, and gives the names of its columns if it has any."""
        require_function("sample", sample, "(rng, n)")
        n = self.dim + 3
        try:
            z, y = _pair(sample(named_stream("sample"), n))
        except Exception as error:
            raise ValueError(
                f"sample(rng, n) must take a NumPy Generator and then a number of rows, but with n = {n} it "
                f"raised {describe_error(error)}."
            ) from error
        self._checked(z, y, n)
        return column_names(z)

    def _checked(self, z: Any, y: Any, n: int) -> tuple[Array, Array | None]:
        z, y = observations(z, y, name="the z that sample returns")
        if z.shape != (n, self.dim):
            raise ValueError(f"sample(rng, {n}) must return z of shape {(n, self.dim)}, got {z.shape}.")
        return z, y

    def _point(self, name: str, value: ArrayLike, columns: tuple[Any, ...] | None) -> Array:
        theta = parameters(name, in_column_order(value, columns, self.dim))
        if len(theta) != self.n_params:
            raise ValueError(
                f"{name} has {len(theta)} values but n_params is {self.n_params}; set n_params if it differs from dim."
            )
        return theta


def _pair(drawn: Any) -> tuple[Any, Any]:
    return drawn if isinstance(drawn, tuple) and len(drawn) == 2 else (drawn, None)
