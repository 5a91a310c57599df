"""Brings the data of an older report.json up to the present format, one version at a time."""

from collections.abc import Callable
from typing import Any

Data = dict[str, Any]


def _from_format_1(report: Data) -> Data:
    """Format 2 added causes, locations, shifts and descriptions, of which format 1 knew nothing."""
    added = {"cause": "", "locations": [], "shifts": []}
    if isinstance(results := report.get("results"), list):
        # Only a one-sided test had a tolerance of exactly zero and a negative estimate.
        results = [
            {**added, "one_sided": _is_below_zero_tolerance(result), **result} if isinstance(result, dict) else result
            for result in results
        ]
        report = {**report, "results": results}
    return {"subjects": [], **report}


def _from_format_2(report: Data) -> Data:
    """Format 3 added ``proved``. Before it, every case was searched."""
    if not isinstance(results := report.get("results"), list):
        return report
    return {**report, "results": [{"proved": False, **one} if isinstance(one, dict) else one for one in results]}


def _is_below_zero_tolerance(result: Data) -> bool:
    estimate = result.get("estimate")
    return result.get("tolerance") == 0 and isinstance(estimate, float) and estimate < 0


# By the version that each one reads. What is damaged passes through, for the reader to name.
MIGRATIONS: dict[int, Callable[[Data], Data]] = {1: _from_format_1, 2: _from_format_2}
