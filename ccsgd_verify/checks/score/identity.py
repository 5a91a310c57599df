"""Claim: E Re g(θ; z + U + iV, y) = g(θ; z, y), for every θ, z and y.

Quadrature sizes the bias to a millionth of the score, and Monte Carlo exercises the sampler. A pass means
that one of them puts the bias inside its tolerance and that neither finds it outside. A failure means that
CCSGD converges to the wrong point.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._util.arrays import ratio
from ..._util.precision import ROUNDING_ALLOWANCE
from ...analysis import bias as quadrature
from ...analysis.envelope import steepest_envelope
from ...analysis.pilot import Pilot
from ...analysis.score_at import ScoreAt
from ...method.noise.base import Noise
from ...results import Chart, Mark, Series, Verdict
from ...stats.estimates import Estimates
from ...stats.moments import Moments
from ..check import Check, CheckContext, Experiment, Finding, Sample
from ..conclusions import ARMS, banded, bias_chart, bias_tolerance, conclude, floats, replicates_for
from ..effort import Effort
from ..noises import affordable_noise, every_family, noisy_residuals

POINTS = 3
SCALES = np.array([0.125, 0.25, 0.5, 0.7, 1.0])
ADVICE = "CCSGD converges to the wrong point with this score. The holomorphy check names the likely cause."
UNITS = "standard deviations of the score"


def design(context: CheckContext[Pilot]) -> Finding | Experiment:
    noise, rng, effort = affordable_noise(context), context.rng, context.effort
    near_centres = context.pilot.at_unusual_rows(rng, effort.identity_thetas, rows=effort.identity_rows)
    evidence = {"noise": repr(noise)}
    envelopes = [steepest_envelope(score_at, noise, rng) for score_at in near_centres[:POINTS]]
    if wild := next((found for found in envelopes if found.diverges(1)), None):
        message = f"The corrected score has no mean at {wild.score_at.place()}: it grows faster than the density falls."
        return Finding(Verdict.FAIL, message, "The growth check gives the noise that it can bear.", evidence=evidence)

    exact = None
    if noise.is_gaussian and all(found.converges(1) for found in envelopes):
        exact = _by_quadrature(near_centres, noise, rng)
    charts = _against_noise_scale(near_centres[0], noise, rng)
    if exact is not None and exact.verdict is not Verdict.PASS:
        return replace(exact, evidence=evidence, charts=charts)
    if exact is None and not all(found.converges(2) for found in envelopes):
        message = "Monte Carlo cannot measure the bias, because the variance is not known to be finite."
        return Finding(Verdict.INCONCLUSIVE, message, "See the growth check.", evidence=evidence, charts=charts)
    return MonteCarlo([score_at.rows([0]) for score_at in near_centres[:POINTS]], noise, effort, exact, charts)


def _by_quadrature(near_centres: list[ScoreAt], noise: Noise, rng: np.random.Generator) -> Finding | None:
    """None where no defect was seen but rounding hides the answer, which leaves it to Monte Carlo."""
    found = []
    for score_at in near_centres:
        found.append((quadrature.worst_bias(score_at, noise, rng), score_at))
        if found[-1][0].matters:
            break
    bias, score_at = max(found, key=lambda pair: pair[0].severity)
    tolerance = quadrature.tolerance(score_at)
    figures = bias.share, tolerance, 2 * tolerance, "of the score's size"
    if bias.negligible:
        seen = f"A bias of {2 * tolerance:.0e} would have been found."
        return Finding(Verdict.PASS, f"{quadrature.describe(bias)} {seen}", "", *figures)
    if not bias.real:
        return None
    message = f"{quadrature.describe(bias)} {quadrature.describe_harmless_noise(score_at, noise, rng)}"
    if bias.matters:
        return Finding(Verdict.FAIL, message, ADVICE, *figures)
    advice = f"The score is not entire, and its bias may be on either side of {tolerance:.0e}. See holomorphy."
    return Finding(Verdict.INCONCLUSIVE, message, advice, *figures)


@dataclass
class MonteCarlo(Experiment):
    """The identity as it is stated, at a few points, with the uncorrected score as a control."""

    points: list[ScoreAt]
    noise: Noise
    effort: Effort
    exact: Finding | None
    charts: tuple[Chart, ...]

    def __post_init__(self) -> None:
        self.first_size = self.effort.identity_draws
        self.largest_size = self.first_size if self.exact else 10 * replicates_for(self.effort.sd_share)
        self.values_per_replicate = max(self.noise.dim, len(self.points[0].theta))

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        corrected, naive = zip(*(noisy_residuals(point, self.noise, rng, size) for point in self.points), strict=True)
        return {"corrected": Moments.of(np.dstack(corrected)[0]), "naive": Moments.of(np.dstack(naive)[0])}

    def judge(self, sample: Sample, level: float) -> Finding:
        corrected, naive = sample["corrected"], sample["naive"]
        size = np.concatenate([point.size + np.abs(point.clean[0]) for point in self.points])
        rounding, sd = ROUNDING_ALLOWANCE * self.points[0].precision * size, np.sqrt(corrected.variance)
        # A component that the noise does not move has no spread to be measured in, and is held to rounding.
        unit = np.where(sd <= rounding, size + np.finfo(float).tiny, sd)
        tolerance = bias_tolerance(self.effort, naive.mean / unit)
        labels = [f"of component {j} at {point.place()}" for point in self.points for j in range(len(point.theta))]
        bias = Estimates.of_means(
            corrected,
            name="bias",
            units=UNITS,
            tolerance=tolerance,
            labels=labels,
            unit=unit,
            rounding=rounding / unit,
        )
        control = Estimates.of_means(naive, name="uncorrected bias", units=UNITS, tolerance=0.0, unit=unit)
        finding = conclude(
            [bias],
            level,
            passed="Monte Carlo puts the bias inside its tolerance.",
            advice=ADVICE,
            evidence={"noise": repr(self.noise)},
            charts=(
                bias_chart(bias, control, [f"point {k + 1}" for k in range(len(self.points))]),
                *self.charts,
            ),
            control=control,
        )
        if self.exact is None or finding.rejected:
            return finding
        agrees = "agrees" if finding.verdict is Verdict.PASS else "does not contradict it"
        message = f"{self.exact.message} Monte Carlo {agrees}."
        return replace(self.exact, message=message, evidence=finding.evidence, charts=finding.charts)


def _against_noise_scale(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> tuple[Chart, ...]:
    """Pictures, not tests: the component that noise biases most, and the variance that the correction costs."""
    point = score_at.rows([0])
    arms = [[Moments.of(arm[0]) for arm in noisy_residuals(point, noise.scaled(s), rng, 4000)] for s in SCALES]
    worst = int(np.argmax(np.nan_to_num(ratio(np.abs(arms[-1][1].mean), arms[-1][1].error))))
    biases, variances = [], []
    for arm, (label, role) in enumerate(ARMS):
        means, errors, spreads = np.array([(m[arm].mean, m[arm].error, m[arm].variance) for m in arms]).transpose(
            1, 0, 2
        )
        biases.append(banded(label, role, SCALES, means[:, worst], errors[:, worst]))
        variances.append(Series(label, role, floats(SCALES), floats(spreads.sum(axis=1))))
    x_label = "noise, as a multiple of this case's"
    return (
        Chart(
            "Bias against noise scale",
            x_label,
            f"bias of component {worst}",
            tuple(biases),
            (Mark("no bias", "y", 0.0),),
        ),
        Chart(
            "Variance against noise scale",
            x_label,
            "variance at one z",
            tuple(variances),
            log_x=True,
            log_y=True,
        ),
    )


IDENTITY = Check("identity", "E Re g(θ; z + U + iV, y) = g(θ; z, y), for every θ, z and y.", design, every_family)
