"""Claims: the corrected gradient has the clean one for its mean, at given rows (identity) and over the data.

Both are tested on the loss and on random projections of its gradient, at the starting and the trained weights. Where
the circles have shown the loss entire and its growth is tame, both follow by Cauchy's formula, and Monte Carlo need
only not contradict that. A network's tails are often too heavy for it to do more.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ..._util.arrays import Array, root_mean_square
from ..._util.precision import ROUNDING_ALLOWANCE
from ...analysis.bias import worst_bias
from ...analysis.model_pilot import ModelPilot
from ...analysis.projections import LABELS
from ...analysis.score_at import ScoreAt
from ...analysis.search import at_unusual_rows
from ...results import Verdict
from ...results.causes import GROWS_TOO_FAST
from ...stats.moments import Moments
from ..check import Check, CheckContext, Experiment, Finding, Sample
from ..conclusions import bias_and_control, bias_chart, conclude
from ..noises import noisy_residuals, row_weights
from ..score.identity import IDENTITY as IDENTITY_OF_A_SCORE
from .holomorphy import STEEP_ADVICE
from .search import search_of

WEIGHTS = ("starting weights", "trained weights")
ROWS, SIZING_DRAWS = 2048, 1024  # on which the values' size is measured, and their spread
UNITS = "standard deviations"


class MeanResidual(Experiment):
    """A replicate is one draw of U and V at each θ: at one fixed row, or at a row of the data chosen afresh."""

    def __init__(self, context: CheckContext[ModelPilot], *, at_one_row: bool) -> None:
        pilot, rng = context.pilot, context.rng
        self.search, self.noise = search_of(context)
        self.effort, self.at_one_row, self.projected = context.effort, at_one_row, pilot.projected
        self.thetas = pilot.start.near(rng), pilot.trained
        pools = [self.projected.score_at(theta, rng, ROWS) for theta in self.thetas]
        self.rows = [pool.rows([0]) for pool in pools]
        self.sizes = [pool.size for pool in pools]
        spreads = [self._spread(pool, rng) for pool in pools]
        self.unit = np.concatenate(spreads) + np.finfo(float).tiny
        self.rounding = ROUNDING_ALLOWANCE * self.projected.precision * np.concatenate(self.sizes) / self.unit

        _, growth = pilot.steepest_growth
        self.is_proven = growth.settles and self.search.fault is None and not self.search.unresolved
        self.scope = self.search.scope if at_one_row else pilot.scope("the starting and the trained weights")
        self.first_size = self.largest_size = self.effort.identity_draws
        self.values_per_replicate = self.projected.width

    def _spread(self, pool: ScoreAt, rng: np.random.Generator) -> Array:
        """The standard deviation of the corrected values, at the one row or over the data."""
        rows = pool.rows(np.zeros(SIZING_DRAWS, int) if self.at_one_row else slice(SIZING_DRAWS))
        residuals = noisy_residuals(rows, self.noise, rng, 1)[0][:, 0]
        return np.asarray(np.hypot(rows.clean.std(axis=0), root_mean_square(residuals)))

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        corrected, naive = np.concatenate([self._residuals(k, size, rng) for k in range(len(self.thetas))], axis=2)
        return {"corrected": Moments.of(corrected), "naive": Moments.of(naive)}

    def _residuals(self, k: int, size: int, rng: np.random.Generator) -> Array:
        """The corrected and the uncorrected values less the clean ones, (2, replicate, component), at the k-th θ."""
        if self.at_one_row:
            return np.array(noisy_residuals(self.rows[k], self.noise, rng, size))[:, 0]
        rows = self.projected.score_at(self.thetas[k], rng, size)
        residuals = np.array(noisy_residuals(rows, self.noise, rng, 1))[:, :, 0]
        return np.asarray(residuals * row_weights(rows.clean, self.sizes[k]))

    def judge(self, sample: Sample, level: float) -> Finding:
        labels = [f"of {label} at the {weights}" for weights in WEIGHTS for label in LABELS]
        bias, control = bias_and_control(
            sample, self.effort, units=UNITS, labels=labels, rounding=self.rounding, unit=self.unit
        )
        finding = conclude(
            [bias],
            level,
            passed="The loss and random projections of its gradient are unbiased.",
            advice="The holomorphy check names the likely cause.",
            charts=(bias_chart(bias, control, WEIGHTS),),
            control=control,
            scope=self.scope,
        )
        return self._reconciled(finding)

    def _reconciled(self, finding: Finding) -> Finding:
        """Monte Carlo's finding, beside what the circles showed."""
        if (fault := self.search.fault) is not None:
            if finding.verdict is Verdict.PASS and not self.at_one_row:
                return finding
            if finding.verdict is Verdict.PASS:
                message = "No bias shows at two rows, but the model is not holomorphic."
                return fault.finding(Verdict.INCONCLUSIVE, message, finding)
            return fault.finding(finding.verdict, finding.message, finding)
        if finding.rejected:
            return finding
        if not self.is_proven:
            message = "The mean cannot be measured, because rare draws outweigh the others."
            return replace(
                finding, verdict=Verdict.INCONCLUSIVE, message=message, advice=STEEP_ADVICE, cause=GROWS_TOO_FAST
            )
        if finding.verdict is Verdict.INCONCLUSIVE:
            message = (
                "The loss is entire and its growth is tame, so by Cauchy's formula its gradient is unbiased. "
                "Monte Carlo does not contradict that."
            )
            finding = Finding(Verdict.PASS, message, evidence=finding.evidence, scope=finding.scope)
        return self.search.unless_in_doubt(finding) if self.at_one_row else finding


def _identity(context: CheckContext[ModelPilot]) -> Finding | Experiment:
    """Where the circles found a fault, quadrature can size its bias, and no simulation is needed."""
    search, noise = search_of(context)
    if (fault := search.fault) is not None and noise.is_gaussian:
        rows = at_unusual_rows(
            context.pilot.losses, fault.defect.score_at.theta, context.rng, context.effort.identity_rows
        )
        bias = worst_bias(rows, noise, context.rng)
        if bias.matters:
            message = (
                f"At {fault.weights}, the corrected loss of one row is biased by {abs(bias.share):.2g} of its size."
            )
            return replace(fault.finding(Verdict.FAIL, message), estimate=bias.share, units="of the loss's size")
    return MeanResidual(context, at_one_row=True)


IDENTITY = replace(IDENTITY_OF_A_SCORE, design=_identity)
UNBIASEDNESS = Check(
    "unbiasedness",
    "Over the data, the corrected gradient has the clean gradient for its mean, at the starting and trained weights.",
    partial(MeanResidual, at_one_row=False),
)
