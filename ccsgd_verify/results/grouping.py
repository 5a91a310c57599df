"""Results, or anything else that names a subject and a check, in groups that keep their order."""

from collections.abc import Iterable
from operator import attrgetter

from .._util.groups import Item, grouped
from .result import Result


def by_subject(items: Iterable[Item]) -> dict[str, list[Item]]:
    return grouped(items, attrgetter("subject"))


def by_check(items: Iterable[Item]) -> dict[str, list[Item]]:
    return grouped(items, attrgetter("check"))


def by_case(results: Iterable[Result]) -> dict[str, Result]:
    """By id. Each worker on a subject runs its prerequisites, so of a case's results the most urgent stands."""
    repeats = grouped(results, attrgetter("case_id"))
    return {case_id: min(own, key=lambda result: result.status.rank) for case_id, own in repeats.items()}
