"""From estimates and their errors to a decision: rejected, settled or neither."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import ndtri, stdtrit

from .._util.arrays import Array
from .moments import Moments

# One-sided tails break the t-test (21% false failures on a sine score); below this kurtosis / n it holds.
TAIL_GUARD = 0.01
POWER = 0.9  # an error is "detectable" if it is found this often


@dataclass(frozen=True, kw_only=True)
class Estimates:
    """Departures from a claim, all zero if it holds, with their standard errors.

    Attributes
    ----------
    name, units, labels
        For messages: what is estimated, in what units, and what tells each entry from the others.
    value, error
        The estimates and their standard errors.
    kurtosis_over_n
        Of the replicates behind each estimate. From ``TAIL_GUARD`` up, its interval is not trusted.
    tolerance
        The departure that a pass must exclude. If it is infinite, the estimate can reject but a pass ignores it.
    exact
        Whether the claim is rejected once an interval excludes zero. An asymptotic claim is rejected only when
        the interval lies wholly outside the tolerance.
    upper_only
        Whether the claim is an upper bound, which negative values satisfy.
    rounding
        The departure that arithmetic alone explains.
    degrees_of_freedom
        Of the standard errors. The tail guard implies 100 replicates or more, and mostly 300, which count as infinite.
    weight
        Each estimate's share of the level of a joint test, beside the others' weights.
    """

    name: str
    units: str
    value: Array
    error: Array
    kurtosis_over_n: Array
    tolerance: Array | float
    labels: Sequence[str] = ()
    exact: bool = True
    upper_only: bool = False
    rounding: Array | float = 0.0
    degrees_of_freedom: float = np.inf
    weight: float = 1.0

    @classmethod
    def of_means(
        cls,
        moments: Moments,
        *,
        name: str,
        units: str,
        tolerance: Array | float,
        labels: Sequence[str] = (),
        unit: Array | float = 1.0,
        exact: bool = True,
        rounding: Array | float = 0.0,
    ) -> Self:
        """The claim that means are zero. ``tolerance`` and ``rounding`` are multiples of ``unit``."""
        # Rounding noise has tails of any shape, and no test should wait for them to settle.
        constant = np.sqrt(moments.variance) / unit <= rounding
        return cls(
            name=name,
            units=units,
            value=moments.mean / unit,
            error=moments.error / unit,
            kurtosis_over_n=np.where(constant, 0.0, moments.kurtosis_over_n),
            tolerance=tolerance,
            labels=labels,
            exact=exact,
            rounding=rounding,
        )

    def label(self, index: int) -> str:
        return f"{self.name} {self.labels[index]}" if self.labels else self.name


@dataclass(frozen=True)
class Assessment:
    """What intervals of ``z`` standard errors to each side say of some estimates, entry by entry."""

    estimates: Estimates
    z: float

    @cached_property
    def half_width(self) -> Array:
        return self.z * self.estimates.error

    @cached_property
    def tolerance(self) -> Array:
        return np.broadcast_to(self.estimates.tolerance + self.estimates.rounding, self.half_width.shape)

    @cached_property
    def departure(self) -> Array:
        return self.estimates.value if self.estimates.upper_only else np.abs(self.estimates.value)

    @cached_property
    def trusted(self) -> Array:
        """Where the normal approximation may be believed."""
        return (self.estimates.kurtosis_over_n < TAIL_GUARD) & np.isfinite(self.departure + self.half_width)

    @cached_property
    def rejected(self) -> Array:
        """Where the interval contradicts the claim."""
        return self.trusted & (self.departure - self.half_width > self._allowed)

    @cached_property
    def settled(self) -> Array:
        """Where the interval lies inside the tolerance."""
        inside = self.trusted & (self.departure + self.half_width <= self.tolerance)
        return inside | np.isinf(self.tolerance)

    @cached_property
    def detectable(self) -> Array:
        """The smallest departure that would be rejected with probability ``POWER``."""
        # In standard errors, the sd of an interval's end: its width varies too if there are few replicates.
        spread = np.sqrt(1 + self.z**2 / (2 * self.estimates.degrees_of_freedom))
        return self._allowed + (self.z + ndtri(POWER) * spread) * self.estimates.error

    @cached_property
    def shortfall(self) -> Array:
        """How many times the sample would settle each estimate, if the claim holds."""
        room = self.tolerance - (np.minimum(self.departure, 0) if self.estimates.upper_only else 0)
        # Twice the half-width: an estimate that is not rejected may itself lie one half-width from zero.
        # Twice the kurtosis: a small sample underestimates it.
        needed = np.maximum((2 * self.half_width / room) ** 2, 2 * self.estimates.kurtosis_over_n / TAIL_GUARD)
        return np.where(self.settled, 0.0, np.nan_to_num(needed, nan=np.inf, posinf=np.inf))

    @property
    def _allowed(self) -> Array | float:
        """The largest true departure that is no fault."""
        return self.estimates.rounding if self.estimates.exact else self.tolerance


def assess(groups: Sequence[Estimates], level: float) -> list[Assessment]:
    """Intervals that hold together, over all the groups, with probability 1 − level (Bonferroni)."""
    total = sum(group.weight * group.value.size for group in groups)
    return [
        Assessment(group, critical_value(level * group.weight / total, group.degrees_of_freedom)) for group in groups
    ]


def critical_value(level: float, degrees_of_freedom: float = np.inf) -> float:
    """The two-sided quantile of Student's t, which by default is the normal one."""
    return float(-ndtri(level / 2) if degrees_of_freedom == np.inf else -stdtrit(degrees_of_freedom, level / 2))
