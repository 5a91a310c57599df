"""Claim: E Re g(θ; z + U + iV, y) = g(θ; z, y), for every θ, z and y.

Where no defect is within reach and the mean exists, Cauchy's formula gives the claim. Where there is one, quadrature
sizes its bias to a millionth of the score. Monte Carlo exercises the sampler. A pass means that one of these puts the
bias inside its tolerance and that none finds it outside; under any law but the Gaussian, so must Monte Carlo. A
failure means that the correction is not exact; with a sample, it also says how far that moves the estimates.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import numpy as np

from ..._util.arrays import ratio
from ..._util.precision import ROUNDING_ALLOWANCE, TINY
from ...pilot.decorrelation import decorrelated
from ...pilot.pilot import Pilot
from ...pilot.row_bias import Bias, describe, describe_harmless_noise, tolerance, worst_bias
from ...pilot.search import at_unusual_rows, visited_thetas
from ...results import Chart, Mark, Series, Verdict
from ...stats.moments import Moments
from ...validity.bias import mean_bias
from ...validity.budget import FIRST_DRAWS
from ...validity.poles import has_multiple_pole
from ...validity.score_at import ScoreAt
from ..check import Check, CheckContext, Experiment, Finding, Sample
from ..conclusions import ARMS, NO_BIAS, banded, floats, replicates_for
from ..noises import MONTE_CARLO_THETAS, affordable_noise, every_family, noisy_residuals
from ..setting import Setting
from .counterexamples.explanations import explained_bias, too_fast
from .counterexamples.further import unless_in_doubt
from .counterexamples.visited import defect_search, searched_scope, steepest_growth, sweeps
from .residuals import conclude_on_bias

CHART_SCALES, CHART_DRAWS = np.array([0.125, 0.25, 0.5, 0.7, 1.0]), 4000
ADVICE = "The correction is not exact for this score. The holomorphy check looks for the cause."
UNITS = "of the score's size"
BY_CAUCHY = "No defect is within the noise's reach and the mean exists, so by Cauchy's formula there is no bias."


def design(context: CheckContext[Pilot]) -> Finding | Experiment:
    noise, rng, effort = affordable_noise(context), context.rng, context.effort
    as_written, pilot = Setting.of(context, noise), decorrelated(context.pilot)
    setting = replace(as_written, pilot=pilot)
    if (steepest := steepest_growth(as_written)).diverges(1):
        return replace(too_fast(steepest, noise), evidence=setting.evidence)

    search, thetas = defect_search(setting), visited_thetas(pilot, rng, effort.searched_thetas)
    simulated = [at_unusual_rows(pilot, theta, rng, effort.identity_rows) for theta in thetas]
    exact = None
    if (defect := search.defect) is not None:
        at_defect = defect.score_at.on_the_real_axis()
        bias, rows = _worst_by_quadrature(chain(simulated, [at_defect], sweeps(setting, thetas)), setting)
        if not bias.negligible:
            return _biased(bias, rows, as_written, has_mean=not has_multiple_pole(defect))
        message = f"{describe(bias)} A bias of {2 * tolerance(rows):.0e} would have been detected."
        simulated, exact = [at_defect, *simulated], _with_figures(message, bias.share, rows, setting)
    elif not search.unresolved:
        exact = _with_figures(BY_CAUCHY, 0.0, simulated[0], setting)
    # Any V but the Gaussian has a sampler of its own, which only a simulation tests. A network is too costly for that.
    if not steepest.converges(1) or (noise.order == 1 and not pilot.is_network):
        exact = None

    charts = _against_noise_scale(simulated[0][:1], setting)
    if exact is None and not steepest.converges(2):
        message = "Monte Carlo cannot measure the bias, because the variance is not known to be finite."
        return Finding(Verdict.INCONCLUSIVE, message, "See the growth check.", evidence=setting.evidence, charts=charts)
    scope = setting.scope(pilot.centres_in_words)
    if not pilot.trace.settles(noise) and not pilot.is_network:
        scope = searched_scope(setting)
        passed = replace(exact or Finding(Verdict.PASS, ""), evidence=setting.evidence, charts=charts)
        doubt = unless_in_doubt(passed, setting, lambda _, rows: _bias_in_words(rows, setting), moment=1)
        if doubt is not passed and (defect is None or exact is None):
            return doubt
        if doubt is not passed:  # holomorphy has failed, and leaves the size of its defect's bias to this check
            return replace(doubt, message=f"{doubt.message} {describe(bias)}", estimate=bias.share, units=UNITS)
    points = {f"point {k}": rows[:1] for k, rows in enumerate(simulated[:MONTE_CARLO_THETAS], start=1)}
    return MonteCarlo(as_written, points, exact, scope, charts)


def _bias_in_words(rows: ScoreAt, setting: Setting) -> str:
    bias = worst_bias(rows, setting.noise, setting.rng, draws=0)
    return "" if bias.negligible else describe(bias)


def _worst_by_quadrature(searched: Iterable[ScoreAt], setting: Setting) -> tuple[Bias, ScoreAt]:
    """The largest bias, and the rows among which it was found."""
    found = []
    for rows in searched:
        bias = worst_bias(rows, setting.noise, setting.rng)
        if bias.matters:
            return bias, rows
        found.append((bias, rows))
    return max(found, key=lambda pair: (not pair[0].negligible, abs(pair[0].share)))


def _with_figures(message: str, share: float, rows: ScoreAt, setting: Setting) -> Finding:
    """A pass, with a bias that was not simulated."""
    evidence = {**setting.evidence, "bias in words": message}
    return Finding(Verdict.PASS, message, "", share, tolerance(rows), 2 * tolerance(rows), UNITS, evidence)


def _biased(bias: Bias, rows: ScoreAt, setting: Setting, *, has_mean: bool) -> Finding:
    verdict, message, share = Verdict.FAIL, describe(bias), abs(bias.share)
    if not has_mean:
        message = (
            f"The corrected score has no mean, because the pole is of order 2 or more. At {bias.score_at.where}, an "
            f"average of many draws was off by {share:.2g} of the score's size, and would not settle."
        )
    elif not rows.score.is_slow:
        message += f" {describe_harmless_noise(rows, setting.noise, setting.rng)}"
    if has_mean and not bias.matters:
        verdict = Verdict.INCONCLUSIVE
        message += f" At this noise it may be on either side of {tolerance(rows):.0e}."

    band = (max(share - bias.error, min(share, tolerance(rows)) / 10),), (share + bias.error,)
    quoted = Chart(
        "The bias, by quadrature",
        "at the θ and the row where it is largest",
        "bias, as a share of the score's size",
        (Series("corrected", "measured", (0,), (share,), *band, "error of the quadrature"),),
        (Mark("tolerance", "y", tolerance(rows)),),
        log_y=True,
        categories=(rows.score.component(bias.component),),
    )
    by_scale, variances = _against_noise_scale(bias.score_at, setting, bias)
    return replace(
        _with_figures(message, bias.share, rows, setting),
        verdict=verdict,
        advice=ADVICE,
        charts=(quoted, by_scale, variances),
        explain=partial(explained_bias, setting),
    )


@dataclass
class MonteCarlo(Experiment):
    """The identity as it is stated, at a few named ``points``, each of which is a θ and a row.

    ``exact`` is the pass without simulation, if there is one.
    """

    setting: Setting
    points: dict[str, ScoreAt]
    exact: Finding | None
    scope: str
    charts: tuple[Chart, ...]

    def __post_init__(self) -> None:
        effort = self.setting.effort
        self.first_size = effort.identity_draws
        self.largest_size = self.first_size if self.exact else 10 * replicates_for(effort.sd_share)
        self.values_per_replicate = self.setting.pilot.width

    def simulate(self, size: int, rng: np.random.Generator) -> Sample:
        by_point = (noisy_residuals(point, self.setting.noise, rng, size) for point in self.points.values())
        corrected, naive = (Moments.of(np.dstack(arm)[0]) for arm in zip(*by_point, strict=True))
        return {"corrected": corrected, "naive": naive}

    def judge(self, sample: Sample, level: float) -> Finding:
        points, sd = self.points.values(), np.sqrt(sample["corrected"].variance)
        size = np.concatenate([point.size + np.abs(point.clean[0]) for point in points])
        rounding = ROUNDING_ALLOWANCE * max(point.precision for point in points) * size
        # A component that the noise does not move has no spread to be measured in, and is held to rounding.
        unit = np.where(sd <= rounding, size + TINY, sd)
        passed = "Monte Carlo puts the bias inside its tolerance."
        finding = conclude_on_bias(
            self.setting,
            sample,
            level,
            [*self.points],
            passed=passed,
            advice=ADVICE,
            rounding=rounding / unit,
            unit=unit,
        )
        evidence = {**finding.evidence, **{name: point.where for name, point in self.points.items()}}
        charts = finding.charts + self.charts
        if self.exact is not None and not finding.rejected:
            agrees = "agrees" if finding.verdict is Verdict.PASS else "does not contradict it"
            charts = finding.charts[-1:] + self.charts  # without that of an estimate which is no longer quoted
            finding = replace(self.exact, message=f"{self.exact.message} Monte Carlo {agrees}.")
        return replace(finding, evidence={**evidence, **finding.evidence}, charts=charts, scope=self.scope)


def _against_noise_scale(point: ScoreAt, setting: Setting, quoted: Bias | None = None) -> tuple[Chart, Chart]:
    """Pictures, not tests: the bias in the component that noise biases most, and the cost in variance.

    Beside a ``quoted`` bias they show its component, and that very figure. Near a pole a plain mean may be far from it.
    """
    noises, rng = [setting.noise.scaled(scale) for scale in CHART_SCALES], setting.rng
    by_scale = [noisy_residuals(point, noise, rng, CHART_DRAWS) for noise in noises]
    by_arm = [[Moments.of(residuals[0]) for residuals in arm] for arm in zip(*by_scale, strict=True)]
    naive = by_arm[1][-1]
    component = quoted.component if quoted else int(np.argmax(np.nan_to_num(ratio(np.abs(naive.mean), naive.error))))

    biases, variances = [], []
    for (label, role), moments in zip(ARMS, by_arm, strict=True):
        means, errors = np.array([(at_scale.mean[component], at_scale.error[component]) for at_scale in moments]).T
        biases.append(banded(label, role, CHART_SCALES, means, errors))
        totals = [at_scale.variance.sum() for at_scale in moments]
        variances.append(Series(label, role, floats(CHART_SCALES), floats(totals)))
    if quoted:
        smaller = (mean_bias(point, noise, rng, FIRST_DRAWS)[0][component] for noise in noises[:-1])
        biases[0] = Series("corrected", "measured", floats(CHART_SCALES), floats([*smaller, quoted.absolute]))
    x_label, y_label = "noise, as a multiple of this case's", f"bias of {point.score.component(component)} at one row"
    return (
        Chart("Bias against noise scale", x_label, y_label, tuple(biases), (NO_BIAS,)),
        Chart("Variance against noise scale", x_label, "variance at one z", tuple(variances), log_x=True, log_y=True),
    )


IDENTITY = Check("identity", "E Re g(θ; z + U + iV, y) = g(θ; z, y), for every θ, z and y.", design, every_family)
