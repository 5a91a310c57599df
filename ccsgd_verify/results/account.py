"""One account of a subject: its findings grouped by cause, and reconciled."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .._util.groups import grouped
from .._util.location import Location
from .._util.text import listed
from .causes import GROWS_TOO_FAST, HOW_TO_ACCEPT, NOT_HOLOMORPHIC, SEE_IDENTITY, UPSETS
from .grouping import by_check, by_subject
from .result import Result, Verdict
from .shift import Shift
from .status import Status

NUMBER = re.compile(r"[-+−]?\d+([.,]\d+)*(e[-+]?\d+)?")
OUTCOMES = {
    Status.FAIL: ("fails", "fail"),
    Status.INCONCLUSIVE: ("is inconclusive", "are inconclusive"),
    Status.EXPECTED_FAILURE: ("fails as expected", "fail as expected"),
}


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
    how_to_accept : str
        The subject's one list for ``expected_failures``, in the words that end any advice which offers that.
    locations, shifts : tuple
        Every place in the code that is at fault, and what the fault costs in each parameter. Either may be empty.
    results : list of Result
        The first is the one that the headline comes from, and whose replay command is worth showing.
    """

    cause: str
    status: Status
    headline: str
    advice: str
    note: str
    how_to_accept: str
    locations: tuple[Location, ...]
    shifts: tuple[Shift, ...]
    results: list[Result]


def explanations_of(results: Iterable[Result]) -> list[Explanation]:
    """Each subject's causes in turn, most urgent first. A case that did not simply pass or get skipped is in one.

    Results with the same ``cause`` are told together. One without a cause joins a failure that is known to upset its
    check, as that of holomorphy upsets convergence, or else the other variants of its check that ended alike.

    Parameters
    ----------
    results
        Those of a report, or one for each case of several reports.

    Examples
    --------
    >>> import ccsgd_verify as cv
    >>> problem = cv.Problem(lambda theta, z: theta * abs(z), dim=1)
    >>> len(explanations_of(cv.verify(problem, checks="holomorphy").results))
    1
    """
    return [explanation for own in by_subject(results).values() for explanation in _of_one_subject(own)]


def _of_one_subject(results: Sequence[Result]) -> list[Explanation]:
    noticed = (result for result in results if result.status not in (Status.PASS, Status.SKIPPED))
    groups = grouped(noticed, lambda result: _group(result, results))
    how = _how_to_accept(groups.values(), results)
    explanations = [_explanation(group, results, how) for group in groups.values()]
    return sorted(explanations, key=lambda explanation: explanation.status.rank)


def _group(result: Result, results: Sequence[Result]) -> object:
    """What results that are told together share. Advice that differs only in figures is the same."""
    if result.status is Status.PASSED_AFTER_ALL:
        return result.check, Status.PASSED_AFTER_ALL
    if result.cause:
        return result.cause
    if (root := _failure_behind(result, results)) is not None:
        return _group(root, results)
    return result.check, result.status, NUMBER.sub("#", result.advice or result.message)


def _failure_behind(result: Result, results: Sequence[Result]) -> Result | None:
    """The failure of another check that is known to upset this one, if there is any."""
    if result.check == "holomorphy" and result.verdict is Verdict.FAIL:
        return None  # fast growth can leave holomorphy unsettled, but cannot make it fail
    failures = {other.check: other for other in reversed(results) if other.verdict is Verdict.FAIL}
    upsetting = (check for check, upset in UPSETS.items() if result.check in upset)
    return next((failures[check] for check in upsetting if check in failures), None)


def _explanation(group: Sequence[Result], results: Sequence[Result], how: str) -> Explanation:
    first, *others = ordered = sorted(group, key=lambda result: (result.status.rank, not result.cause))
    cause = next((result.cause for result in group if result.cause), group[0].check)
    locations = tuple(dict.fromkeys(location for result in ordered for location in result.locations))
    notes = [_consequences(first, others)]
    if elsewhere := [str(location) for location in locations if location not in first.locations]:
        notes.append(f"Other cases point to {listed(elsewhere)}.")
    size_of_bias = _size_of_bias(results) if first.check == "holomorphy" and not first.shifts else ""
    if first.verdict is Verdict.FAIL and (cause == NOT_HOLOMORPHIC or first.check == "holomorphy"):
        notes += [size_of_bias, _why_others_pass(results)]
    return Explanation(
        cause=cause,
        status=first.status,
        headline=first.message.removesuffix(SEE_IDENTITY) if size_of_bias else first.message,
        advice=_advice(first, group).replace(HOW_TO_ACCEPT, how),
        how_to_accept=how,
        note=" ".join(filter(None, notes)),
        locations=locations,
        shifts=first_shifts(ordered),
        results=ordered,
    )


def _consequences(first: Result, others: Sequence[Result]) -> str:
    """What became of the other checks, each of which counts by its most urgent case."""
    upset = by_check(result for result in others if result.check != first.check)
    by_status = grouped(upset, lambda check: upset[check][0].status)
    clauses = [f"{listed(checks)} {OUTCOMES[status][len(checks) > 1]}" for status, checks in by_status.items()]
    opening = "For" if all(result.cause for result in others) else "Probably for"
    return f"{opening} the same reason {', and '.join(clauses)}." if clauses else ""


def _size_of_bias(results: Sequence[Result]) -> str:
    """The identity check's figure, for a defect that has no shifts to size it."""
    sized = [result for result in results if "bias in words" in result.evidence]
    return str(min(sized, key=lambda result: result.status.rank).evidence["bias in words"]) if sized else ""


def _why_others_pass(results: Sequence[Result]) -> str:
    """A score that is not entire may pass every check of its bias, which is no contradiction."""
    passed = [
        check
        for check in ("identity", "unbiasedness", "convergence")
        if {result.verdict for result in results if result.check == check} == {Verdict.PASS}
    ]
    if not passed:
        return ""
    subject = f"The {listed(passed)} check" + ("s pass" if len(passed) > 1 else " passes")
    return f"{subject} all the same, because the bias is inside the tolerance at the θ and the noise that were tried."


def _advice(first: Result, group: Sequence[Result]) -> str:
    """The first case's. If it follows from a fault that was accepted, it may be accepted too."""
    accepted = {result.cause for result in group if result.failed_as_expected}
    if accepted & {NOT_HOLOMORPHIC, GROWS_TOO_FAST} and not (first.cause or first.failed_as_expected):
        return f"{first.advice} To accept this too, {HOW_TO_ACCEPT}".lstrip()
    return first.advice


def _how_to_accept(groups: Iterable[Sequence[Result]], results: Sequence[Result]) -> str:
    """The subject's one list for ``expected_failures``: what it lists already, and all that may be accepted."""
    if not {"growth", "identity"} <= by_check(results).keys():
        return HOW_TO_ACCEPT  # checks that were left out may fail too
    checks = {
        result.check
        for group in groups
        if any(one.failed_as_expected or HOW_TO_ACCEPT in one.advice for one in group)
        for result in group
    }
    in_order = listed([check for check in by_check(results) if check in checks])
    how = f"list {in_order} under expected_failures, each with your reason."
    if not any(result.upholds_a_claim for result in results):
        how += " The verdict will then be inconclusive, since no claim was shown to hold."
    return how


def first_shifts(results: Iterable[Result]) -> tuple[Shift, ...]:
    """Where CCSGD and uncorrected SGD leave each parameter, if any of the cases measured it."""
    return next((result.shifts for result in results if result.shifts), ())
