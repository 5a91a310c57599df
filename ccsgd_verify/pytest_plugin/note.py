"""What the process that runs a test tells the process that writes the report."""

import pickle
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pytest

from ..results import Report, Result, Verdict

ATTRIBUTE = "ccsgd_note"


@dataclass(frozen=True)
class Quota:
    """The cases of one check in one call of ``parametrize_with_checks``, and the share of them that must pass."""

    check: str
    share: float
    case_ids: set[str]

    def shortfall(self, results: Iterable[Result]) -> str | None:
        """A sentence, if these results put the share out of reach. Cases that did not run do not count against it."""
        unpassed = {result.case_id for result in results if result.verdict != "pass" and not result.failed_as_expected}
        missed, total = len(unpassed & self.case_ids), len(self.case_ids)
        if (total - missed) / total >= self.share:
            return None
        return f"{missed} of {total} cases of {self.check} did not pass, and at least {100 * self.share:g}% must."


def left_to_quota(result: Result) -> bool:
    """Whether a quota excuses this result: a sample left it unsettled. Without stages, something else stopped it."""
    return result.verdict is Verdict.INCONCLUSIVE and bool(result.stages)


@dataclass(frozen=True)
class Agenda:
    """Which cases a run is to have. Under xdist only the workers collect tests, so they must tell the controller.

    ``blank`` is its report without results. ``placeholders`` has, by the node id of each selected test and in their
    order, the result to fill in if it gives none.
    """

    blank: Report
    placeholders: Mapping[str, Result]
    quotas: Sequence[Quota]


def attach_note(report: pytest.TestReport, agenda: Agenda | None, results: Sequence[Result]) -> None:
    # As ASCII text, because xdist refuses objects, and strings that UTF-8 cannot encode.
    setattr(report, ATTRIBUTE, pickle.dumps((agenda, results)).hex())


def note_on(report: pytest.TestReport) -> tuple[Agenda | None, Sequence[Result]]:
    return pickle.loads(bytes.fromhex(getattr(report, ATTRIBUTE))) if hasattr(report, ATTRIBUTE) else (None, ())
