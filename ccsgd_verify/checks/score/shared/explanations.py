"""Completes a failure that comes from a bias: which line causes it, what it costs, and what to do.

All of it runs after the verdict is known, on random streams of its own.
"""

from dataclasses import replace

import numpy as np

from ....analysis.circles import Defect, search_for_defect
from ....analysis.diagnosis import Diagnosis, diagnose, grows_too_fast_at
from ....analysis.envelope import Envelope, bearable_order
from ....analysis.pilot import Pilot
from ....analysis.reach import circles_in_reach
from ....analysis.score_at import ScoreAt
from ....analysis.search import at_unusual_rows
from ....analysis.shifts import SURE, TOLERABLE, Shifts, shifts_at
from ....method.noise.base import Noise
from ....results import Location, Shift
from ....results.causes import GROWS_TOO_FAST, HOW_TO_ACCEPT, NOT_HOLOMORPHIC
from ...check import Finding

THETAS, ROWS, SWEEP = 4, 200, 64  # of the search for the defect behind a bias that was found otherwise


def with_cause(finding: Finding, diagnosis: Diagnosis, pilot: Pilot, noise: Noise) -> Finding:
    """The finding with the faulty line and the shift in the parameters ahead of its own message."""
    shifts = shifts_at(pilot, noise)
    cost = "" if shifts is None else cost_in_words(shifts)
    verdicts = {shift.matters for shift in shifts.by_parameter} if shifts else {None}
    advice = diagnosis.advice
    if diagnosis.flaw.is_approximate and True not in verdicts:
        opening = "To accept this bias," if verdicts == {False} else "If the bias is small enough for you,"
        advice += f" {opening} {HOW_TO_ACCEPT}"
    return replace(
        finding,
        message=" ".join(filter(None, (diagnosis.sentence, cost, finding.message))),
        advice=advice,
        cause=NOT_HOLOMORPHIC,
        locations=diagnosis.locations,
        shifts=shifts.by_parameter if shifts else (),
    )


def with_growth(failure: Finding, worst: Envelope, noise: Noise) -> Finding:
    """A failure that comes from growth that the noise cannot bear, set to name the expression that grows."""

    def explain(finding: Finding) -> Finding:
        message, locations = too_fast_at(finding.message, worst, noise)
        return replace(finding, message=message, locations=locations)

    advice = f"Use a score that grows at most {'exponentially' if noise.is_gaussian else 'as a polynomial'} in z."
    if worst.order <= bearable_order(noise):
        advice += " This one needs a noise well under the limit that the growth check gives, such as half of it."
    return replace(failure, advice=advice, cause=GROWS_TOO_FAST, explain=explain)


def too_fast_at(message: str, worst: Envelope, noise: Noise) -> tuple[str, tuple[Location, ...]]:
    """The message, after a sentence that names the expression that grows, and its location."""
    if locations := grows_too_fast_at(worst, noise):
        return f"{locations[0].as_subject} grows too fast off the real axis. {message}", locations
    return message, ()


def explained_bias(finding: Finding, pilot: Pilot, noise: Noise, suspect: ScoreAt | None = None) -> Finding:
    """``with_cause`` if a defect is soon found, at the ``suspect`` row first. Otherwise only the cost is added."""
    rng = pilot.stream("explanation")
    if (defect := _some_defect(pilot, noise, suspect, rng)) is not None:
        return with_cause(finding, diagnose(defect, noise, rng), pilot, noise)
    if (shifts := shifts_at(pilot, noise)) is None or not any(shift.matters for shift in shifts.by_parameter):
        return finding
    return replace(finding, message=f"{finding.message} {cost_in_words(shifts)}", shifts=shifts.by_parameter)


def _some_defect(pilot: Pilot, noise: Noise, suspect: ScoreAt | None, rng: np.random.Generator) -> Defect | None:
    places = [at_unusual_rows(pilot, theta, rng, ROWS) for theta in pilot.thetas_near_centres(rng, THETAS)]
    if suspect is not None:  # with the score as the user wrote it, whose components may since have been mixed
        places.insert(0, suspect.of_score(pilot.score, pilot.precision))
    defects = (search_for_defect(*circles_in_reach(rows, noise, rng, SWEEP), rng).defect for rows in places)
    return next(filter(None, defects), None)


def cost_in_words(shifts: Shifts) -> str:
    """One parameter's three estimates, and whether the bias matters.

    Among those whose shift matters, if any does, it is the one that the noise moves most, as in the chart of the runs.
    """
    rows = list(zip(shifts.by_parameter, shifts.standard_errors, strict=True))
    mattering = [(shift, error) for shift, error in rows if shift.matters]
    shift, its_error = max(mattering or rows, key=lambda row: _moved(row[0], row[0].uncorrected, row[1]))
    size = _moved(shift, shift.corrected, its_error)

    clean, of_a_fit = shift.figure(shift.clean), f"standard errors of a fit to {shifts.rows:,} rows"
    naive = "none was found" if shift.uncorrected is None else f"it is {shift.figure(shift.uncorrected)}"
    if shift.corrected is None:
        no_limit = f"No limit of CCSGD was found, where {shift.name} should be {clean}; without correction {naive}."
        return f"{no_limit} That {'matters' if mattering else 'may matter'}: CCSGD may never settle."
    corrected = shift.figure(shift.corrected)
    if mattering:
        verdict = f"That matters: the shift is {_two_digits(size)} {of_a_fit}."
    elif any(other.matters is None for other, _ in rows):
        most = max(_moved(other, other.corrected, error, SURE * other.margin) for other, error in rows)
        corrected += f" ± {shift.margin:.2g}"
        verdict = f"That may matter: a parameter could move by up to {_two_digits(most)} {of_a_fit}."
    else:
        verdict = f"That does not matter: no parameter moves by {TOLERABLE} {of_a_fit}."
    versus = f"{corrected}, as on clean rows" if corrected == clean else f"{corrected} in place of {clean}"
    return f"CCSGD would estimate {shift.name} as {versus}; without correction {naive}. {verdict}"


def _moved(shift: Shift, estimate: float | None, standard_error: float, margin: float = 0.0) -> float:
    """In standard errors, and 0 where there is no estimate or no such error."""
    return 0.0 if estimate is None or not standard_error else (abs(estimate - shift.clean) + margin) / standard_error


def _two_digits(value: float) -> str:
    return np.format_float_positional(value, 2, fractional=False, trim="-")
