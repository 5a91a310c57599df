"""What replicates and validation studies share: an estimate of the noise, and how each person moves it.

Both are linear models for the errors. The fitted means are systematic shifts, which are taken out of the data, and
the residuals estimate Ω. The standard errors allow for both by the delta method, which needs the derivative of the
equation in each estimated quantity, and each person's contribution to the error in that quantity.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from .._util.arrays import Array
from ..method.noise.base import Noise, noise_for
from ..method.noise.gaussian import GaussianNoise
from .data import COLLINEAR
from .errors import FitError

# The change over which the equation is differenced, as a share of Ω or of the error's sd: far above rounding, and
# still linear.
PERTURBATION = 1e-4
# With fewer errors than this, the upper confidence limit of a variance is over three times its estimate.
FEWEST_ERRORS = 10


class Measured(NamedTuple):
    """Rows, and the law of their errors."""

    w: Array
    noise: Noise


@dataclass(frozen=True)
class Perturbation:
    """The data with one estimated quantity changed by PERTURBATION.

    ``measured`` builds them on demand, since k noisy columns have k²/2 such quantities. ``influence`` is each person's
    contribution to the error in this one. ``entry`` is its place in Ω, in coordinates in which the estimate is the
    identity, or None for a shift.
    """

    measured: Callable[[], Measured]
    influence: Array
    entry: tuple[int, int] | None = None


@dataclass(frozen=True)
class NoiseUncertainty:
    """How well the noise is known. The study is ``internal`` if its people are the rows of the data."""

    perturbations: Sequence[Perturbation]
    dof: int
    internal: bool

    def mapped(self, change: Callable[[Measured], Measured]) -> "NoiseUncertainty":
        """The same, with a change made to each perturbed data set."""
        changed = [replace(each, measured=partial(_changed, change, each.measured)) for each in self.perturbations]
        return replace(self, perturbations=changed)


@dataclass(frozen=True)
class ErrorModel:
    """A linear model fitted to the errors of N people, in k columns, with s shifts.

    Attributes
    ----------
    residuals
        (N, occasions, k), with zeros where nothing was measured.
    contrasts
        (N, occasions, s): the regressors, whose columns are orthonormal.
    shifts
        (s, k): their coefficients.
    counts
        (N,): the independent errors that each person shows.
    """

    residuals: Array
    contrasts: Array
    shifts: Array
    counts: Array

    @classmethod
    def fitted(cls, errors: Array, contrasts: Array, counts: Array) -> "ErrorModel":
        shifts = np.tensordot(contrasts, errors, ([0, 1], [0, 1]))
        model = cls(errors - contrasts @ shifts, contrasts, shifts, counts)
        if model.dof < FEWEST_ERRORS // 2:
            raise FitError(f"Only {model.dof} degrees of freedom are left to estimate the noise from; measure more.")
        lengths = np.sqrt(np.einsum("nok,nok->k", errors, errors))
        if not lengths.all() or np.linalg.eigvalsh(model.dof * model.cov / np.outer(lengths, lengths))[0] < COLLINEAR:
            raise FitError(
                "The measurements of some column, or combination, never differ but by a constant; leave it out."
            )
        return model

    @property
    def dof(self) -> int:
        return int(self.counts.sum()) - len(self.shifts)

    @property
    def cov(self) -> Array:
        return np.asarray(np.tensordot(self.residuals, self.residuals, ([0, 1], [0, 1])) / self.dof)


class Usage(NamedTuple):
    """How an error model bears on the rows of the data.

    ``relative_sd`` is the sd of their errors over that of one measurement, and ``loadings`` (n, s) is how much of
    each shift they hold.
    """

    model: ErrorModel
    relative_sd: Array
    loadings: Array
    internal: bool


class EstimatedNoise(ABC):
    """Gaussian noise whose covariance is estimated from a study of the errors."""

    columns: tuple[Any, ...]
    cov: Array

    @property
    def tables(self) -> Mapping[str, object]:
        """The tables whose rows must be those of the data."""
        return {}

    @abstractmethod
    def _usage(self, used: Array, groups: Array | None) -> Usage:
        """For the noisy columns ``used`` (n, k) of the data."""

    def for_data(self, w: Array, labels: Sequence[Any], groups: Array | None) -> tuple[Measured, NoiseUncertainty]:
        """``w`` without its systematic shifts, with the noise of each row; and how well those are known."""
        identity = np.eye(len(self.columns))
        unit_noise = noise_for(_NamedFactor(identity, self.columns), w.shape[1], labels)
        placement = unit_noise.factor
        model, relative_sd, loadings, internal = self._usage(w @ placement, groups)
        root = np.linalg.cholesky(model.cov)
        w = w - loadings @ model.shifts @ placement.T
        noise = unit_noise.with_factor(relative_sd * (placement @ root))

        # Whitened, the estimate of Ω is the identity, so one size of perturbation suits every entry.
        whitened = np.tensordot(np.linalg.inv(root), model.residuals.T, 1)  # by column, occasion and person
        measured, perturbations = Measured(w, noise), []
        for i, j in combinations_with_replacement(range(len(root)), 2):
            products = np.einsum("on,on->n", whitened[i], whitened[j])
            influence = products / model.dof - identity[i, j] * model.counts / model.counts.sum()
            perturbations.append(Perturbation(partial(_with_more_noise, measured, i, j), influence, (i, j)))
        unshrunk = whitened * np.sqrt(model.counts.sum() / model.dof)  # residuals are smaller than errors
        for shift in np.flatnonzero(loadings.any(axis=0)):
            for column, direction in enumerate((placement @ root).T):
                influence = np.einsum("no,on->n", model.contrasts[..., shift], unshrunk[column])
                perturbations.append(
                    Perturbation(partial(_shifted, measured, loadings[:, shift], direction), influence)
                )
        return measured, NoiseUncertainty(perturbations, model.dof, internal)


def _with_more_noise(measured: Measured, i: int, j: int) -> Measured:
    perturbed = np.eye(measured.noise.rank)
    perturbed[i, j] = perturbed[j, i] = perturbed[i, j] + PERTURBATION
    return measured._replace(noise=measured.noise.with_factor(measured.noise.factor @ np.linalg.cholesky(perturbed)))


def _shifted(measured: Measured, loadings: Array, direction: Array) -> Measured:
    return measured._replace(w=measured.w - np.outer(PERTURBATION * loadings, direction))


def _changed(change: Callable[[Measured], Measured], measured: Callable[[], Measured]) -> Measured:
    return change(measured())


def first_copies(values: Array, groups: Array | None) -> Array:
    """Marks the rows (n,) whose measurements count: all, or the first of each group if the rest are always copies.

    A table with several rows per person often carries that person's measurements on each. Where only some rows are
    equal, as rounding makes them, they are kept: dropping them would favour large errors.
    """
    if groups is not None:
        _, first = np.unique(groups, return_index=True)
        if np.array_equal(values, values[first[groups]], equal_nan=True):
            return np.isin(np.arange(len(values)), first)
    return np.ones(len(values), bool)


class _NamedFactor(GaussianNoise):
    """A given square root of Ω, so that the same draws move smoothly with it."""

    def __init__(self, factor: Array, columns: tuple[Any, ...]) -> None:
        self.factor, self.columns = factor, columns
