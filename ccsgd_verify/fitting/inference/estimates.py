"""The covariance of the estimates, and their confidence limits and p-values.

An estimate's error is a sum of independent contributions, one from each group of rows, and the sandwich is their
sum of squares. With a known noise the limits are Student's.

An estimated Ω adds a part that is a weighted sum of χ² variables. That is skewed, and a small estimate of Ω comes
with a small standard error, so symmetric limits would fall short on one side. Each part therefore gets limits of its
own, and on each side their distances from the estimate are combined as standard errors would be (the method of
variance estimates recovery). In a large study this comes to the usual interval.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, gammaincinv, ndtr, ndtri, stdtr, stdtrit

from ..._util.arrays import Array, ratio
from ..._util.precision import TINY
from ...solving.linearisation import Linearisation
from ..noise_studies.study import NoiseUncertainty
from .leverage import Leverage

# The variance of an estimate of Ω depends on the errors' fourth moments, which few people show badly. So their own
# are averaged with the Gaussian ones, and those count as this many people.
GAUSSIAN_PEOPLE = 30
# A p-value is sought up to the normal deviate beyond which it underflows, with a halving for each binary digit.
LARGEST_DEVIATE, HALVINGS = -ndtri(TINY), np.finfo(float).nmant


@dataclass(frozen=True)
class NoisePart:
    """What an estimated Ω adds to each parameter's error.

    Attributes
    ----------
    weights
        (p, k): the truth less the estimate is the sum of these times k independent variables dof/χ² − 1.
    dof
        (p,): their degrees of freedom.
    sampling_error, correlation
        (p,): the sd of the rest of the error, and its correlation with that sum.
    """

    weights: Array
    dof: Array
    sampling_error: Array
    correlation: Array

    def distance(self, tail: Array, side: int, quantile: Array) -> Array:
        """From the estimate to its limit on one ``side``, ±1. ``quantile`` is Student's, for the sampling error."""
        # The true variance over its estimate, less 1, at the two limits.
        above = self.dof / (2 * gammaincinv(self.dof / 2, tail)) - 1
        below = self.dof / chdtri(self.dof, tail) - 1
        ends = np.where(side * self.weights > 0, above[:, None], below[:, None])
        noise, sampling = np.linalg.norm(self.weights * ends, axis=1), quantile * self.sampling_error
        return np.sqrt(sampling**2 + noise**2 + 2 * self.correlation * sampling * noise)


@dataclass(frozen=True)
class Inference:
    """Estimates with their covariance. ``dof`` leaves out the ``noise_part``."""

    params: Array
    cov: Array
    dof: Array
    noise_part: NoisePart | None = None

    @property
    def bse(self) -> Array:
        return np.sqrt(np.diag(self.cov))

    def limits(self, alpha: float) -> Array:
        """The lower and the upper confidence limit (p, 2)."""
        tail = np.full(len(self.params), alpha / 2)
        return np.column_stack([self.params + side * self._distance(tail, side) for side in (-1, 1)])

    def length_of(self, move: Array) -> float:
        """The most standard errors by which ``move`` changes an estimate, each taken as a quarter of its interval."""
        widened = np.ptp(self.limits(2 * ndtr(-2)), axis=1) / 4
        return float(np.nanmax(np.abs(move) / widened, initial=0))

    @property
    def pvalues(self) -> Array:
        """The α at which each interval just reaches zero."""
        low, high = np.zeros(len(self.params)), np.full(len(self.params), LARGEST_DEVIATE)
        with np.errstate(all="ignore"):  # a standard error may be missing, and a limit far in the tail infinite
            if self.noise_part is None:
                return 2 * stdtr(self.dof, -np.abs(self.params / self.bse))
            for _ in range(HALVINGS):
                middle = (low + high) / 2
                down, up = (self._distance(ndtr(-middle), side) for side in (-1, 1))
                short = np.where(self.params > 0, down, up) < np.abs(self.params)
                low, high = np.where(short, middle, low), np.where(short, high, middle)
        return np.where(np.isnan(self.dof), np.nan, 2 * ndtr(-low))

    def _distance(self, tail: Array, side: int) -> Array:
        quantile = np.abs(stdtrit(self.dof, tail))
        return quantile * self.bse if self.noise_part is None else self.noise_part.distance(tail, side, quantile)


def with_known_noise(linearisation: Linearisation, leverage: Leverage) -> Inference:
    cov = _covariance(leverage.contributions(linearisation.effects), leverage.dof)
    return Inference(linearisation.root, cov, leverage.dof)


def with_estimated_noise(
    linearisation: Linearisation, leverage: Leverage, uncertainty: NoiseUncertainty, slopes: Array
) -> Inference:
    """``slopes`` (p, quantities) holds the derivatives of the estimates in the quantities that were estimated."""
    from_rows, k = leverage.contributions(linearisation.effects), uncertainty.placement.rank
    study_dof = uncertainty.usage.model.dof
    in_omega = np.arange(slopes.shape[1]) < k * (k + 1) // 2
    from_shifts, from_omega = (uncertainty.influence[:, part] @ slopes[:, part].T for part in (~in_omega, in_omega))
    gradients = np.zeros((len(slopes), k, k))  # of each estimate in Ω
    gradients[:, *np.tril_indices(k)] = slopes[:, in_omega]
    # Another study of just that size loses nothing by being matched with the rows: it is uncorrelated with them.
    if len(from_omega) == len(linearisation.rows):
        from_shifts, from_omega = leverage.groups.totals(from_shifts), leverage.groups.totals(from_omega)
    else:  # further people, who follow the groups of the data
        groups, people = len(from_rows), len(from_omega)
        from_rows = np.pad(from_rows, [(0, people), (0, 0)])
        from_shifts, from_omega = (np.pad(part, [(groups, 0), (0, 0)]) for part in (from_shifts, from_omega))

    weights = np.linalg.eigvalsh((gradients + gradients.mT) / 2)
    if_gaussian, observed = 2 * _squares(weights.T) / study_dof, _squares(from_omega)
    people = int(from_omega.any(axis=1).sum())
    variance = (people * observed + GAUSSIAN_PEOPLE * if_gaussian) / (people + GAUSSIAN_PEOPLE)
    from_omega = from_omega * np.sqrt(ratio(variance, observed))
    noise_dof = study_dof * np.where(variance > 0, ratio(if_gaussian, variance), 1)

    of_rows, of_shifts = _squares(from_rows), _squares(from_shifts)
    dof = (of_rows + of_shifts) ** 2 / (of_rows**2 / leverage.dof + of_shifts**2 / study_dof)
    rest = from_rows + from_shifts
    sampling_error = np.sqrt(_squares(rest))
    correlation = ratio(np.einsum("gp,gp->p", rest, from_omega), sampling_error * np.sqrt(variance))
    noise_part = NoisePart(weights, noise_dof, sampling_error, correlation)
    return Inference(linearisation.root, _covariance(rest + from_omega, dof), dof, noise_part)


def _squares(contributions: Array) -> Array:
    return np.einsum("gp,gp->p", contributions, contributions)


def _covariance(contributions: Array, dof: Array) -> Array:
    cov = contributions.T @ contributions
    cov[np.isnan(dof)] = cov[:, np.isnan(dof)] = np.nan
    return cov
