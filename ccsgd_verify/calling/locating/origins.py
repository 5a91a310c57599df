"""Follows a symptom back from the score's result to the expressions at which it arises.

Only what reaches the result is blamed. A norm that is computed for a log is never met on the way back, nor is a
maximum that is subtracted and added again, because the symptom has cancelled before the result.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum

from ..._util.arrays import Array
from ..._util.location import Location
from ..._util.source import location_in
from .instrument import Role
from .recording import Key, Recording, Run, record

Series = Sequence[Array]  # one array of an expression's value, in each run


class Symptom(IntEnum):
    """How far a value shows the fault. Of an expression's operands, those that show it most are followed."""

    NONE = 0
    UNCLEAR = 1  # it may pass the fault on, but is not blamed for it
    SWITCH = 2  # a condition that varies: the fault lies in asking, whatever is asked
    WEAK = 3  # it is harmless in some uses
    PLAIN = 4


@dataclass(frozen=True)
class Origin:
    """An expression at which a symptom arises, and the arrays of its value that show it."""

    location: Location
    values: list[Series]


def origins(runs: Sequence[Run], symptom_of: Callable[[Series], Symptom]) -> list[Origin]:
    """Where a symptom arises, in the order of evaluation. Empty if that cannot be told."""
    try:
        recording = record(runs)
    except Exception:  # the finding stands without a location
        return []
    return _Search(recording, symptom_of).origins()


class _Search:
    """Goes through the steps in order, and notes for each one that shows the symptom where that came from."""

    def __init__(self, recording: Recording, symptom_of: Callable[[Series], Symptom]) -> None:
        self.recording = recording
        self.symptoms: dict[Key, Symptom] = {}
        self.values: dict[Key, list[Series]] = {}
        self.blamed: dict[Key, list[Key]] = {}
        self.latest_with: dict[int, Key] = {}  # by the fingerprint of a series
        for key in recording.runs[0]:
            if series := self._series(key):
                shown = list(map(symptom_of, series))
                self.symptoms[key] = max(shown)
                if max(shown):
                    self.values[key] = [one for one, symptom in zip(series, shown, strict=True) if symptom]
                    self._trace(key)

    def origins(self) -> list[Origin]:
        blamed = self._behind(self._strongest(self._readable(self.recording.results)))
        found = {self._location(key): self.values[key] for key in self.values if key in blamed}
        return [Origin(location, values) for location, values in found.items()]

    def _trace(self, key: Key) -> None:
        fingerprints = list(map(_fingerprint, self.values[key]))
        twins = [self.latest_with[mark] for mark in fingerprints if mark in self.latest_with]
        blamed = self._sources(key, twins if len(twins) == len(fingerprints) else [])
        if blamed or self.symptoms[key] is not Symptom.UNCLEAR:
            self.blamed[key] = blamed or [key]
        # One step may hold several values, and each keeps the step that it came from.
        for mark in fingerprints:
            if len(fingerprints) == 1 or mark not in self.latest_with:
                self.latest_with[mark] = key

    def _sources(self, key: Key, twins: list[Key]) -> list[Key]:
        """The steps to blame for this one's symptom, if it does not arise here. ``twins`` had the same values."""
        operands = self._readable(self._operands(key))
        if self._is_lookup(key):
            return self._behind(twins or self._strongest(operands) or self._last_write())
        if twins and (set(twins) <= set(operands) or self._role(key) is Role.WRITE):
            return self._behind(twins)
        asks_itself = any(self.symptoms[one] is Symptom.SWITCH and self._role(one) is Role.OPERAND for one in operands)
        if self.symptoms[key] is Symptom.SWITCH or asks_itself:
            return []
        return self._behind(self._strongest(operands))

    def _is_lookup(self, key: Key) -> bool:
        """Whether it only fetches a value: a variable, or an item or attribute of something that is no array."""
        if self._role(key) is not Role.PART:
            return self._role(key) is Role.VARIABLE
        steps = self.recording.runs[0]
        return not steps[key].operands or len(steps[steps[key].operands[0]].arrays) != 1

    def _last_write(self) -> list[Key]:
        """For a value that no expression gave as it stands: it was pieced together, or chosen by a branch."""
        writes = [key for key in self.blamed if self._role(key) in (Role.WRITE, Role.TEST)]
        return (writes or list(self.blamed))[-1:]

    def _strongest(self, keys: Iterable[Key]) -> list[Key]:
        keys = [key for key in keys if key in self.blamed]
        strongest = max((self.symptoms[key] for key in keys), default=None)
        return [key for key in keys if self.symptoms[key] is strongest]

    def _behind(self, keys: Iterable[Key]) -> list[Key]:
        return list(dict.fromkeys(origin for key in keys for origin in self.blamed.get(key, ())))

    def _readable(self, keys: Iterable[Key]) -> list[Key]:
        """The keys, with the operands in the place of any step whose values cannot be compared over the runs."""
        found, waiting, seen = [], list(keys), set()
        while waiting:
            if (key := waiting.pop()) not in seen:
                seen.add(key)
                if key in self.symptoms:
                    found.append(key)
                else:
                    waiting += self._operands(key)
        return found

    def _series(self, key: Key) -> list[Series]:
        """Empty unless every run passed the step, and found as many arrays in its value."""
        steps = [run[key] for run in self.recording.runs if key in run]
        if len(steps) < len(self.recording.runs) or len({len(step.arrays) for step in steps}) > 1:
            return []
        return list(zip(*(step.arrays for step in steps), strict=True))

    def _operands(self, key: Key) -> list[Key]:
        return list(dict.fromkeys(one for run in self.recording.runs if key in run for one in run[key].operands))

    def _role(self, key: Key) -> Role:
        return self.recording.sites[key[0]].role

    def _location(self, key: Key) -> Location:
        site = self.recording.sites[key[0]]
        return location_in(site.file, site.span, site.function)


def _fingerprint(series: Series) -> int:
    return hash(b"".join(array.tobytes() for array in series))
