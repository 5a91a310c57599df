"""Claim: E Re g(θ; z + U + iV, y) = g(θ; z, y), for every θ, z and y.

Where no defect is within reach and the mean exists, Cauchy's formula gives the claim. Where there is one, quadrature
sizes its bias to a millionth of the score. Monte Carlo exercises the sampler. A pass means that one of these puts the
bias inside its tolerance and that none finds it outside. A failure means that the correction is not exact; where there
is a sample, it also says how far that moves the estimates.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from ..._util.arrays import ratio
from ..._util.precision import ROUNDING_ALLOWANCE
from ...method.noise.base import Noise
from ...pilot import row_bias as quadrature
from ...pilot.decorrelation import decorrelated
from ...pilot.pilot import Pilot
from ...pilot.search import at_unusual_rows, visited_thetas
from ...results import Chart, Mark, Series, Verdict
from ...stats.moments import Moments
from ...validity.poles import has_multiple_pole
from ...validity.score_at import ScoreAt
from ..check import Check, CheckContext, Experiment, Finding, Sample
from ..conclusions import ARMS, banded, bias_and_control, bias_chart, conclude, floats, replicates_for
from ..noises import affordable_noise, every_family, noisy_residuals
from .counterexamples.explanations import explained_bias, too_fast
from .counterexamples.further import FurtherSearch
from .counterexamples.visited import defect_search, searched_scope, steepest_growth, sweeps

POINTS = 3  # pairs of θ and a row, at which Monte Carlo runs
CHART_SCALES, CHART_DRAWS = np.array([0.125, 0.25, 0.5, 0.7, 1.0]), 4000
ADVICE = "The correction is not exact for this score. The holomorphy check looks for the cause."
UNITS, SHARE = "standard deviations of the score", "of the score's size"
BY_CAUCHY = "No defect is within the noise's reach and the mean exists, so by Cauchy's formula there is no bias."


def design(context: CheckContext[Pilot]) -> Finding | Experiment:
    noise, rng, effort = affordable_noise(context), context.rng, context.effort
    as_written, context = context, replace(context, pilot=decorrelated(context.pilot))
    pilot, evidence = context.pilot, {"noise": context.pilot.noise_in_words(noise)}
    if (steepest := steepest_growth(as_written, noise)).diverges(1):
        return replace(too_fast(steepest, noise), evidence=evidence)

    search, thetas = defect_search(context, noise), visited_thetas(pilot, rng, effort.identity_thetas)
    simulated = [at_unusual_rows(pilot, theta, rng, effort.identity_rows) for theta in thetas]
    explain, exact = partial(explained_bias, context=as_written, noise=noise), None
    if (defect := search.defect) is not None:
        at_defect = defect.score_at.on_the_real_axis()
        bias, rows = _worst_by_quadrature(chain(simulated, [at_defect], sweeps(context, thetas)), noise, rng)
        if not bias.negligible:
            biased = _biased(bias, rows, noise, rng, has_mean=not has_multiple_pole(defect))
            return replace(biased, evidence={**evidence, **biased.evidence}, explain=explain)
        seen = f"{quadrature.describe(bias)} A bias of {2 * quadrature.tolerance(rows):.0e} would have been detected."
        simulated, exact = [at_defect, *simulated], _with_figures(Verdict.PASS, seen, bias.share, rows)
    elif not search.unresolved:
        exact = _with_figures(Verdict.PASS, BY_CAUCHY, 0.0, simulated[0])
    if not steepest.converges(1):
        exact = None

    charts = _against_noise_scale(simulated[0], noise, rng)
    if exact is None and not steepest.converges(2):
        message = "Monte Carlo cannot measure the bias, because the variance is not known to be finite."
        return Finding(Verdict.INCONCLUSIVE, message, "See the growth check.", evidence=evidence, charts=charts)
    scope = pilot.scope(pilot.centres_in_words, noise)
    if not pilot.trace.settles(noise) and not pilot.is_network:
        scope = searched_scope(context, noise)
        further = FurtherSearch(context, noise, lambda _, rows: _bias_in_words(rows, noise, rng), moment=1)
        passed = replace(exact or Finding(Verdict.PASS, ""), evidence=evidence, charts=charts)
        if (doubt := further.unless_in_doubt(passed)) is not passed:
            return doubt
    return MonteCarlo([rows[:1] for rows in simulated[:POINTS]], noise, exact, scope, charts, as_written)


def _bias_in_words(rows: ScoreAt, noise: Noise, rng: np.random.Generator) -> str:
    bias = quadrature.worst_bias(rows, noise, rng, draws=0)
    return "" if bias.negligible else quadrature.describe(bias)


def _worst_by_quadrature(
    searched: Iterable[ScoreAt], noise: Noise, rng: np.random.Generator
) -> tuple[quadrature.Bias, ScoreAt]:
    """The largest bias, and the rows among which it was found."""
    found = []
    for rows in searched:
        bias = quadrature.worst_bias(rows, noise, rng)
        found.append((bias, rows))
        if bias.matters:
            break
    return max(found, key=lambda pair: pair[0].severity)


def _with_figures(verdict: Verdict, message: str, share: float, rows: ScoreAt) -> Finding:
    tolerance, advice = quadrature.tolerance(rows), "" if verdict is Verdict.PASS else ADVICE
    return Finding(verdict, message, advice, share, tolerance, 2 * tolerance, SHARE, {"bias in words": message})


def _biased(bias: quadrature.Bias, rows: ScoreAt, noise: Noise, rng: np.random.Generator, *, has_mean: bool) -> Finding:
    tolerance = quadrature.tolerance(rows)
    size = quadrature.describe(bias)
    if has_mean and not rows.score.is_slow:
        size += f" {quadrature.describe_harmless_noise(rows, noise, rng)}"
    elif not has_mean:
        size = (
            f"The corrected score has no mean, because the pole is of order 2 or more. At {bias.score_at.where}, an "
            f"average of many draws was off by {abs(bias.share):.2g} of the score's size, and would not settle."
        )
    verdict = Verdict.FAIL if bias.matters or not has_mean else Verdict.INCONCLUSIVE
    if verdict is Verdict.INCONCLUSIVE:
        size += f" At this noise it may be on either side of {tolerance:.0e}."

    share = abs(bias.share)
    band = (max(share - bias.error, min(share, tolerance) / 10),), (share + bias.error,)
    quoted = Chart(
        "The bias, by quadrature",
        "at the θ and the row where it is largest",
        "bias, as a share of the score's size",
        (Series("corrected", "measured", (0,), (share,), *band, "error of the quadrature"),),
        (Mark("tolerance", "y", tolerance),),
        log_y=True,
        categories=(bias.score_at.score.component(bias.component),),
    )
    by_scale, variances = _against_noise_scale(bias.score_at, noise, rng, bias.component)
    by_scale = replace(by_scale, marks=(*by_scale.marks, Mark("at this noise, by quadrature", "y", bias.absolute)))
    return replace(_with_figures(verdict, size, bias.share, rows), charts=(quoted, by_scale, variances))


@dataclass
class MonteCarlo(Experiment):
    """The identity as it is stated, at a few points, with the uncorrected score as a control.

    ``exact`` is the pass without simulation, if there is one.
    """

    points: list[ScoreAt]
    noise: Noise
    exact: Finding | None
    scope: str
    charts: tuple[Chart, ...]
    context: CheckContext[Pilot]

    def __post_init__(self) -> None:
        self.first_size = self.context.effort.identity_draws
        self.largest_size = self.first_size if self.exact else 10 * replicates_for(self.context.effort.sd_share)
        self.values_per_replicate = self.context.pilot.width

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        corrected, naive = zip(*(noisy_residuals(point, self.noise, rng, size) for point in self.points), strict=True)
        return {"corrected": Moments.of(np.dstack(corrected)[0]), "naive": Moments.of(np.dstack(naive)[0])}

    def judge(self, sample: Sample, level: float) -> Finding:
        finding = self._by_monte_carlo(sample, level)
        if finding.rejected:
            return replace(finding, explain=partial(explained_bias, context=self.context, noise=self.noise))
        if self.exact is not None:
            agrees = "agrees" if finding.verdict is Verdict.PASS else "does not contradict it"
            message = f"{self.exact.message} Monte Carlo {agrees}."
            evidence = {**finding.evidence, **self.exact.evidence}
            charts = finding.charts if finding.verdict is Verdict.PASS else finding.charts[1:]  # that one is not quoted
            finding = replace(self.exact, message=message, evidence=evidence, charts=charts)
        return replace(finding, scope=self.scope)

    def _by_monte_carlo(self, sample: Sample, level: float) -> Finding:
        size = np.concatenate([point.size + np.abs(point.clean[0]) for point in self.points])
        rounding, sd = ROUNDING_ALLOWANCE * self.points[0].precision * size, np.sqrt(sample["corrected"].variance)
        # A component that the noise does not move has no spread to be measured in, and is held to rounding.
        unit = np.where(sd <= rounding, size + np.finfo(float).tiny, sd)
        names, score = [f"point {k + 1}" for k in range(len(self.points))], self.points[0].score
        labels = [f"of {score.component(j)} at {name}" for name in names for j in range(score.n_params)]
        bias, control = bias_and_control(
            sample, self.context.effort, units=UNITS, labels=labels, rounding=rounding / unit, unit=unit
        )
        places = {name: point.where for name, point in zip(names, self.points, strict=True)}
        by_point = bias_chart(bias, control, names)
        return conclude(
            [bias],
            level,
            passed="Monte Carlo puts the bias inside its tolerance.",
            advice=ADVICE,
            evidence={"noise": self.context.pilot.noise_in_words(self.noise), **places},
            charts=(by_point, *self.charts),
            control=control,
        )


def _against_noise_scale(
    rows: ScoreAt, noise: Noise, rng: np.random.Generator, component: int | None = None
) -> tuple[Chart, Chart]:
    """Pictures, not tests: one component, by default the one that noise biases most, and the cost in variance."""
    point = rows[:1]
    by_scale = [noisy_residuals(point, noise.scaled(scale), rng, CHART_DRAWS) for scale in CHART_SCALES]
    by_arm = [[Moments.of(residuals[0]) for residuals in arm] for arm in zip(*by_scale, strict=True)]
    uncorrected = by_arm[1][-1]
    worst = int(np.argmax(np.nan_to_num(ratio(np.abs(uncorrected.mean), uncorrected.error))))
    worst = worst if component is None else component

    biases, variances = [], []
    for (label, role), moments in zip(ARMS, by_arm, strict=True):
        means, errors = np.array([(at_scale.mean[worst], at_scale.error[worst]) for at_scale in moments]).T
        biases.append(banded(label, role, CHART_SCALES, means, errors))
        totals = [at_scale.variance.sum() for at_scale in moments]
        variances.append(Series(label, role, floats(CHART_SCALES), floats(totals)))
    x_label, no_bias = "noise, as a multiple of this case's", Mark("no bias", "y", 0.0)
    return (
        Chart("Bias against noise scale", x_label, f"bias of {rows.score.component(worst)}", tuple(biases), (no_bias,)),
        Chart("Variance against noise scale", x_label, "variance at one z", tuple(variances), log_x=True, log_y=True),
    )


IDENTITY = Check("identity", "E Re g(θ; z + U + iV, y) = g(θ; z, y), for every θ, z and y.", design, every_family)
