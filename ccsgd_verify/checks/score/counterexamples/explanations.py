"""Completes a failure that comes from a bias: which line causes it, what it costs, and what to do.

All of it runs after the verdict is known, on random streams of its own.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ...._util.text import two_digits
from ....method.noise.base import Noise
from ....pilot.shifts import Shifts, shifts_at
from ....results import Verdict
from ....results.causes import GROWS_TOO_FAST, HOW_TO_ACCEPT, NOT_HOLOMORPHIC
from ....validity.bias import TOLERABLE
from ....validity.circles import Defect
from ....validity.diagnosis import diagnose, grows_too_fast_at
from ....validity.envelope import Envelope
from ....validity.flaws import Diagnosis
from ...check import Finding
from ...setting import Setting
from .visited import defect_search

NO_FIGURES = Finding(Verdict.FAIL, "")
ORDERS = ("polynomial", "exponential", "Gaussian")


def explained_bias(setting: Setting, finding: Finding) -> Finding:
    """The finding with the faulty line and the shift in the parameters ahead of its own message.

    If the search finds no defect, only a shift that matters is added, or why none was measured.
    """
    defect, shifts = defect_search(setting).defect, shifts_at(setting.pilot, setting.noise)
    cost, by_parameter = (shifts, ()) if isinstance(shifts, str) else (cost_in_words(shifts), shifts.by_parameter)
    verdicts = {shift.matters for shift in by_parameter}
    if defect is None:
        with_cost = replace(finding, message=f"{finding.message} {cost}", shifts=by_parameter)
        return with_cost if True in verdicts or not verdicts else finding
    diagnosis = diagnosis_of(setting, defect)
    advice = diagnosis.advice
    if diagnosis.is_approximate and True not in verdicts:
        opening = "To accept this bias," if verdicts == {False} else "If the bias is small enough for you,"
        advice += f" {opening} {HOW_TO_ACCEPT}"
    details = (cost, finding.message) if by_parameter else (finding.message, cost)
    return replace(
        finding,
        message=" ".join(filter(None, (diagnosis.sentence, *details))),
        advice=advice,
        cause=NOT_HOLOMORPHIC,
        locations=diagnosis.locations,
        shifts=by_parameter,
    )


def diagnosis_of(setting: Setting, defect: Defect) -> Diagnosis:
    pilot = setting.pilot
    return diagnose(defect, setting.noise, pilot.trace, pilot.stream("explanation"), with_distance=False)


def too_fast(worst: Envelope, noise: Noise, figures: Finding = NO_FIGURES) -> Finding:
    """The failure that comes from growth that the noise cannot bear, with the ``figures`` of another finding."""
    what = "The variance is infinite" + (", and the corrected score has no mean" if worst.diverges(1) else "")
    why = f"at {worst.score_at.where} the score grows faster than the noise's density falls"
    cap = ", until a cap stops it at an enormous value" if worst.capped else ""
    advice = f"Use a score whose growth in z is at most {ORDERS[noise.order - 1]}."
    if worst.order <= noise.order:
        advice += " This one needs a noise well under that limit, such as half of it."
    message, explain = f"{what}: {why}{cap}. {largest_noise(worst, noise)}", partial(growing_expression, worst, noise)
    return replace(figures, verdict=Verdict.FAIL, message=message, advice=advice, cause=GROWS_TOO_FAST, explain=explain)


def largest_noise(worst: Envelope, noise: Noise) -> str:
    if worst.order > noise.order:
        return "It grows so fast that no noise is small enough in the limit."
    scale = (2 * worst.growth_ratio) ** (-1 / noise.order)  # the ratio is proportional to that power of the noise's sd
    return f"The variance is finite up to {scale:.3g} times this noise (largest sd {scale * noise.sd.max():.3g})."


def growing_expression(worst: Envelope, noise: Noise, failure: Finding) -> Finding:
    """The failure, after a sentence that names the expression that grows."""
    if not (locations := grows_too_fast_at(worst, noise)):
        return failure
    message = f"{locations[0].as_subject} grows too fast off the real axis. {failure.message}"
    return replace(failure, message=message, locations=locations)


def cost_in_words(shifts: Shifts) -> str:
    """One parameter's three estimates, and whether the bias matters."""
    shift, size = shifts.by_parameter[shifts.quoted], shifts.cost.size[shifts.quoted]
    clean, of_a_fit = shift.figure(shift.clean), f"standard errors of a fit to {shifts.rows:,} rows"
    naive = "none was found" if shift.uncorrected is None else f"it is {shift.figure(shift.uncorrected)}"
    tolerable = f"That does not matter: no parameter moves by {TOLERABLE} {of_a_fit}."
    if shift.corrected is None:
        why = (
            "No limit of CCSGD was found, because the corrected mean score has no root near the optimum"
            if shifts.has_mean
            else "The corrected score has no mean, so CCSGD has no limit"
        )
        no_limit = f"{why}. On clean rows {shift.name} is {clean}; without correction {naive}."
        if shifts.cost.is_tolerable.all():
            return f"{no_limit} {tolerable}"
        return f"{no_limit} That {'matters' if shift.matters else 'may matter'}: CCSGD may never settle."
    corrected = shift.figure(shift.corrected)
    if shift.matters:
        verdict = f"That matters: the shift is {two_digits(size)} {of_a_fit}."
    elif not shifts.cost.is_tolerable.all():
        most = np.max(shifts.cost.size + shifts.cost.margin)
        corrected += f" ± {shift.margin:.2g}"
        verdict = f"That may matter: a parameter could move by up to {two_digits(most)} {of_a_fit}."
    else:
        verdict = tolerable
    versus = f"{corrected}, as on clean rows" if corrected == clean else f"{corrected} in place of {clean}"
    return f"CCSGD would estimate {shift.name} as {versus}; without correction {naive}. {verdict}"
