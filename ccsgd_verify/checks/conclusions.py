"""Puts statistical estimates into words, in the same way for every check."""

from collections.abc import Mapping, Sequence

import numpy as np

from .._util.arrays import Array
from ..results import Chart, Mark, Role, Series, Verdict
from ..stats.estimates import Assessment, Estimates, assess, critical_value
from .check import Finding
from .effort import Effort

ARMS: tuple[tuple[str, Role], ...] = (("corrected", "measured"), ("uncorrected", "control"))
# Standard errors from zero to the far end of a typical interval: some 4 of half-width, and 2.5 of luck.
TYPICAL_REACH = 6.5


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
    failure, and may differ by the name of the group. ``control`` is shown, and decides nothing.
    """
    assessments = assess(groups, level)
    rejected = frozenset(
        (a.estimates.label(int(i)), bool(a.estimates.value[i] > 0))
        for a in assessments
        for i in np.flatnonzero(a.rejected)
    )
    shortfall = max(float(a.shortfall.max()) for a in assessments)
    if rejected:
        shown = next(a for a in assessments if a.rejected.any())
        index = _worst_rejected(shown)
        verdict, message = (
            Verdict.FAIL,
            f"{_interval(shown, index)}, where it should be {_due(shown, index)}.",
        )
        advice = advice if isinstance(advice, str) else advice[shown.estimates.name]
    elif all(a.settled.all() for a in assessments):
        shown, index = assessments[0], _least_certain(assessments[0])
        seen = f"An error of {shown.detectable[index]:.2g} {shown.estimates.units} would have been found."
        verdict, message, advice = Verdict.PASS, f"{passed} {seen}", ""
    else:
        shown = max(assessments, key=lambda a: (not a.settled.all(), a.shortfall.max()))
        index = int(np.argmax(shown.shortfall))
        verdict, (message, advice) = Verdict.INCONCLUSIVE, _unsettled(shown, index)
    summaries = {a.estimates.name: _summary(a) for a in assessments if a.trusted.any()}
    if control is not None:
        summaries["control"] = _control_summary(Assessment(control, assessments[0].z))
    return Finding(
        verdict,
        message,
        advice,
        estimate=float(shown.estimates.value[index]),
        tolerance=float(shown.tolerance[index]),
        detectable=float(shown.detectable[index]),
        units=shown.estimates.units,
        evidence={**(evidence or {}), **summaries},
        charts=charts,
        rejected=rejected,
        shortfall=shortfall,
        scope=scope,
    )


def bias_tolerance(effort: Effort, uncorrected_bias: Array) -> Array:
    """In standard deviations of the score, as ``uncorrected_bias`` is."""
    known = np.abs(np.nan_to_num(uncorrected_bias, posinf=0, neginf=0))
    return np.asarray(np.maximum(effort.bias_share * known, effort.sd_share))


def replicates_for(tolerance: float, sd: float = 1.0) -> int:
    """The sample that usually settles a true claim."""
    return int((TYPICAL_REACH * sd / tolerance) ** 2)


def bias_chart(bias: Estimates, control: Estimates, groups: Sequence[str]) -> Chart:
    """In each of some equal groups of estimates, the one where the uncorrected bias is largest."""
    sizes = np.nan_to_num(np.abs(control.value)).reshape(len(groups), -1)
    shown = sizes.argmax(axis=1) + sizes.shape[1] * np.arange(len(groups))
    series = tuple(
        banded(label, role, range(len(groups)), estimates.value[shown], estimates.error[shown])
        for (label, role), estimates in zip(ARMS, (bias, control), strict=True)
    )
    marks = (Mark("no bias", "y", 0.0),)
    title = "Bias with and without the correction"
    return Chart(
        title,
        "in the component that noise biases most",
        f"bias ({bias.units})",
        series,
        marks,
        categories=tuple(groups),
    )


def floats(values: Sequence[float] | Array) -> tuple[float, ...]:
    return tuple(np.asarray(values, float).tolist())


def banded(label: str, role: Role, x: Sequence[float] | Array, y: Array, error: Array) -> Series:
    """A series with its pointwise 95% interval."""
    half_width = critical_value(0.05) * error
    return Series(label, role, floats(x), floats(y), floats(y - half_width), floats(y + half_width), "95% interval")


def _worst_rejected(shown: Assessment) -> int:
    return int(np.argmax(np.where(shown.rejected, shown.departure, -np.inf)))


def _least_certain(shown: Assessment) -> int:
    return int(np.argmax(np.where(shown.trusted, shown.detectable, -np.inf)))


def _interval(shown: Assessment, index: int) -> str:
    estimates = shown.estimates
    figure = f"{estimates.value[index]:.3g} ± {shown.half_width[index]:.2g} {estimates.units}"
    return f"The {estimates.label(index)} is {figure}"


def _due(shown: Assessment, index: int) -> str:
    if shown.estimates.upper_only:
        return "at most 0"
    return "0" if shown.estimates.exact else f"within ±{shown.tolerance[index]:.2g}"


def _unsettled(shown: Assessment, index: int) -> tuple[str, str]:
    label = shown.estimates.label(index)
    if not np.isfinite(shown.departure[index] + shown.half_width[index]):
        return (
            f"The {label} cannot be estimated, because some simulated values were not finite.",
            "The score overflows at this noise. Check the units of the noise, and that theta0 is realistic.",
        )
    more = f"Some {max(shown.shortfall[index], 2):.2g} times the sample might settle it: raise the effort."
    if not shown.trusted[index]:
        return (
            f"The {label} cannot be judged: a few extreme draws carry its variance "
            f"(kurtosis / n is {shown.estimates.kurtosis_over_n[index]:.2g}, and must be under 0.01).",
            f"{more} Tails this heavy also make CCSGD erratic; a smaller noise lightens them.",
        )
    return f"{_interval(shown, index)}, too vague for the tolerance of {shown.tolerance[index]:.2g}.", more


def _summary(shown: Assessment) -> str:
    index = _worst_rejected(shown) if shown.rejected.any() else _least_certain(shown)
    estimates = shown.estimates
    figure = f"{estimates.value[index]:.2g} ± {shown.half_width[index]:.2g} {estimates.units}"
    where = f", at worst ({estimates.labels[index]})" if estimates.labels else ""
    tolerance = f"; tolerance {shown.tolerance[index]:.2g}" if np.isfinite(shown.tolerance[index]) else ""
    return f"{figure}{where}{tolerance}; detectable {shown.detectable[index]:.2g}"


def _control_summary(control: Assessment) -> str:
    index = int(np.argmax(np.nan_to_num(control.departure - control.half_width, nan=-np.inf)))
    figure = f"{control.estimates.value[index]:.2g} ± {control.half_width[index]:.2g}"
    seen = "which this test rejects" if control.rejected.any() else "which this test cannot tell from zero"
    return f"without the correction the bias is {figure}, {seen}"
