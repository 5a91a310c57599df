"""Follows a symptom back from the score's result to the expressions at which it arises.

Only what reaches the result is blamed. A norm that is computed for a log is never met on the way back, nor is a
maximum that is subtracted and added again, because the symptom has cancelled before the result.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import IntEnum

from ..._util.arrays import Array
from ..._util.location import Location
from ..._util.source import location_in
from .instrument import Role
from .recording import Call, Step, record

Series = Sequence[Array]  # one array of an expression's value, in each run


class Symptom(IntEnum):
    """How far a value shows the fault. Of an expression's operands, those that show it most are followed."""

    NONE = 0
    UNCLEAR = 1  # it may pass the fault on, but is not blamed for it
    SWITCH = 2  # a condition that varies: the fault lies in asking, whatever is asked
    WEAK = 3  # it is harmless in some uses
    PLAIN = 4


def plain_if(shows: object) -> Symptom:
    return Symptom.PLAIN if shows else Symptom.NONE


def origins(runs: Sequence[Call], symptom_of: Callable[[Series], Symptom]) -> dict[Location, list[Series]]:
    """Where a symptom arises, in the order of evaluation, with the values that show it. Empty if that is not known."""
    try:
        steps, results = record(runs)
    except Exception:  # the finding stands without a location
        return {}
    search, showing = _Search(), {}
    for step in steps:
        # Values can be compared if every run passed the step, and found as many arrays in it.
        if len(step.values) == len(runs) and step.values[0] and len(set(map(len, step.values))) == 1:
            symptoms = [(symptom_of(series), series) for series in zip(*step.values, strict=True)]
            showing[step] = [series for symptom, series in symptoms if symptom]
            search.add(step, max(symptom for symptom, _ in symptoms), showing[step])
    blamed = search.behind(search.strongest(results))
    return {location_in(step.file, step.span, step.function): list(showing[step]) for step in steps if step in blamed}


class _Search:
    """Takes the steps in order, and notes for each one that shows the symptom which steps are to blame for that."""

    def __init__(self) -> None:
        self.symptoms: dict[Step, Symptom] = {}
        self.blamed: dict[Step, set[Step]] = {}
        self.latest_with: dict[int, Step] = {}  # by the hash of a series
        # For a value that no step gave as it stands: it was changed through a view, or chosen by a branch.
        self.last_change: list[Step] = []

    def add(self, step: Step, symptom: Symptom, values: Sequence[Series]) -> None:
        self.symptoms[step] = symptom
        if not symptom:
            return
        hashes = [hash(b"".join(array.tobytes() for array in series)) for series in values]
        equal = [self.latest_with[key] for key in hashes] if self.latest_with.keys() >= set(hashes) else []
        blamed = self.behind(self._sources(step, equal))
        if blamed or symptom is not Symptom.UNCLEAR:
            self.blamed[step] = blamed or {step}
            if step.role == Role.TEST or (step.role == Role.STATEMENT and not equal):
                self.last_change = [step]
        # One step may hold several values, and each keeps the step that it came from.
        for key in hashes:
            if len(hashes) == 1 or key not in self.latest_with:
                self.latest_with[key] = step

    def strongest(self, steps: Iterable[Step]) -> list[Step]:
        showing = [step for step in self._comparable(steps) if step in self.blamed]
        most = max((self.symptoms[step] for step in showing), default=None)
        return [step for step in showing if self.symptoms[step] is most]

    def behind(self, steps: Iterable[Step]) -> set[Step]:
        return {origin for step in steps for origin in self.blamed.get(step, ())}

    def _sources(self, step: Step, equal: list[Step]) -> list[Step]:
        """The steps from which this one has its symptom, if it does not arise here. ``equal`` had the same values."""
        operands = list(self._comparable(step.operands))
        # An attribute or an item of an array is computed. Any other access only fetches a value.
        whole = next(iter(step.operands), None)
        if step.role == Role.ACCESS and (whole is None or len(whole.values[0]) != 1):
            return equal or self.strongest(operands) or self.last_change or list(self.blamed)[-1:]
        if equal and (set(equal) <= set(operands) or step.role == Role.STATEMENT):
            return equal
        asks_itself = any(self.symptoms[one] is Symptom.SWITCH and one.role == Role.OPERATION for one in operands)
        return [] if asks_itself or self.symptoms[step] is Symptom.SWITCH else self.strongest(operands)

    def _comparable(self, steps: Iterable[Step]) -> Iterator[Step]:
        """The steps, with the operands in the place of any whose values cannot be compared over the runs."""
        for step in steps:
            yield from [step] if step in self.symptoms else self._comparable(step.operands)
