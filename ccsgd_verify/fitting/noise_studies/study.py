"""What replicates and validation studies share: an estimate of the noise, and how each person moves it.

Both are linear models for the errors. The fitted means are systematic shifts, which are taken out of the data, and
the residuals estimate Ω. The standard errors allow for both by the delta method, which needs the derivative of the
equation in each estimated quantity, and each person's contribution to the error in that quantity.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from ..._util.arrays import Array, ratio
from ..._util.labels import require_aligned, row_labels
from ..._util.precision import NEGLIGIBLE
from ..._util.tables import numbers
from ...method.noise.base import Noise, noise_for
from ...method.noise.gaussian import GaussianNoise
from ...subjects.rows import NoiseStudy, Rows
from ..data.sampling import UNGROUPED, Groups
from ..errors import FitError

# With fewer errors than this, the upper confidence limit of a variance is over three times its estimate.
FEWEST_ERRORS = 10
# A column is taken for a study's measurements, or their mean, within this many sd of the noise.
SAME_COLUMN = 0.05
# That data which keep the error model seem to break it: a tenth of the 2% of sound data sets that may be refused.
BY_CHANCE = 0.002


class ErrorModel:
    """A linear model fitted to the errors of N people, in k columns, with s shifts.

    Parameters
    ----------
    errors
        (N, occasions, k), with zeros where nothing was measured.
    contrasts
        (N, occasions, s): the regressors, whose columns are orthonormal. ``shifts`` (s, k) are their coefficients.
    counts
        (N,): the independent errors that each person shows.
    """

    def __init__(self, errors: Array, contrasts: Array, counts: Array) -> None:
        self.contrasts, self.counts = contrasts, counts
        self.shifts = np.tensordot(contrasts, errors, ([0, 1], [0, 1]))
        self.residuals = errors - np.tensordot(contrasts, self.shifts, 1)
        self.dof = int(counts.sum()) - len(self.shifts)
        if counts.sum() < FEWEST_ERRORS or self.dof < FEWEST_ERRORS // 2:
            raise FitError(
                f"The study shows {counts.sum()} errors, which leave {self.dof} degrees of freedom. Estimating the "
                f"noise takes at least {FEWEST_ERRORS} errors, and half as many degrees; measure more, or give a known "
                f"noise with GaussianNoise."
            )
        products = np.tensordot(self.residuals, self.residuals, ([0, 1], [0, 1]))
        lengths = np.sqrt(np.einsum("nok,nok->k", errors, errors))
        if np.linalg.eigvalsh(ratio(products, np.outer(lengths, lengths)))[0] < NEGLIGIBLE:
            raise FitError(
                "The measurements of some column, or combination, never differ but by a constant or a factor; "
                "leave it out."
            )
        self.cov = products / self.dof
        self.sd, self.root = np.sqrt(np.diag(self.cov)), np.linalg.cholesky(self.cov)


class Readings(NamedTuple):
    """What a study may need of the data. ``tables`` are the arguments that they came in, which may have row labels."""

    values: Array  # (n, k): the noisy columns
    covariates: Array  # (n, q): the error-free ones
    y: Array | None
    groups: Groups
    tables: Mapping[str, object]


class Usage(NamedTuple):
    """How a study bears on the noisy columns of the data.

    Attributes
    ----------
    values, loadings
        Those columns (n, k) without their systematic shifts, and how much (n, s) of each shift they held.
    relative_sd
        (n, 1) or (1,): the sd of their errors over that of one measurement.
    levels
        (N, k): each person's true values, or the mean of their replicates, if the study has either.
    of_rows
        Whether those people are the rows of the data.
    by_true
        (k, s): the slopes of the loadings in the true values, if they have any.
    replicates, occasions
        The measurements (n, occasions, k) of each row, or NaN, if the study has those, and the occasions' shifts.
    """

    model: ErrorModel
    values: Array
    loadings: Array
    in_words: str
    relative_sd: Array = np.ones(1)
    levels: Array | None = None
    of_rows: bool = True
    by_true: Array | None = None
    replicates: Array | None = None
    occasions: Array = np.zeros(1)


@dataclass(frozen=True)
class NoiseUncertainty:
    """How well the noise is known, in the unit coordinates of its k columns, where the estimate of Ω is the identity.

    The quantities that were estimated are the lower triangle of Ω, any slopes of its diagonal in the level, and then
    each shift in each coordinate.

    Attributes
    ----------
    placement
        Takes a change in those k columns to that in the columns of the rows, which may be a formula's terms.
    on_trend
        (k, N): what each person adds to the error of those slopes, if they were estimated.
    """

    usage: Usage
    placement: Noise
    on_trend: Array | tuple[()] = ()

    @cached_property
    def influence(self) -> Array:
        """(people, quantities): what each person adds to the error of each."""
        model, (i, j) = self.usage.model, np.tril_indices(self.placement.rank)
        whitened = np.tensordot(model.residuals, np.linalg.inv(model.root).T, 1)
        # A person's residuals are smaller than their errors, by their leverage on the shifts.
        dof = np.maximum(model.counts - np.einsum("nos,nos->n", model.contrasts, model.contrasts), 0)
        on_omega = (np.einsum("noq,noq->nq", whitened[..., i], whitened[..., j]) - np.outer(dof, i == j)) / model.dof
        on_shifts = np.einsum("nos,nok,n->nsk", model.contrasts, whitened, np.sqrt(ratio(model.counts, dof)))
        of_shifts = [on_shifts.reshape(len(dof), -1)] if self.usage.loadings.any() else []
        return np.column_stack([on_omega, *self.on_trend, *of_shifts])

    @property
    def variances(self) -> Array:
        """The positions of Ω's diagonal among the quantities."""
        return np.flatnonzero(np.equal(*np.tril_indices(self.placement.rank)))

    def perturbed(self, rows: Rows, change: Array) -> Rows:
        """The rows and their noise if that ``change`` were added to the estimated quantities."""
        usage, rank = self.usage, self.placement.rank
        omega, lower = np.eye(rank), np.tril_indices(rank)
        of_omega, of_trend, of_shifts = np.split(change, np.cumsum([len(lower[0]), len(self.on_trend)]))
        omega[lower] += of_omega
        root, shifts = np.linalg.cholesky(omega), of_shifts.reshape(-1, rank)
        if shifts.any():
            rows = replace(rows, z=rows.z - self.placement.mix(usage.loadings @ shifts @ usage.model.root.T))
            if usage.by_true is not None:  # a shift in proportion to a column rescales its error too
                root -= (usage.model.root.T @ usage.by_true @ shifts).T
        rows = replace(rows, noise=rows.noise.with_factor(rows.noise.factor @ root))
        return self.with_trend(rows, of_trend) if of_trend.any() else rows

    def with_trend(self, rows: Rows, slopes: Array) -> Rows:
        """The ``rows`` with those relative slopes (k,) of their variances in the measurements, about the same mean."""
        variances = (1 + slopes * (self.usage.values - self.usage.values.mean(axis=0))).clip(0)
        relative_sd = np.sqrt(variances / variances.mean(axis=0))
        return replace(rows, noise=rows.noise.with_factor(rows.noise.factor * relative_sd[:, None]))


