"""What the process that runs a test tells the process that writes the report."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import pytest

from ..results import Report, Result
from ..results.codec import from_data, to_data

ATTRIBUTE = "ccsgd_note"


@dataclass(frozen=True)
class Agenda:
    """What a run sets out to do.

    ``blank`` is its report without results, and ``order`` holds the ids of all cases, selected or not.
    ``stand_ins`` has, by the node id of each selected test, the result to fill in if it gives none.
    """

    blank: Report
    order: tuple[str, ...]
    stand_ins: Mapping[str, Result]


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
