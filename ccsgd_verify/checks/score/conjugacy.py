"""Claim: the two samplers of a ``CustomNoise`` are conjugate, so that every moment of U + iV vanishes.

Only the real parts count, since a score is real on real rows. Mixed moments show in the powers of a sum of columns: of
each pair (among many columns, those that looked worst on another sample), and of them all. Orders up to four must be
shown to be small. The next two can fail, but their tails are too heavy for a pass to wait for them.
"""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from ..._util.precision import SINGLE
from ...method.noise.custom import SETTLED_ORDERS, CustomNoise
from ...stats.estimates import Estimates
from ...stats.moments import Moments
from ..check import Check, CheckContext, Experiment, Finding, Sample
from ..conclusions import conclude, replicates_for

ORDERS = range(1, 7)
MOST_PAIRS = 28  # which is every pair of eight columns
ADVICE = "V must have E exp(isV) = 1 / E exp(sU), jointly over the columns. For a sum of errors, add their conjugates."


class Conjugacy(Experiment):
    """A replicate is one draw of U + iV, with each column in units of its error's standard deviation."""

    def __init__(self, context: CheckContext[Any]) -> None:
        problem = context.pilot.problem
        assert isinstance(problem.noise, CustomNoise)
        self.noise, evidence = problem.noise, problem.noise.evidence.max(axis=0)
        self.tolerance, noisy = context.effort.sd_share, np.flatnonzero(self.noise.sd).tolist()
        worst_first = np.argsort(-np.maximum(evidence, evidence.T)[np.triu_indices(len(noisy), 1)])
        pairs = np.reshape(list(combinations(noisy, 2)), (-1, 2))[worst_first[:MOST_PAIRS]]
        sums = [*((column,) for column in noisy), *pairs, *([tuple(noisy)] if len(noisy) > 2 else [])]
        self.directions = np.array([np.isin(noisy, columns) / self.noise.sd[noisy] for columns in sums]).T
        self.labels = [f"in {' + '.join(problem.column_names[column] for column in columns)}" for columns in sums]
        self.noisy, self.values_per_replicate = noisy, len(ORDERS) * len(sums)
        self.first_size = 4 * replicates_for(self.tolerance)
        self.largest_size = 64 * self.first_size

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        sums = self.noise.draw_offsets(rng, (size,))[:, self.noisy] @ self.directions
        powers = np.cumprod(np.broadcast_to(sums, (len(ORDERS), *sums.shape)), axis=0).real
        alone = len(self.noisy)
        return {
            f"{kind}moment of order {order} of U + iV": Moments.of(part)
            for order, power in zip(ORDERS, powers, strict=True)
            for kind, part in (("", power[:, :alone]), ("mixed ", power[:, alone:]))
            if part.size
        }

    def judge(self, sample: Sample, level: float) -> Finding:
        groups = []
        for place, (name, moments) in enumerate(sample.items()):
            is_settled = place < len(sample) * len(SETTLED_ORDERS) / len(ORDERS)
            unit = np.sqrt(moments.variance) + SINGLE
            groups.append(
                Estimates.of_means(
                    moments,
                    name=name,
                    units="standard deviations of one draw's term",
                    tolerance=self.tolerance if is_settled else np.inf,
                    labels=self.labels[len(self.noisy) :] if name.startswith("mixed") else self.labels,
                    unit=unit,
                    rounding=SINGLE / unit,  # which is all that is left where two columns' errors cancel
                )
            )
        passed = f"The moments of U + iV cannot be told from 0, up to order {SETTLED_ORDERS[-1]}."
        finding = conclude(groups, level, passed=passed, advice=ADVICE)
        return replace(finding, cause="the samplers are not conjugate") if finding.rejected else finding


CONJUGACY = Check("conjugacy", "Every moment of U + iV vanishes, mixed ones too.", Conjugacy, prerequisite=True)