class EstimatedNoise(NoiseStudy):
    """Gaussian noise that is estimated from a study, which has one of ``tables`` for each noisy column.

    ``what`` and ``example`` are for messages.
    """

    cov: Array

    def __init__(self, tables: Mapping[Any, ArrayLike], what: str, example: str) -> None:
        if not isinstance(tables, Mapping) or not tables:
            raise TypeError(f"{type(self).__name__} takes {{column: {what}}}, such as {example}.")
        self.columns = tuple(tables)
        self.tables = {f"the {what} of {column!r}": table for column, table in tables.items()}

    @abstractmethod
    def _usage(self, data: Readings) -> Usage: ...

    def _is_near(self, measurements: Array, values: Array) -> Array:
        return np.abs(values - measurements) <= SAME_COLUMN * np.sqrt(np.diag(self.cov))

    def for_data(
        self,
        rows: Rows,
        names: Sequence[Any] | None,
        tables: Mapping[str, object],
        groups: Groups = UNGROUPED,
        covariates: Array | None = None,
    ) -> tuple[Rows, NoiseUncertainty]:
        """The second part says how well the shifts and the noise are known.

        The error-free ``covariates`` are by default the other columns of the rows.
        """
        placement = noise_for(GaussianNoise(sd=dict.fromkeys(self.columns, 1)), rows.z.shape[1], names)
        positions = placement.factor.argmax(axis=0)
        covariates = np.delete(rows.z, positions, axis=1) if covariates is None else covariates
        usage = self._usage(Readings(rows.z[:, positions], covariates, rows.y, groups, tables))
        z = rows.z.copy()
        z[:, positions] = usage.values
        noise = placement.with_factor(usage.relative_sd[..., None] * (placement.factor @ usage.model.root))
        return replace(rows, z=z, noise=noise), NoiseUncertainty(usage, placement)


def stacked(tables: Mapping[str, ArrayLike]) -> Array:
    """The numbers of a table for each noisy column, by person, occasion and column."""
    require_aligned(tables)
    values = [np.atleast_2d(numbers(name, table).T).T for name, table in tables.items()]
    for name, table in zip(tables, values, strict=True):
        if table.ndim != 2 or np.isinf(table).any():
            raise ValueError(f"Give {name} as finite numbers, with a row for each person; got shape {table.shape}.")
        if not np.array_equal(np.isnan(table), np.isnan(values[0])):
            raise ValueError(f"Give {name} for the same people and occasions as those of the other columns.")
    return np.stack(values, axis=-1)


def common_labels(tables: Mapping[str, object]) -> Any:
    """The row labels of those ``tables`` that have any, or None."""
    require_aligned(tables)
    return next((labels for labels in map(row_labels, tables.values()) if labels is not None), None)


def counted_once(values: Array, groups: Groups) -> Array:
    """Marks the measurements (N, …, k) that count: all, or each group's first row if the rest are copies.

    A table with several rows per person often carries that person's measurements on each. Where only some rows are
    equal, as rounding makes them, they are kept: dropping them would favour large errors.
    """
    present = ~np.isnan(values[..., 0])
    if groups.share(values):
        present[groups.first_rows != np.arange(len(values))] = False
    return present


def are_related(first: Array, second: Array, chance: float = BY_CHANCE) -> bool:
    """Whether a column of one table is correlated with one of the other, as independent ones seem by that chance."""
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    correlations = ratio(first.T @ second, np.outer(np.linalg.norm(first, axis=0), np.linalg.norm(second, axis=0)))
    return bool(np.abs(correlations).max() * np.sqrt(len(first)) > -ndtri(chance / 2 / correlations.size))
