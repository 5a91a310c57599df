"""Figures across the subjects of a report, drawn from the evidence of their results."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from .._util.arrays import Array
from ..results import Chart, Mark, Result, Role, Series, Verdict
from .charts import Drawing, draw

# The names of the evidence that the figures read. The checks in tests/claims record it.
BIAS_Z, UNCORRECTED_Z = "z-score of the bias", "z-score without the correction"
SLOPE_ON_M = "slope of log variance on log m"
MEASURED_RATE, PREDICTED_RATE = "measured slope of log error on log t", "predicted slope of log error on log t"

LEAST_CASES = 3  # fewer make no distribution
LEAST_Z = 0.02  # a logarithmic axis stops here, or one tiny z-score would take half of it


@dataclass(frozen=True)
class Across:
    """The figures, and for each check how many of its cases passed and how many it has."""

    drawings: list[Drawing]
    passes: dict[str, tuple[int, int]]


def across(results: Sequence[Result]) -> Across | None:
    """What the results show together, or None if too few of them hold the evidence for any figure."""
    drawings = []
    if (z := _evidence(results, BIAS_Z, UNCORRECTED_Z)) is not None:
        drawings += [draw(_quantiles(z[0]), "across-quantiles", scatter=True), draw(_sizes(*z), "across-sizes")]
    if (slopes := _evidence(results, SLOPE_ON_M)) is not None:
        drawings.append(draw(_slopes(*slopes), "across-slopes", scatter=True))
    if (rates := _evidence(results, PREDICTED_RATE, MEASURED_RATE)) is not None:
        drawings.append(draw(_rates(*rates), "across-rates", scatter=True))
    if not drawings:
        return None
    subjects = {result.subject for result in results if result.evidence.keys() & {BIAS_Z, SLOPE_ON_M, MEASURED_RATE}}
    passed: dict[str, list[bool]] = {}
    for result in results:
        if result.subject in subjects:
            passed.setdefault(result.check, []).append(result.verdict is Verdict.PASS)
    return Across(drawings, {check: (sum(own), len(own)) for check, own in passed.items()})


def _evidence(results: Iterable[Result], *names: str) -> Array | None:
    """A row for each name, and a column for each result that has a number for them all, whatever its verdict."""
    found = ([result.evidence.get(name) for name in names] for result in results)
    complete = [values for values in found if all(isinstance(value, float) for value in values)]
    return np.array(complete).T if len(complete) >= LEAST_CASES else None


def _series(label: str, role: Role, x: Array, y: Array) -> Series:
    return Series(label, role, tuple(map(float, x)), tuple(map(float, y)))


def _shares(count: int) -> Array:
    """The plotting positions of a sorted sample."""
    return (np.arange(count) + 0.5) / count


def _normal_quantiles(shares: Array) -> Array:
    return np.array([NormalDist().inv_cdf(share) for share in shares])


def _diagonal(label: str, x: Array) -> Series:
    ends = np.array([x.min(), x.max()])
    return _series(label, "theory", ends, ends)


def _quantiles(z: Array) -> Chart:
    normal = _normal_quantiles(_shares(len(z)))
    series = (_series(f"{len(z)} problems", "measured", normal, np.sort(z)), _diagonal("no bias", normal))
    return Chart("Bias against the normal", "normal quantile", "z-score of the bias, corrected", series)


def _sizes(corrected: Array, uncorrected: Array) -> Chart:
    shares = _shares(len(corrected))

    def curve(label: str, role: Role, z: Array) -> Series:
        return _series(label, role, np.maximum(np.sort(np.abs(z)), LEAST_Z), shares)

    series = (
        curve("corrected", "measured", corrected),
        curve("uncorrected", "control", uncorrected),
        curve("normal", "theory", _normal_quantiles((1 + shares) / 2)),
    )
    return Chart("Beside the uncorrected bias", "size of the z-score", "share of problems under it", series, log_x=True)


def _slopes(slopes: Array) -> Chart:
    series = _series(f"{len(slopes)} problems", "measured", np.arange(len(slopes)) + 1, slopes)
    return Chart(
        "Variance against m", "problem", "slope of log variance on log m", (series,), (Mark("1/m", "y", -1.0),)
    )


def _rates(predicted: Array, measured: Array) -> Chart:
    series = (_series(f"{len(measured)} cases", "measured", predicted, measured), _diagonal("equal", predicted))
    return Chart("Rates of convergence", "predicted slope", "measured slope of log error on log t", series)
