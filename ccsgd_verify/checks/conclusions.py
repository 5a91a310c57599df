"""Puts statistical estimates into words, in the same way for every check."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from .._util.arrays import Array
from ..results import Chart, Mark, Role, Series, Verdict
from ..stats.estimates import TAIL_GUARD, Assessment, Estimates, assess, critical_value
from ..stats.moments import Moments
from .check import Finding
from .effort import Effort

ARMS: tuple[tuple[str, Role], ...] = (("corrected", "measured"), ("uncorrected", "control"))
NO_BIAS = Mark("no bias", "y", 0.0)
# Standard errors from zero to the far end of a typical interval: some 4 of half-width, and 2.5 of luck.
TYPICAL_EXTENT = 6.5
NORMAL_KURTOSIS = 4.5  # where 3 is due: what the worst of many nearly normal columns shows in a sample
# The sample at which the tail guard trusts the square of a normal error, whose kurtosis exceeds a normal's by 12.
REPLICATES_FOR_SQUARES = int((NORMAL_KURTOSIS + 12) / TAIL_GUARD)


def conclude(
    groups: Sequence[Estimates],
    level: float,
    *,
    passed: str,
    advice: str | Mapping[str, str],
    evidence: Mapping[str, float | int | str] | None = None,
    charts: tuple[Chart, ...] = (),
    control: Estimates | None = None,
    scope: str = "",
) -> Finding:
    """Fail on a rejection, pass when every interval is inside its tolerance, and otherwise say why not.

    ``passed`` opens the message of a pass, whose figures are those of the first group. ``advice`` is for a
    failure, and may differ by the name of the group. ``control`` is shown, and decides nothing. ``scope``
    says what a pass covers.
    """
    assessments = assess(groups, level)
    rejected = frozenset(
        (group.estimates.label(index), bool(group.estimates.value[index] > 0))
        for group in assessments
        for index in np.flatnonzero(group.rejected).tolist()
    )
    shortfall = max(float(group.shortfall.max()) for group in assessments)
    if rejected:
        verdict, shown = Verdict.FAIL, next(group for group in assessments if group.rejected.any())
        index = _most_telling(shown)
        message = f"{_interval(shown, index)}, where it should be {_claimed(shown, index)}."
        if shown.estimates.exact and shown.departure[index] - shown.half_width[index] <= shown.tolerance[index]:
            message += " The claim is exact, so an error that is surely there fails it, however small."
        advice = advice if isinstance(advice, str) else advice[shown.estimates.name]
    elif all(group.settled.all() for group in assessments):
        verdict, shown = Verdict.PASS, assessments[0]
        index = _most_telling(shown)
        detectable = f"{_detectable(shown):.2g} {shown.estimates.units}"
        message, advice = f"{passed} An error of {detectable} would have been detected.", ""
    else:
        verdict = Verdict.INCONCLUSIVE
        shown = max(assessments, key=lambda group: (not group.settled.all(), group.shortfall.max()))
        index = int(np.argmax(shown.shortfall))
        message, advice = _unsettled(shown, index)
    summaries = {group.estimates.name: _summary(group) for group in assessments if group.trusted.any()}
    if control is not None:
        summaries["control"] = _control_summary(Assessment(control, assessments[0].z))
    evidence = {**(evidence or {}), **summaries}
    finding = Finding(verdict, message, advice, evidence=evidence, rejected=rejected, shortfall=shortfall, scope=scope)
    if not shown.trusted[index] and verdict is not Verdict.PASS:
        return replace(finding, charts=charts)  # an interval that is not believed must not be read as a pass
    if verdict is not Verdict.PASS:
        charts = (_quoted_chart(shown, index, control if shown is assessments[0] else None), *charts)
    return replace(
        finding,
        estimate=float(shown.estimates.value[index]),
        tolerance=_tolerance(shown, index),
        detectable=_detectable(shown),
        units=shown.estimates.units,
        one_sided=shown.estimates.upper_only,
        charts=charts,
    )


def bias_tolerance(effort: Effort, uncorrected_bias: Array) -> Array:
    """In standard deviations of the score, as ``uncorrected_bias`` is."""
    known = np.abs(np.nan_to_num(uncorrected_bias, posinf=0, neginf=0))
    return np.maximum(effort.bias_share * known, effort.sd_share)


def replicates_for(tolerance: float, sd: float = 1.0) -> int:
    """The sample that usually settles a true claim."""
    return int((TYPICAL_EXTENT * sd / tolerance) ** 2)


def bias_chart(bias: Estimates, control: Estimates, groups: Sequence[str]) -> Chart:
    """The estimates fall into ``groups`` of equal size. Each shows the one with the largest bias, corrected or not."""
    sizes = np.nan_to_num(np.fmax(np.abs(control.value), np.abs(bias.value))).reshape(len(groups), -1)
    shown = sizes.argmax(axis=1) + sizes.shape[1] * np.arange(len(groups))
    series = tuple(
        banded(label, role, range(len(groups)), estimates.value[shown], estimates.error[shown])
        for (label, role), estimates in zip(ARMS, (bias, control), strict=True)
    )
    return Chart(
        "Bias with and without the correction",
        "in the component with the largest bias",
        f"bias ({bias.units})",
        series,
        (NO_BIAS,),
        categories=tuple(groups),
    )


def departures_chart(departures: Estimates, groups: Iterable[str], x: Array, x_label: str) -> Chart:
    """The estimates fall into ``groups`` of equal size, each of which is a curve over x."""
    values, errors = departures.value.reshape(-1, len(x)), departures.error.reshape(-1, len(x))
    series = tuple(banded(group, "other", x, *curve) for group, *curve in zip(groups, values, errors, strict=True))
    return Chart(f"Each {departures.name}", x_label, departures.units, series, (Mark("no departure", "y", 0.0),))


def floats(values: Sequence[float] | Array) -> tuple[float, ...]:
    """Plain Python numbers, as a result holds them."""
    return tuple(np.asarray(values, float).tolist())


def banded(label: str, role: Role, x: Sequence[float] | Array, y: Array, error: Array) -> Series:
    """A series with its pointwise 95% interval."""
    half_width = critical_value(0.05) * error
    return Series(label, role, floats(x), floats(y), floats(y - half_width), floats(y + half_width), "95% interval")


def beside_theory(label: str, role: Role, x: Array, measured: Moments, theory: Array, name: str) -> tuple[Series, ...]:
    """The means of ``measured`` with their intervals, and the curve of that ``name`` which they are held to."""
    return banded(label, role, x, measured.mean, measured.error), Series(name, "theory", floats(x), floats(theory))


def _quoted_chart(shown: Assessment, index: int, control: Estimates | None) -> Chart:
    """The very estimate and interval that the message quotes, beside the same without the correction."""

    def point(label: str, role: Role, estimates: Estimates) -> Series:
        value, half_width = float(estimates.value[index]), shown.z * float(estimates.error[index])
        return Series(label, role, (0,), (value,), (value - half_width,), (value + half_width,), "the test's interval")

    estimates, tolerance = shown.estimates, _tolerance(shown, index)
    series = [point("measured" if control is None else "corrected", "measured", estimates)]
    if control is not None and control.value.shape == estimates.value.shape:
        series.append(point("uncorrected", "control", control))
    marks = [Mark("the most that is claimed" if estimates.upper_only else "no error", "y", 0.0)]
    if tolerance and not estimates.upper_only:
        marks.append(Mark("tolerance", "y", -tolerance, tolerance))
    category = estimates.labels[index] if estimates.labels else ""
    return Chart(f"The {estimates.name}", "", estimates.units, tuple(series), tuple(marks), categories=(category,))


def _most_telling(assessment: Assessment) -> int:
    """The largest departure among those that are rejected, or else trusted. A chart of them all shows none larger."""
    among = assessment.rejected if assessment.rejected.any() else assessment.trusted
    return int(np.argmax(np.where(among, assessment.departure, -np.inf)))


def _detectable(assessment: Assessment) -> float:
    """That of the least certain estimate that is trusted, so that it holds for all of those."""
    return float(assessment.detectable.max(where=assessment.trusted, initial=0))


def _tolerance(assessment: Assessment, index: int) -> float | None:
    """None where it decides nothing: an exact claim fails once the interval excludes zero."""
    tolerance = float(assessment.tolerance[index])
    return None if np.isinf(tolerance) or (assessment.rejected[index] and assessment.estimates.exact) else tolerance


def _figure(assessment: Assessment, index: int, digits: int = 2) -> str:
    return f"{assessment.estimates.value[index]:.{digits}g} ± {assessment.half_width[index]:.2g}"


def _interval(assessment: Assessment, index: int) -> str:
    estimates = assessment.estimates
    return f"The {estimates.label(index)} is {_figure(assessment, index, 3)} {estimates.units}"


def _claimed(assessment: Assessment, index: int) -> str:
    if assessment.estimates.upper_only:
        return "at most 0"
    return "0" if assessment.estimates.exact else f"within ±{assessment.tolerance[index]:.2g}"


def _unsettled(assessment: Assessment, index: int) -> tuple[str, str]:
    label = assessment.estimates.label(index)
    if not np.isfinite(assessment.departure[index] + assessment.half_width[index]):
        return (
            f"The {label} cannot be estimated, because some simulated values were not finite.",
            "The score overflows at this noise. Check the units of the noise, and that theta0 is realistic.",
        )
    more = f"Some {max(assessment.shortfall[index], 2):.2g} times the sample might settle it: raise the effort."
    if not assessment.trusted[index]:
        return (
            f"The {label} cannot be judged: a few extreme draws carry its variance "
            f"(kurtosis / n is {assessment.estimates.kurtosis_over_n[index]:.2g}, and must be under {TAIL_GUARD}).",
            f"{more} Tails this heavy also make CCSGD erratic; a smaller noise lightens them.",
        )
    return f"{_interval(assessment, index)}, too vague for the tolerance of {assessment.tolerance[index]:.2g}.", more


def _summary(assessment: Assessment) -> str:
    estimates, index = assessment.estimates, _most_telling(assessment)
    figure = f"{_figure(assessment, index)} {estimates.units}"
    where = f", the largest, {estimates.labels[index]}" if estimates.labels else ""
    tolerance = f"; tolerance {allowed:.2g}" if (allowed := _tolerance(assessment, index)) else ""
    if estimates.upper_only:
        tolerance = "; no excess is allowed, so a negative one is room to spare"
    return f"{figure}{where}{tolerance}; detectable {_detectable(assessment):.2g}"


def _control_summary(control: Assessment) -> str:
    index = int(np.argmax(np.nan_to_num(control.departure - control.half_width, nan=-np.inf)))
    seen = "which this test rejects" if control.rejected.any() else "which this test cannot tell from zero"
    return f"without the correction the bias is {_figure(control, index)}, {seen}"
