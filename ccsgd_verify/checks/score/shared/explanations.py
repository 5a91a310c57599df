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
from ....analysis.shifts import TOLERABLE, Shifts, shifts_at
from ....method.noise.base import Noise
from ....results import Location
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
        advice += " This one can bear only a smaller noise, whose limit the growth check gives."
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
    """The parameter that is moved most, and whether that matters."""

    def in_standard_errors(j: int) -> float:
        shift = shifts.by_parameter[j]
        moved = shift.margin if shift.corrected is None else abs(shift.corrected - shift.clean)
        return float(moved / shifts.standard_errors[j]) if shifts.standard_errors[j] else 0.0

    urgency = {False: 0, None: 1, True: 2}
    worst = max(
        range(len(shifts.by_parameter)), key=lambda j: (urgency[shifts.by_parameter[j].matters], in_standard_errors(j))
    )
    shift, fit = shifts.by_parameter[worst], f"a fit to {shifts.rows:,} rows"
    clean = shift.figure(shift.clean)
    naive = "none was found" if shift.uncorrected is None else f"it is {shift.figure(shift.uncorrected)}"
    if shift.corrected is None:
        no_limit = f"No limit of CCSGD was found, where {shift.name} should be {clean}; without correction {naive}."
        return f"{no_limit} That {'matters' if shift.matters else 'may matter'}: CCSGD may never settle."
    corrected = shift.figure(shift.corrected)
    if shift.matters is None:
        corrected += f" ± {shift.margin:.2g}"
    versus = "as on clean rows" if corrected == clean else f"in place of {clean}"
    estimate = f"CCSGD would estimate {shift.name} as {corrected} {versus}; without correction {naive}."
    if shift.matters:
        size = np.format_float_positional(in_standard_errors(worst), 2, fractional=False, trim="-")
        return f"{estimate} That matters: the shift is {size} standard errors of {fit}."
    if shift.matters is None:
        return f"{estimate} That may matter: a shift of {TOLERABLE} standard errors of {fit} cannot be ruled out."
    return f"{estimate} That does not matter: no parameter moves by {TOLERABLE} standard errors of {fit}."
