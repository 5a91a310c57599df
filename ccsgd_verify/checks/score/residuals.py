"""The test that the corrected score less the clean one has mean zero, which identity and unbiasedness share."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from ..._util.arrays import Array
from ...stats.estimates import Estimates
from ..check import Finding, Sample
from ..conclusions import bias_chart, bias_tolerance, conclude
from ..setting import Setting
from .counterexamples.explanations import explained_bias


def conclude_on_bias(
    setting: Setting,
    sample: Sample,
    level: float,
    groups: Sequence[str],
    *,
    passed: str,
    advice: str,
    rounding: Array,
    unit: Array | float = 1.0,
) -> Finding:
    """From a sample's "corrected" residuals, with its "naive" ones as a control.

    Each of the ``groups`` has a column for each component of the score. ``unit`` is their standard deviation, and
    ``rounding`` is in multiples of it.
    """
    score = setting.pilot.score
    labels = [f"of {score.component(j)} ({group})" for group in groups for j in range(score.n_params)]
    of_means = partial(Estimates.of_means, units="standard deviations of the score", unit=unit, rounding=rounding)
    control = of_means(sample["naive"], name="uncorrected bias", tolerance=0.0)
    tolerance = bias_tolerance(setting.effort, control.value)
    bias = of_means(sample["corrected"], name="bias", tolerance=tolerance, labels=labels)
    finding = conclude(
        [bias],
        level,
        passed=passed,
        advice=advice,
        evidence=setting.evidence,
        charts=(bias_chart(bias, control, groups),),
        control=control,
        scope=setting.scope(setting.pilot.centres_in_words),
    )
    return replace(finding, explain=partial(explained_bias, setting)) if finding.rejected else finding
