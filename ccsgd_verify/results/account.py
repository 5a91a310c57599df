"""One account of a subject: its findings grouped by cause, and reconciled."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .location import Location
from .result import Result
from .shift import Shift
from .status import Status, most_urgent, status_of

NUMBER = re.compile(r"[-+−]?\d+([.,]\d+)*(e[-+]?\d+)?")


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """One cause, and every case that it explains.

    Attributes
    ----------
    cause : str
        In a few words, such as "not holomorphic". Where no check named one, it is the check's name.
    status : Status
        The most urgent among ``results``.
    headline, advice : str
        What is wrong and what to do, said once for all the cases. The headline quotes the first location and the
        largest shift itself.
    note : str
        How the other cases follow from this cause, and why any that seem to disagree do not. It may be empty.
    locations, shifts : tuple
        Every place in the code that is at fault, and what the fault costs in each parameter. Either may be empty.
    results : tuple of Result
        The first is the one that the headline comes from, and whose replay command is worth showing.
    """

    cause: str
    status: Status
    headline: str
    advice: str
    note: str
    locations: tuple[Location, ...]
    shifts: tuple[Shift, ...]
    results: tuple[Result, ...]


@dataclass(frozen=True, kw_only=True)
class Account:
    """All that a reader should be told of one subject.

    Attributes
    ----------
    subject : str
        Its name.
    status : Status
        The most urgent among its cases.
    explanations : tuple of Explanation
        The most urgent first. Each case that did not simply pass or get skipped is in exactly one.
    shifts : tuple of Shift
        Where CCSGD and uncorrected SGD leave each parameter, if any case measured it, even one that passed.
    """

    subject: str
    status: Status
    explanations: tuple[Explanation, ...]
    shifts: tuple[Shift, ...]


def accounts_of(results: Iterable[Result]) -> list[Account]:
    """An account of each subject that has a result, in the order of first appearance.

    Results with the same ``cause`` are told together. Those without one are grouped only with other variants of
    their check that ended alike.

    Parameters
    ----------
    results
        Those of a report, or one for each case of several reports.

    Examples
    --------
    >>> import ccsgd_verify as cv
    >>> problem = cv.Problem(lambda theta, z: theta * abs(z), dim=1)
    >>> (account,) = accounts_of(cv.verify(problem, checks="holomorphy").results)
    >>> len(account.explanations)
    1
    """
    by_subject: dict[str, list[Result]] = {}
    for result in results:
        by_subject.setdefault(result.subject, []).append(result)
    return [_account(subject, own) for subject, own in by_subject.items()]


def _account(subject: str, results: Sequence[Result]) -> Account:
    groups: dict[object, list[Result]] = {}
    for result in results:
        if status_of(result).deserves_notice:
            groups.setdefault(_group(result), []).append(result)
    explanations = sorted(map(_explanation, groups.values()), key=lambda explanation: explanation.status.rank)
    return Account(
        subject=subject,
        status=most_urgent(map(status_of, results)),
        explanations=tuple(explanations),
        shifts=_first_shifts(results),
    )


def _group(result: Result) -> object:
    """What results that are told together share. Advice that differs only in figures is the same."""
    status = status_of(result)
    if status is Status.PASSED_AFTER_ALL:
        return result.check, status
    return result.cause or (result.check, status, NUMBER.sub("#", result.advice or result.message))


def _explanation(results: Sequence[Result]) -> Explanation:
    results = sorted(results, key=lambda result: status_of(result).rank)
    first = results[0]
    return Explanation(
        cause=first.cause or first.check,
        status=status_of(first),
        headline=first.message,
        advice=first.advice,
        note="",
        locations=tuple(dict.fromkeys(location for result in results for location in result.locations)),
        shifts=_first_shifts(results),
        results=tuple(results),
    )


def _first_shifts(results: Iterable[Result]) -> tuple[Shift, ...]:
    return next((result.shifts for result in results if result.shifts), ())
