"""The statistical test of the law of V: its variance, and the mean of each of ``terms``."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from ...._util.arrays import Array
from ....stats.estimates import Estimates
from ....stats.moments import Moments
from ...check import Experiment, Finding, Sample
from ...conclusions import conclude, replicates_for
from ...effort import Effort
from ..mistakes import WRONG_LAW, Mistake
from .covariance import COLUMN_ERROR
from .terms import labels, term_moments


@dataclass
class LawTest(Experiment):
    """A replicate is one draw of V.

    Attributes
    ----------
    runs
        Given a number and a generator, it runs the loop until there are at least so many draws. For each run it yields
        the arguments of ``term_moments``: the draws as standard normals, their rows, and the draws in a step.
    rank
        The number of normals in a draw.
    opening
        It starts the message of a pass.
    suspected
        The mistake that a failure is put down to.
    """

    runs: Callable[[int, np.random.Generator], Iterable[tuple[Array, Array, int]]]
    rank: int
    effort: Effort
    scope: str
    opening: str = ""
    suspected: Mistake | None = None
    values_per_replicate = 1  # a block is a run or more, which cannot be cut short

    def __post_init__(self) -> None:
        # The mean square of r normals has the standard deviation √(2 / r).
        for_variance = replicates_for(self.effort.sampler_variance_tolerance, (2 / self.rank) ** 0.5)
        self.first_size = max(for_variance, 2 * replicates_for(self.effort.sampler_feature_tolerance))
        self.largest_size = 8 * self.first_size

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        variances, terms = [], []
        for x, rows, step in self.runs(size, rng):
            variances.append(Moments.of((x**2).mean(axis=1) - 1))
            terms.append(term_moments(x, rows, step))
        return {"variance": reduce(add, variances), "terms": reduce(add, terms)}

    def judge(self, sample: Sample, level: float) -> Finding:
        variance = Estimates.of_means(
            sample["variance"],
            name="error in the variance of V",
            units="of the variance",
            tolerance=self.effort.sampler_variance_tolerance,
            rounding=COLUMN_ERROR,
        )
        terms = Estimates.of_means(
            sample["terms"],
            name="departure",
            units="standard deviations of one draw's term",
            tolerance=self.effort.sampler_feature_tolerance,
            labels=labels(self.rank),
            rounding=COLUMN_ERROR * self.rank**0.5,  # a term is at most a sum over r axes, divided by √r
        )
        draws = sample["variance"].count
        passed = f"{self.opening}Over {draws:,} draws, V cannot be told from fresh draws of the law that is due."
        evidence = {"draws": draws}
        finding = conclude([variance, terms], level, passed=passed, advice="", evidence=evidence, scope=self.scope)
        if not finding.rejected:
            return finding
        named = (self.suspected or WRONG_LAW).failure(finding.message).finding
        return replace(finding, message=named.message, advice=named.advice, cause=named.cause)
