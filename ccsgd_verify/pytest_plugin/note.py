"""What the process that runs a test tells the process that writes the report."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import pytest

from ..results import Report, Result, Verdict
from ..results.codec import from_data, to_data

ATTRIBUTE = "ccsgd_note"


@dataclass(frozen=True)
class Quota:
    """The cases of one check in one test function, and the share of them that must pass."""

    check: str
    case_ids: tuple[str, ...]
    share: float

    def shortfall(self, results: Iterable[Result]) -> str | None:
        """A sentence, if these results put the share out of reach. Cases that did not run do not count against it."""
        unpassed = (result for result in results if result.verdict != "pass" and not result.failed_as_expected)
        missed, total = len({result.case_id for result in unpassed}.intersection(self.case_ids)), len(self.case_ids)
        if (total - missed) / total >= self.share:
            return None
        return f"{missed} of {total} cases of {self.check} did not pass, and at least {100 * self.share:g}% must."


def left_to_quota(result: Result) -> bool:
    """Whether a quota excuses this result: a sample left it unsettled. Without stages, something else stopped it."""
    return result.verdict is Verdict.INCONCLUSIVE and bool(result.stages)


@dataclass(frozen=True)
class Agenda:
    """Which cases a run is to have. Under xdist only the workers collect tests, so they must tell the controller.

    ``blank`` is its report without results, and ``case_ids`` holds all its cases in order, selected or not.
    ``placeholders`` has, by the node id of each selected test, the result to fill in if it gives none.
    """

    blank: Report
    case_ids: tuple[str, ...]
    placeholders: Mapping[str, Result]
    quotas: tuple[Quota, ...]


@dataclass(frozen=True)
class Note:
    """What travels with one of pytest's test reports: that test's results, and with the first report the agenda.

    The agenda goes first, because a crash would lose what is sent at the end.
    """

    agendas: tuple[Agenda, ...]
    results: tuple[Result, ...]

    def attach_to(self, report: pytest.TestReport) -> None:
        # As ASCII text, because xdist refuses NumPy values and strings that UTF-8 cannot encode.
        setattr(report, ATTRIBUTE, json.dumps(to_data(self)))

    @classmethod
    def on(cls, report: pytest.TestReport) -> Self:
        text = getattr(report, ATTRIBUTE, None)
        return cls((), ()) if text is None else from_data(cls, json.loads(text), "note")
