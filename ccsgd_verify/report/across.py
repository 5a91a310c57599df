"""Figures across the subjects of a report, drawn from the evidence of their results."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from .._util.arrays import Array
from .._util.groups import grouped
from ..results import Chart, Mark, Result, Role, Series, Verdict
from .cases import FEW_SUBJECTS

# The names of the evidence that the figures read. The checks in tests/claims record it.
BIAS_Z, UNCORRECTED_Z = "z-score of the bias", "z-score without the correction"
SLOPE_ON_M = "slope of log variance on log m"
MEASURED_RATE, PREDICTED_RATE = "measured slope of log error on log t", "predicted slope of log error on log t"


@dataclass(frozen=True)
class Across:
    """The figures, and for each check how many of its cases passed and how many it has."""

    charts: list[Chart]
    passes: dict[str, tuple[int, int]]


def across(results: Sequence[Result]) -> Across | None:
    """What the results show together, or None if too few of them hold the evidence for any figure."""
    charts = []
    if (z := _evidence(results, BIAS_Z, UNCORRECTED_Z)) is not None:
        charts += [_quantiles(z[0]), _sizes(*z)]
    if (slopes := _evidence(results, SLOPE_ON_M)) is not None:
        charts.append(_slopes(*slopes))
    if (rates := _evidence(results, PREDICTED_RATE, MEASURED_RATE)) is not None:
        charts.append(_rates(*rates))
    subjects = {result.subject for result in results if result.evidence.keys() & {BIAS_Z, SLOPE_ON_M, MEASURED_RATE}}
    by_check = grouped((result for result in results if result.subject in subjects), lambda result: result.check)
    passes = {check: (sum(one.verdict is Verdict.PASS for one in own), len(own)) for check, own in by_check.items()}
    return Across(charts, passes) if charts else None


def _evidence(results: Iterable[Result], *names: str) -> Array | None:
    """A row for each name, and a column for each result that has a number for them all, whatever its verdict."""
    found = ([result.evidence.get(name) for name in names] for result in results)
    complete = [values for values in found if all(isinstance(value, float) for value in values)]
    return np.array(complete).T if len(complete) > FEW_SUBJECTS else None


def _series(label: str, role: Role, x: Iterable[float], y: Iterable[float]) -> Series:
    return Series(label, role, tuple(x), tuple(y))


def _shares(count: int) -> Array:
    """The plotting positions of a sorted sample."""
    return (np.arange(count) + 0.5) / count


def _quantiles(z: Array) -> Chart:
    normal = ndtri(_shares(len(z)))
    series = (
        _series(f"{len(z)} problems", "measured", normal, sorted(z)),
        _series("no bias", "theory", normal, normal),
    )
    return Chart("Bias against the normal", "normal quantile", "z-score of the bias, corrected", series)


def _sizes(corrected: Array, uncorrected: Array) -> Chart:
    shares = _shares(len(corrected))
    normal = ndtri((1 + shares) / 2)
    # The axis stops at the normal's first quantile, or one tiny z-score would take half of it.
    sizes = np.sort(np.abs([corrected, uncorrected])).clip(min=normal[0])
    series = (
        _series("corrected", "measured", sizes[0], shares),
        _series("uncorrected", "control", sizes[1], shares),
        _series("normal", "theory", normal, shares),
    )
    return Chart("Beside the uncorrected bias", "size of the z-score", "share of problems under it", series, log_x=True)


def _slopes(slopes: Array) -> Chart:
    series = _series(f"{len(slopes)} problems", "measured", range(1, len(slopes) + 1), slopes)
    return Chart("Variance against m", "problem", SLOPE_ON_M, (series,), (Mark("1/m", "y", -1.0),))


def _rates(predicted: Array, measured: Array) -> Chart:
    line = sorted(predicted)
    series = (
        _series(f"{len(measured)} cases", "measured", predicted, measured),
        _series("equal", "theory", line, line),
    )
    return Chart("Rates of convergence", "predicted slope", MEASURED_RATE, series)
