"""What the process that runs a test tells the process that writes the report."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Self

import pytest

from ..results import Report, Result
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


@dataclass(frozen=True)
class Agenda:
    """What a run sets out to do.

    ``blank`` is its report without results, and ``order`` holds the ids of all cases, selected or not.
    ``stand_ins`` has, by the node id of each selected test, the result to fill in if it gives none.
    """

    blank: Report
    order: tuple[str, ...]
    stand_ins: Mapping[str, Result]
    quotas: tuple[Quota, ...]


@dataclass(frozen=True)
class Note:
    """A process sends its agenda with its first test report, since a crash would lose what is sent at the end."""

    agendas: tuple[Agenda, ...]
    results: tuple[Result, ...]

    def attach_to(self, report: pytest.TestReport) -> None:
        # As ASCII text, because xdist refuses NumPy values and strings that UTF-8 cannot encode.
        setattr(report, ATTRIBUTE, json.dumps(to_data(self)))

    @classmethod
    def on(cls, report: pytest.TestReport) -> Self:
        text = getattr(report, ATTRIBUTE, None)
        return cls((), ()) if text is None else from_data(cls, json.loads(text), "note")
