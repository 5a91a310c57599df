"""The four claims of the method, each with its result and a figure across the random problems of ``tests/claims``."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from .._util.arrays import Array
from .._util.text import two_digits
from ..results import Chart, Mark, Result, Role, Series
from .cases import FEW_SUBJECTS, CaseRow

# The names of the evidence that the figures read. The checks in tests/claims record it.
BIAS_Z, UNCORRECTED_Z = "z-score of the bias", "z-score without the correction"
DRIFT_Z, UNCORRECTED_DRIFT_Z = "z-score of the bias along a run", "z-score along a run, without the correction"
SLOPE_ON_M = "slope of log variance on log m"
MEASURED_RATE, PREDICTED_RATE = "measured slope of log error on log t", "predicted slope of log error on log t"

Figure = tuple[str, Chart]  # what was measured, in a sentence and as a plot


@dataclass(frozen=True)
class Claim:
    """``figure`` is None if too few cases hold its evidence."""

    name: str
    statement: str
    cases: list[CaseRow]
    figure: Figure | None


def claims_in(cases: Sequence[CaseRow]) -> list[Claim]:
    """Those that have a case, or none on a page without the evidence for any figure."""
    results = [case.result for case in cases if case.result]
    names = {name for *_, evidence, _ in CLAIMS for name in evidence}
    subjects = {result.subject for result in results if result.evidence.keys() & names}
    # A subject that was not reached, or whose contract failed, has no evidence but still counts against a claim.
    subjects |= {case.subject for case in cases if case.check == "score_identity"}
    claims = []
    for name, statement, checks, evidence, figure in CLAIMS:
        rows = _evidence(results, evidence)
        own = [case for case in cases if case.check in checks and case.subject in subjects]
        claims.append(Claim(name, statement, own, None if rows is None else figure(*rows)))
    return [claim for claim in claims if claim.cases] if any(claim.figure for claim in claims) else []


def _evidence(results: Iterable[Result], names: Sequence[str]) -> Array | None:
    """A row for each name, and a column for each result that has a number for them all, whatever its verdict."""
    found = ([result.evidence.get(name) for name in names] for result in results)
    complete = [values for values in found if all(isinstance(value, float) for value in values)]
    return np.array(complete).T if len(complete) > FEW_SUBJECTS else None


def _series(label: str, role: Role, x: Iterable[float], y: Iterable[float]) -> Series:
    return Series(label, role, tuple(x), tuple(y))


def _biases(corrected: Array, uncorrected: Array) -> Figure:
    shares = (np.arange(len(corrected)) + 0.5) / len(corrected)
    normal = ndtri((1 + shares) / 2)
    # The axis stops at the normal's first quantile, or one tiny z-score would take half of it.
    sizes = np.sort(np.abs([corrected, uncorrected])).clip(min=normal[0])
    series = (
        _series("corrected", "measured", sizes[0], shares),
        _series("uncorrected", "control", sizes[1], shares),
        _series("no bias", "theory", normal, shares),
    )
    measured = (
        f"The z-scores of the bias have mean {corrected.mean():.2f} and sd {corrected.std(ddof=1):.2f}, "
        f"where 0 and 1 are due. Uncorrected, their median size is {two_digits(np.median(sizes[1]))}."
    )
    return measured, Chart("", "size of the z-score", "share of problems under it", series, log_x=True)


def _slopes(slopes: Array) -> Figure:
    series = _series(f"{len(slopes)} problems", "measured", range(1, len(slopes) + 1), slopes)
    measured = (
        f"The slope of log variance on log m is between {slopes.min():.3f} and {slopes.max():.3f}, where -1 is due."
    )
    return measured, Chart("", "problem", SLOPE_ON_M, (series,), (Mark("1/m", "y", -1.0),))


def _rates(predicted: Array, measured: Array) -> Figure:
    line, gaps = sorted(predicted), np.abs(measured - predicted)
    series = (
        _series(f"{len(measured)} slopes", "measured", predicted, measured),
        _series("equal", "theory", line, line),
    )
    words = f"Slopes are off the predicted ones by {np.median(gaps):.2f} at the median, and {gaps.max():.2f} at most."
    return words, Chart("", "predicted slope", MEASURED_RATE, series)


# The name, the statement, the checks that test it, and its figure with the evidence that it reads.
CLAIMS: tuple[tuple[str, str, tuple[str, ...], tuple[str, ...], Callable[..., Figure]], ...] = (
    (
        "Identity",
        "The corrected score has the clean score as its mean.",
        ("identity", "score_identity"),
        (BIAS_Z, UNCORRECTED_Z),
        _biases,
    ),
    (
        "Unbiasedness",
        "Every step of a run is unbiased, given the steps before it.",
        ("unbiasedness",),
        (DRIFT_Z, UNCORRECTED_DRIFT_Z),
        _biases,
    ),
    (
        "Variance as 1/m",
        "The variance that m imaginary draws add falls as 1/m.",
        ("variance_scaling", "score_variance"),
        (SLOPE_ON_M,),
        _slopes,
    ),
    (
        "Rates",
        "The error falls at the rate that the step sizes imply.",
        ("convergence", "ccsgd_rate", "regimes", "non_convex"),
        (PREDICTED_RATE, MEASURED_RATE),
        _rates,
    ),
)
