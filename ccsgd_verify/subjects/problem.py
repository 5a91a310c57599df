"""A score to verify, with what its author knows about the data and the noise."""

from collections.abc import Callable, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import Array, take
from .._util.frames import column_names
from .._util.labels import in_column_order, require_aligned
from .._util.streams import named_stream
from .._util.text import describe_error
from .._util.validation import MAX_DIM, observations, parameters, whole_number
from ..method.adapter import ScoreFunction
from ..method.noise.base import Noise, if_labelled, noise_for
from .model import Model
from .model_layout import Layout, as_table
from .rows import NoiseStudy, Rows
from .subject import Subject, require_function

Sampler = Callable[[np.random.Generator, int], Any]


@dataclass(frozen=True, kw_only=True)
class DataRows(Rows):
    """The rows of a data set, with the names that it came with. As a sampler, it resamples them."""

    columns: tuple[Any, ...] | None
    formula: str | None
    terms: tuple[str, ...] | None  # the columns of the formula's design matrix

    def __call__(self, rng: np.random.Generator, n: int) -> tuple[Array, Array | None]:
        drawn = self[rng.integers(len(self), size=n)]
        return drawn.z, drawn.y


class Problem(Subject):
    """The score g(θ; z) or g(θ; z, y) of a model whose ``dim`` inputs z are measured with error.

    Parameters
    ----------
    score
        ``score(theta, z)`` or ``score(theta, z, y)``: the gradient in θ of one observation's loss, written for one
        row or for a batch. It must accept complex z.
    dim, n_params
        The lengths of z and of θ. They are equal by default.
    sample
        ``sample(rng, n)`` returns n clean rows z, or a tuple (z, y), in any order. If z is a table, ``noise``,
        ``theta0`` and ``optimum`` may go by the names of its columns. Without a sample, rows are invented.
    noise
        The law of the error that verdicts are about. By default, random Ω of every family.
    theta0
        Where training starts: by default the optimum if that is given, or else zero.
    optimum
        Where training ends. With a sample, it is found from the clean score when absent. If it is not known,
        nothing bounds θ, and the checks also search far from ``theta0``.
    loss
        Takes the score's arguments and returns a number for each row. The score must be its gradient.
    expected_failures
        Maps the name of a check to the reason why it will not pass.
    name
        For reports and the ids of cases. By default, the score's name.

    Attributes
    ----------
    column_names, parameter_names
        What reports call the entries of z and of θ. θ takes the names of the columns if it has one entry for each.

    Examples
    --------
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
        self.model = score if isinstance(score, Model) else None
        self.dim = whole_number("dim", dim, most=MAX_DIM)
        most_params = MAX_DIM if self.model is None else None  # a model's Hessian is never formed
        self.n_params = self.dim if n_params is None else whole_number("n_params", n_params, most=most_params)
        columns = None if sample is None else self._trial_columns(sample)
        rows = terms = None
        if isinstance(sample, DataRows):
            rows, columns, terms = len(sample), sample.columns, sample.terms
        labels = terms or columns  # of what the score is given
        self.column_names = entry_names(columns, "z", self.dim)
        self.parameter_names = entry_names(None if self.model else labels, "θ", self.n_params)
        self.noise = None if noise is None else noise_for(noise, self.dim, columns, rows)
        self.optimum = None if optimum is None else self._point("optimum", optimum, labels)
        default_start = np.zeros(self.n_params) if self.optimum is None else self.optimum
        self.theta0 = default_start if theta0 is None else self._point("theta0", theta0, labels)
        if loss is not None:
            require_function("loss", loss, "the score's arguments")

    @property
    def has_named_parameters(self) -> bool:
        return self.parameter_names != entry_names(None, "θ", self.n_params)

    @classmethod
    def from_data(
        cls, score: ScoreFunction, z: Any, y: ArrayLike | None = None, *, formula: str | None = None, **same: Any
    ) -> Self:
        """A problem whose clean distribution is the rows of a data set. The exact checks look at every one.

        Parameters
        ----------
        score
            As for ``Problem``.
        z, y
            The rows (n, d) and their responses, (n,) or (n, k), as arrays or tables. They need only be realistic:
            the checks add the noise.
        formula
            As for ``fit``. ``z`` is then the table of its variables, and ``noise`` must name the noisy ones. The
            score and the loss get the formula's columns, which are computed after the noise is added.
        **same
            Other arguments of ``Problem``. ``noise`` is as for ``fit``. From ``Replicates`` or ``Validation`` it is one
            estimate of Ω, taken as known, and the rows lose their systematic errors.

        Examples
        --------
        >>> from ccsgd_verify import GaussianNoise, scores
        >>> noise = GaussianNoise(sd=[[0.1], [0.3], [0.2]])  # one sd for each row
        >>> Problem.from_data(scores.least_squares, [[1], [2], [4]], [1, 3, 3], noise=noise)
        <Problem least_squares>
        """
        require_aligned(tables := {"z": z, "y": y, "noise": if_labelled(same.get("noise"))})

        def studied(rows: Array, names: tuple[Any, ...] | None) -> Array:
            """Puts the law that a study of the noise gives in its place."""
            if not isinstance(study := same.get("noise"), NoiseStudy):
                return rows
            adjusted, _ = study.for_data(Rows(rows), names, tables)
            same["noise"] = adjusted.noise
            return adjusted.z

        if formula is None:
            rows, y = observations(z, y, name="z")
            variables, terms = column_names(z), None
            rows = studied(rows, variables)
        else:
            # Imported here because formulaic takes a while to load.
            from formulaic.utils.context import capture_context

            from .formula.design import read_formula, response_of
            from .formula.table import as_pandas, noisy_variables

            frame, variables = as_pandas(z), getattr(same.get("noise"), "columns", None)
            rows = studied(noisy_variables(frame, variables), variables)
            noise = noise_for(same["noise"], rows.shape[1], variables, len(rows))
            design = read_formula(formula, frame, capture_context(1) or {}, variables or (), rows, noise)
            rows, y = observations(rows, response_of(design, y), name="z")
            score, terms = design.compose(score, y), design.names
            if same.get("loss") is not None:
                same["loss"] = design.compose(same["loss"], y)
            if same.get("n_params") is None:
                same["n_params"] = len(terms)
            y = design.error_free_data(y)
        data = DataRows(rows.copy(), copy(y), columns=variables, formula=formula, terms=terms)
        return cls(score, **{"dim": rows.shape[1], **same}, sample=data)

    @classmethod
    def from_torch(
        cls,
        model: Any,
        loss: Callable[..., Any],
        z: Any,
        y: Any = None,
        *,
        noise: Noise,
        expected_failures: Mapping[str, str] | None = None,
        name: str | None = None,
    ) -> Self:
        """A PyTorch module of any size, on the rows of a data set. It is copied, and never changed.

        Parameters
        ----------
        model
            A ``torch.nn.Module`` with real weights, as training would start with it.
        loss
            ``loss(output, y)``, such as ``F.mse_loss``, or ``loss(output)`` if there is no y.
        z, y
            Realistic inputs (n, ...) and their responses, as tensors, arrays or tables. The checks add the noise.
        noise
            The law of the error, with a column for each number in one input.
        expected_failures, name
            As for ``Problem``. The name is by default that of the module's class.

        Examples
        --------
        >>> import torch
        >>> from ccsgd_verify import GaussianNoise
        >>> z, y = torch.randn(100, 2), torch.randn(100, 1)
        >>> Problem.from_torch(torch.nn.Linear(2, 1), torch.nn.MSELoss(), z, y, noise=GaussianNoise(sd=[0.5, 0]))
        <Problem Linear>
        """
        from .torch.model import TorchModel
        from .torch.modules import as_array

        z, y = as_array(z), as_array(y)
        wrapped = TorchModel(model, loss, Layout.of(z, y))
        return cls._from_model(wrapped, z, y, noise, expected_failures=expected_failures, name=name)

    @classmethod
    def from_jax(
        cls,
        loss: Callable[..., Any],
        params: Any,
        z: Any,
        y: Any = None,
        *,
        noise: Noise,
        expected_failures: Mapping[str, str] | None = None,
        name: str | None = None,
    ) -> Self:
        """A JAX model of any size, on the rows of a data set.

        Parameters
        ----------
        loss
            ``loss(params, z, y)``, or ``loss(params, z)`` if there is no y, with one value for each row.
        params
            A pytree of real arrays, as training would start with it.
        z, y, noise, expected_failures, name
            As for ``from_torch``. The name is by default that of ``loss``.

        Examples
        --------
        >>> import jax.numpy as jnp
        >>> from ccsgd_verify import GaussianNoise
        >>> def squared_error(params, z, y):
        ...     return (z @ params["slopes"] - y) ** 2
        >>> z, y, noise = jnp.eye(2), jnp.ones(2), GaussianNoise(sd=[0.5, 0])
        >>> Problem.from_jax(squared_error, {"slopes": jnp.zeros(2)}, z, y, noise=noise)
        <Problem squared_error>
        """
        from .jax.model import JaxModel

        wrapped = JaxModel(loss, params, Layout.of(z, y))
        return cls._from_model(wrapped, z, y, noise, expected_failures=expected_failures, name=name)

    @classmethod
    def _from_model(cls, model: Model, z: Any, y: Any, noise: Noise, **same: Any) -> Self:
        if noise is None:
            raise TypeError("noise must be a noise law such as GaussianNoise(sd=...), got None.")
        rows, responses = as_table("z", z), None if y is None else as_table("y", y)
        problem = cls.from_data(model, rows, responses, n_params=len(model.theta0), noise=noise, **same)
        problem.theta0 = model.theta0
        return problem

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


def entry_names(labels: tuple[Any, ...] | None, symbol: str, count: int) -> tuple[str, ...]:
    """The labels if there is one for each entry of a vector and they are no mere positions, or else such as "θ[0]"."""
    if labels is not None and len(labels) == count and list(labels) != list(range(count)):
        return tuple(map(str, labels))
    return tuple(f"{symbol}[{j}]" for j in range(count))


def _pair(drawn: Any) -> tuple[Any, Any]:
    return drawn if isinstance(drawn, tuple) and len(drawn) == 2 else (drawn, None)
