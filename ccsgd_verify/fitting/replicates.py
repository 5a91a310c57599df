"""Noise estimated from repeated measurements, with what the standard errors need to allow for that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import Array
from .._util.labels import require_aligned
from .._util.tables import numbers
from ..method.noise.base import Noise, noise_for
from ..method.noise.gaussian import GaussianNoise
from .data import COLLINEAR
from .errors import FitError

# The relative change in Ω over which the score is differenced: far above rounding, and still linear.
PERTURBATION = 1e-4
# A column is taken for the replicates' mean, or for one of them, within this many sd of the noise.
SAME_COLUMN = 0.05
# Under this many degrees of freedom the estimate of Ω is too skewed for a standard error to describe.
MIN_REPEATS = 10


@dataclass(frozen=True)
class NoisePerturbation:
    """One entry of Ω changed slightly, for the delta method's derivative of the equation in that entry.

    ``influence`` (n,) is each row's contribution to the error in that entry's estimate, in multiples of the change.
    """

    noise: Noise
    influence: Array


class Replicates:
    """Gaussian noise whose covariance is estimated from repeated measurements, for ``fit``.

    The standard errors of the fit then allow for the uncertainty in Ω. Errors in different columns on one
    occasion may be correlated.

    Parameters
    ----------
    measurements
        Maps each noisy column of w, by name or position, to a table with a row per observation, a column per
        occasion, and NaN where nothing was measured. That column of w must be the mean of each row of the table,
        or one of the occasions.

    Attributes
    ----------
    cov
        The estimated covariance of the error in one measurement.

    Examples
    --------
    >>> twice = np.column_stack([np.arange(10), np.arange(10) + 2])
    >>> Replicates({"sbp": twice}).cov
    array([[2.]])
    """

    def __init__(self, measurements: Mapping[Any, ArrayLike]) -> None:
        if not isinstance(measurements, Mapping) or not measurements:
            raise TypeError('Replicates takes {column of w: table}, such as {"sbp": frame[["sbp1", "sbp2"]]}.')
        self.tables = {f"the replicates of {name!r}": table for name, table in measurements.items()}
        self.columns = tuple(measurements)
        require_aligned(self.tables)
        self._values = _stacked({name: numbers(name, table) for name, table in self.tables.items()})
        self._counts = np.count_nonzero(~np.isnan(self._values[..., 0]), axis=1)
        self._means = np.nansum(self._values, axis=1) / np.maximum(self._counts, 1)[:, None]
        self._deviations = np.nan_to_num(self._values - self._means[:, None])
        self._repeats = np.maximum(self._counts - 1, 0)
        if self._repeats.sum() < MIN_REPEATS:
            raise FitError(
                f"The replicates hold {self._repeats.sum()} repeated measurements, and estimating the noise "
                f"takes at least {MIN_REPEATS}; give a known noise with GaussianNoise."
            )
        self.cov = np.einsum("nki,nkj->ij", self._deviations, self._deviations) / self._repeats.sum()
        sd = np.sqrt(np.diag(self.cov))
        if not sd.all() or np.linalg.eigvalsh(self.cov / np.outer(sd, sd))[0] < COLLINEAR:
            raise FitError("The replicates of some column, or combination, never differ; leave it out.")

    def for_data(self, w: Array, labels: Sequence[Any]) -> tuple[Noise, list[NoisePerturbation]]:
        """The noise of each row of ``w``, and a perturbation for each entry of Ω that was estimated."""
        if len(w) != len(self._values):
            raise ValueError(f"The replicates have {len(self._values)} rows, but w has {len(w)}.")

        def laid_out(factor: Array) -> Noise:
            return noise_for(_NamedFactor(factor, self.columns), w.shape[1], labels, len(w))

        root, identity = np.linalg.cholesky(self.cov), np.eye(len(self.columns))
        noisy_columns = w @ laid_out(identity).factor
        relative_sd = self._relative_sd(noisy_columns)
        # Whitened, the estimate of Ω is the identity, so one size of perturbation suits every entry.
        whitened = self._deviations @ np.linalg.inv(root).T
        perturbations = []
        for i, j in combinations_with_replacement(range(len(root)), 2):
            perturbed = identity.copy()
            perturbed[i, j] = perturbed[j, i] = identity[i, j] + PERTURBATION
            noise = laid_out(relative_sd * (root @ np.linalg.cholesky(perturbed)))
            products = (whitened[..., i] * whitened[..., j]).sum(axis=1)
            excess = products - self._repeats * identity[i, j]
            perturbations.append(NoisePerturbation(noise, excess / self._repeats.mean() / PERTURBATION))
        return laid_out(relative_sd * root), perturbations

    def _relative_sd(self, used: Array) -> Array:
        """The sd of the error in the columns ``used``, over one measurement's: 1/√k for a mean of k, or else 1."""
        near = SAME_COLUMN * np.sqrt(np.diag(self.cov))
        if self._counts.all() and (np.abs(used - self._means) <= near).all():
            return np.asarray(self._counts[:, None, None] ** -0.5)
        if (np.abs(used[:, None] - self._values) <= near).all(axis=(0, 2)).any():
            return np.ones(())
        raise ValueError(
            f"In w, {', '.join(map(repr, self.columns))} must be the mean of the replicates in every row, or "
            f"one occasion's measurement in every row; transform the replicates as the column was."
        )


class _NamedFactor(GaussianNoise):
    """A given square root of Ω, so that the same draws move smoothly with it."""

    def __init__(self, factor: Array, columns: tuple[Any, ...]) -> None:
        self.factor, self.columns = factor, columns


def _stacked(tables: dict[str, Array]) -> Array:
    """The measurements by row, occasion and column."""
    first = next(iter(tables.values()))
    for name, table in tables.items():
        if table.ndim != 2 or table.shape[1] < 2 or np.isinf(table).any():
            raise ValueError(f"Give {name} as finite numbers, two or more to a row; got shape {table.shape}.")
        if not np.array_equal(np.isnan(table), np.isnan(first)):
            raise ValueError(f"Give {name} for the same rows and occasions as the other columns' replicates.")
    return np.stack(list(tables.values()), axis=-1)
