"""``@check``: a function that returns replicates becomes a check, which the driver runs like any other."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._util.arrays import Array
from .._util.precision import ROUNDING, TINY
from .._util.validation import positive_number
from ..results import Chart, Mark, Verdict
from ..stats.estimates import TAIL_GUARD, Estimates
from ..stats.moments import Moments
from ..subjects.problem import Problem
from ..subjects.subject import require_function
from .check import Check, CheckContext, Decided, Experiment, Finding, Sample
from .conclusions import NORMAL_KURTOSIS, banded, conclude, replicates_for

Replicates = Callable[[Problem, np.random.Generator, int], ArrayLike]

UNITS = "standard deviations of one replicate"


@dataclass(frozen=True, kw_only=True)
class OwnCheck(Check):
    """A user's check. It can still be called as the function that it was made from."""

    replicates: Replicates

    def __call__(self, problem: Problem, rng: np.random.Generator, n: int) -> ArrayLike:
        return self.replicates(problem, rng, n)


def check(claim: str, *, tolerance: float | None = None) -> Callable[[Replicates], OwnCheck]:
    """Turn a function that returns replicates, whose mean must be zero, into a check of a ``Problem``.

    The function takes ``(problem, rng, n)``, and returns n independent replicates, (n,) or (n, k), drawn with ``rng``.
    It is called for blocks of them until the verdict is clear, and a failure must recur on a fresh sample. List the
    check under ``checks=``, or put it in a file that ``ccsgd-verify run`` is given. It has the function's name.

    A column that varies by less than 1e-12 of the largest is taken for rounding, so give the columns similar units. A
    claim that holds on every row, but for rounding, is one for ``np.allclose``.

    Parameters
    ----------
    claim
        One sentence, which the report shows.
    tolerance
        A pass shows that each mean is within so many standard deviations of one replicate. By default that is 0.03,
        0.01 or 0.003, by effort. The sample is about 40 / tolerance², so raise it if a replicate is costly.

    Examples
    --------
    >>> from ccsgd_verify import GaussianNoise, verify
    >>> @check("The error has the variance that is stated.")
    ... def variance(problem, rng, n):
    ...     return problem.noise.sample(rng, n) ** 2 - problem.noise.sd**2
    >>> problem = Problem(lambda theta, z: theta - z, dim=1, noise=GaussianNoise(sd=[0.5]))
    >>> print(verify(problem, checks=[variance]).verdict)
    pass
    """
    if not isinstance(claim, str) or not claim.strip():
        raise TypeError(f'claim must be a sentence, as in @cv.check("The means agree."), got {claim!r:.60}.')
    tolerance = None if tolerance is None else positive_number("tolerance", tolerance)

    def decorate(replicates: Replicates) -> OwnCheck:
        require_function("a check", replicates, "(problem, rng, n)")
        name = getattr(replicates, "__name__", "")
        if not (name.isidentifier() and name.isascii()):
            raise ValueError(f"A check takes its function's name, so define that with def and in ASCII; got {name!r}.")
        return OwnCheck(name, claim, partial(ZeroMean, replicates, tolerance), replicates=replicates)

    return decorate


class ZeroMean(Experiment):
    """A replicate is a row of what the user's function returns."""

    def __init__(self, replicates: Replicates, tolerance: float | None, context: CheckContext[Any]) -> None:
        self.replicates, self.problem = replicates, context.pilot.problem
        self.tolerance = tolerance or context.effort.sd_share
        self.first_size = max(replicates_for(self.tolerance), int(NORMAL_KURTOSIS / TAIL_GUARD))
        self.largest_size = 16 * self.first_size
        first, second = (self._drawn(8, context.rng) for _ in range(2))
        if len(np.unique(first, axis=0)) == len(first) and np.array_equal(first, second):
            message = "The function returns the same replicates at every call."
            raise Decided(Verdict.INCONCLUSIVE, message, "Draw everything from the rng that it is given.")
        self.values_per_replicate = max(self.problem.dim, first.shape[1])

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        return {"replicates": Moments.of(self._drawn(size, rng))}

    def judge(self, sample: Sample, level: float) -> Finding:
        moments = sample["replicates"]
        sd = np.sqrt(moments.variance)
        # A column that varies by rounding alone is measured against the largest.
        size = np.nan_to_num(np.hypot(moments.mean, sd), posinf=0).max() + TINY
        rounding = ROUNDING * size
        unit = np.where(sd <= rounding, size, sd)
        columns = range(len(sd))
        labels = [f"of column {column}" for column in columns] if len(sd) > 1 else []
        means = Estimates.of_means(
            moments,
            name="mean",
            units=UNITS,
            tolerance=self.tolerance,
            labels=labels,
            unit=unit,
            rounding=rounding / unit,
        )
        series, marks = (banded("mean", "measured", columns, means.value, means.error),), (Mark("claimed", "y", 0.0),)
        chart = Chart("The replicates' means", "column", UNITS, series, marks, categories=tuple(map(str, columns)))
        passed = f"Over {moments.count:,} replicates, no mean can be told from zero."
        advice = "The claim is false here, unless the replicates depend on each other or are only rounding errors."
        return conclude([means], level, passed=passed, advice=advice, charts=(chart,))

    def _drawn(self, size: int, rng: np.random.Generator) -> Array:
        values: Any = np.ma.asarray(self.replicates(self.problem, rng, size))
        if values.shape[:1] != (size,) or values.ndim > 2 or not values.size or values.dtype.kind not in "biuf":
            message = f"Asked for {size} replicates, the function returned {values.dtype} of shape {values.shape}."
            raise Decided(Verdict.INCONCLUSIVE, message, "Return real numbers of shape (n,) or (n, k).")
        return np.ma.filled(values.reshape(size, -1).astype(float), np.nan)
