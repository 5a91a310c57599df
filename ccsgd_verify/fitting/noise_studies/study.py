"""What replicates and validation studies share: an estimate of the noise, and how each person moves it.

Both are linear models for the errors. The fitted means are systematic shifts, which are taken out of the data, and
the residuals estimate Ω. The standard errors allow for both by the delta method, which needs the derivative of the
equation in each estimated quantity, and each person's contribution to the error in that quantity.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._util.arrays import Array, ratio
from ..._util.labels import require_aligned
from ..._util.tables import numbers
from ...method.noise.base import noise_for
from ...method.noise.gaussian import GaussianNoise
from ...solving.rounding import NEGLIGIBLE
from ...subjects.rows import Rows
from ..errors import FitError

# With fewer errors than this, the upper confidence limit of a variance is over three times its estimate.
FEWEST_ERRORS = 10


@dataclass(frozen=True)
class NoiseUncertainty:
    """How well the noise is known, in the unit coordinates of its k columns, where the estimate of Ω is the identity.

    The quantities that were estimated are the lower triangle of Ω, and then each shift in each coordinate.

    Attributes
    ----------
    influence
        (people, quantities): what each person adds to the error of each.
    loadings
        (n, shifts): how much of each shift the rows of the data hold, in their own standard deviations.
    internal
        Whether the people of the study are the rows of the data.
    """

    rank: int
    influence: Array
    loadings: Array
    dof: int
    internal: bool

    def perturbed(self, rows: Rows, change: Array) -> Rows:
        """The rows and their noise if that ``change`` were added to the estimated quantities."""
        noise, omega, lower = rows.noise, np.eye(self.rank), np.tril_indices(self.rank)
        of_omega, of_shifts = np.split(change, [len(lower[0])])
        omega[lower] += of_omega
        z = rows.z - noise.mix(self.loadings @ of_shifts.reshape(-1, self.rank)) if of_shifts.any() else rows.z
        return replace(rows, z=z, noise=noise.with_factor(noise.factor @ np.linalg.cholesky(omega)))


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
        self.residuals, self.dof = errors - contrasts @ self.shifts, int(counts.sum()) - len(self.shifts)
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
                "The measurements of some column, or combination, never differ but by a constant; leave it out."
            )
        self.cov = products / self.dof


class EstimatedNoise(ABC):
    """Gaussian noise whose covariance is estimated from a study, which has one of ``tables`` for each noisy column.

    ``_values`` holds them by person, occasion and column. ``what`` and ``example`` are for messages.
    """

    cov: Array
    aligned: Mapping[str, object] = {}  # the tables whose rows must be those of the data

    def __init__(self, tables: Mapping[Any, ArrayLike], what: str, example: str) -> None:
        if not isinstance(tables, Mapping) or not tables:
            raise TypeError(f"{type(self).__name__} takes {{column: {what}}}, such as {example}.")
        self.columns = tuple(tables)
        self.tables = {f"the {what} of {column!r}": table for column, table in tables.items()}
        require_aligned(self.tables)
        values = [np.atleast_2d(numbers(name, table).T).T for name, table in self.tables.items()]
        for name, table in zip(self.tables, values, strict=True):
            if table.ndim != 2 or np.isinf(table).any():
                raise ValueError(f"Give {name} as finite numbers, with a row for each person; got shape {table.shape}.")
            if not np.array_equal(np.isnan(table), np.isnan(values[0])):
                raise ValueError(f"Give {name} for the same people and occasions as the other columns' {what}.")
        self._values = np.stack(values, axis=-1)

    @abstractmethod
    def _usage(self, used: Array, groups: Array | None) -> tuple[ErrorModel, Array, Array]:
        """How the study bears on the noisy columns ``used`` (n, k) of the data.

        That is its error model; the sd of their errors over that of one measurement, (n, 1) or (1,); and how much of
        each shift they hold, (n, s).
        """

    def _present(self, groups: Array | None) -> Array:
        """Marks the measurements (N, occasions) that count: all, or each group's first row if the rest are copies.

        A table with several rows per person often carries that person's measurements on each. Where only some rows are
        equal, as rounding makes them, they are kept: dropping them would favour large errors.
        """
        present = ~np.isnan(self._values[..., 0])
        if groups is not None and len(groups) == len(present):
            _, first = np.unique(groups, return_index=True)
            if np.array_equal(self._values, self._values[first[groups]], equal_nan=True):
                present[np.setdiff1d(np.arange(len(present)), first)] = False
        return present

    def for_data(self, rows: Rows, labels: Sequence[Any] | None, groups: Array | None) -> tuple[Rows, NoiseUncertainty]:
        """The rows without their systematic shifts, with the noise of each; and how well those are known."""
        rank = len(self.columns)
        unit_noise = noise_for(GaussianNoise(sd=dict.fromkeys(self.columns, 1)), rows.z.shape[1], labels)
        placement = unit_noise.factor
        model, relative_sd, loadings = self._usage(rows.z @ placement, groups)
        root = np.linalg.cholesky(model.cov)
        noise = unit_noise.with_factor(relative_sd[..., None] * (placement @ root))
        rows = replace(rows, z=rows.z - loadings @ model.shifts @ placement.T, noise=noise)

        whitened, (i, j) = model.residuals @ np.linalg.inv(root).T, np.tril_indices(rank)
        products = np.einsum("noq,noq->nq", whitened[..., i], whitened[..., j])
        on_omega = products / model.dof - np.outer(model.counts / model.counts.sum(), i == j)
        held = loadings.any(axis=0)
        unshrunk = whitened * np.sqrt(model.counts.sum() / model.dof)  # residuals are smaller than errors
        on_shifts = np.einsum("nos,nok->nsk", model.contrasts[..., held], unshrunk).reshape(len(whitened), -1)
        influence = np.hstack([on_omega, on_shifts])
        # Another study of just that size loses nothing by being matched with the rows: it is uncorrelated with them.
        internal = len(influence) == len(rows)
        return rows, NoiseUncertainty(rank, influence, loadings[:, held] / relative_sd, model.dof, internal)
