"""Brings the data of an older report.json up to the present format."""

from typing import Any

FORMAT_VERSION = 3


def migrate(report: dict[str, Any], version: int) -> None:
    """Add, in place, the fields that came after that version."""
    if version < 2:
        report["subjects"] = []
        for result in report["results"]:
            # Only a one-sided test had a tolerance of exactly zero and a negative estimate.
            one_sided = result["tolerance"] == 0 and isinstance(result["estimate"], float) and result["estimate"] < 0
            result |= {"cause": "", "locations": [], "shifts": [], "one_sided": one_sided}
    if version < 3:
        report["finish"] = ""
        for subject in report["subjects"]:
            subject["outcome"] = ""
        for result in report["results"]:
            result["proved"] = False  # every case was searched
