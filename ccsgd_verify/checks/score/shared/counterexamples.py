"""The search that holomorphy, growth and identity share, and what to say when it ends outside what is known."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ...._util.arrays import Array
from ...._util.location import Location
from ...._util.text import vector
from ....method.noise.base import Noise
from ....pilot.invented_rows import NORMAL
from ....pilot.other_inputs import at_other_inputs
from ....pilot.pilot import Pilot
from ....pilot.search import FACTORS, Beyond, Fault, at_unusual_rows, search_beyond, visited_thetas
from ....results import Verdict
from ....validity.circles import Defect, DefectSearch, search_for_defect, suspect_circles
from ....validity.diagnosis import diagnose
from ....validity.envelope import Envelope
from ....validity.reach import Circles, circles_in_reach
from ....validity.score_at import ScoreAt
from ....validity.steepest_growth import steepest_envelope
from ...check import Check, CheckContext, Experiment, Finding

CIRCLE_ROWS, GROWTH_ROWS = 200, 64  # that get a close look at each θ
# Of the reach, for the circles that cross-check a proof. A deep network overflows on wider ones.
CROSS_CHECK = 0.25
# A sample gets this many times fewer rows where each family of random Ω draws its own, or where rows are costly.
SHARED_OUT, ONE_ROW_AT_A_TIME = 4, 8
# Of a search that is repeated at many θ, whose sizes stand in for the radii that it leaves out.
QUICK_SWEEP, QUICK_RADII, QUICK_SUSPECTS = 16, np.array([0.25, 1]), 4
FURTHER_OFF, EDGE_OF_DOMAIN = "a fault that training may or may not reach", "a domain with an edge"


def defect_search(context: CheckContext[Pilot], noise: Noise) -> DefectSearch:
    """The search for a defect at this noise, which the first case to ask makes for all. A proof gets a few circles."""
    pilot = context.pilot

    def search() -> DefectSearch:
        rng, searches = pilot.stream("circles"), []
        if pilot.trace.is_entire:
            (rows,) = pilot.near_centres(rng, 1, QUICK_SWEEP)
            return replace(quick_search(rows, noise.scaled(CROSS_CHECK), rng), unresolved=0)
        for circles in _circles(replace(context, rng=rng), noise):
            searches.append(search_for_defect(*circles, rng))
            if searches[-1].defect is not None:
                return searches[-1]
        largest, threshold, unresolved = zip(
            *((one.largest, one.threshold, one.unresolved) for one in searches), strict=True
        )
        return DefectSearch(None, max(largest), max(threshold), sum(unresolved))

    return pilot.once(("circles", context.effort.name, noise.factor.tobytes()), search)


def steepest_growth(context: CheckContext[Pilot], noise: Noise) -> Envelope:
    """The same for the worst envelope. Where a trace has bounded the growth, one θ is enough to describe it."""
    pilot = context.pilot

    def search() -> Envelope:
        rng, is_proved = pilot.stream("growth"), pilot.trace.settles(noise)
        thetas = (
            pilot.thetas_near_centres(rng, 1) if is_proved else visited_thetas(pilot, rng, context.effort.growth_thetas)
        )
        unusual = [at_unusual_rows(pilot, theta, rng, GROWTH_ROWS) for theta in thetas]
        swept = () if is_proved else sweeps(replace(context, rng=rng), thetas)
        envelopes = (steepest_envelope(rows, noise, rng) for rows in (*unusual, *swept))
        return replace(max(envelopes, key=lambda found: found.severity), is_proved=is_proved)

    return pilot.once(("growth", context.effort.name, noise.factor.tobytes()), search)


def design_sparingly(check: Check, context: CheckContext[Pilot]) -> Finding | Experiment:
    """The check's design. Once an exact check has failed, no sample can save the verdict, so little is spent."""
    design, pilot = check.design(context), context.pilot
    if not isinstance(design, Experiment) or pilot.noise is None or not (failed := _failed_check(context, pilot.noise)):
        return design
    if pilot.score.is_slow and not pilot.score.is_model:
        message = f"Not run, because {failed} fails and the score takes one row at a time."
        return Finding(Verdict.SKIPPED, message, f"It runs once {failed} passes, or is listed under expected_failures.")
    design.largest_size = design.first_size
    return design


def _failed_check(context: CheckContext[Pilot], noise: Noise) -> str | None:
    expected = context.pilot.problem.expected_failures
    if "holomorphy" not in expected and defect_search(context, noise).defect is not None:
        return "holomorphy"
    return "growth" if "growth" not in expected and steepest_growth(context, noise).diverges(2) else None


def sweeps(context: CheckContext[Pilot], thetas: list[Array]) -> Iterator[ScoreAt]:
    """The score on every row of a data set, or on many rows of a sample, at the first few ``thetas``."""
    for theta in thetas[: context.effort.swept_thetas]:
        yield context.pilot.at_every_row(theta, context.rng, _swept_rows(context) // context.effort.swept_thetas)


def _circles(context: CheckContext[Pilot], noise: Noise) -> Iterator[Circles]:
    """Many circles about a few rows at each θ, and then the suspects among one circle about every row."""
    pilot, rng, effort = context.pilot, context.rng, context.effort
    thetas = visited_thetas(pilot, rng, effort.holomorphy_thetas)
    for theta in thetas:
        yield circles_in_reach(at_unusual_rows(pilot, theta, rng, CIRCLE_ROWS), noise, rng, effort.holomorphy_rows)
    for k, score_at in enumerate(sweeps(context, thetas)):
        yield suspect_circles(score_at, noise, rng, along_leading_axis=k % 2 == 0)


def defect_on_other_inputs(context: CheckContext[Pilot], noise: Noise) -> tuple[str, Defect] | None:
    """Where the rows are invented: another kind of z, in words, and a defect that shows on it.

    The defect must stay in place when θ is halved. One that moves, as a cap on θ'z does, is the concern of the
    search over θ: a large z with the given θ is no model of anyone's data.
    """
    pilot, rng = context.pilot, context.rng
    for kind, score_at in at_other_inputs(pilot, noise, rng, _swept_rows(context) // 2) if pilot.invented else ():
        centres, offsets = suspect_circles(score_at, noise, rng, along_leading_axis=False)
        if not len(centres):
            continue
        halved = ScoreAt.of(centres.score, centres.theta / 2, centres.z, centres.y, centres.precision, invented=True)
        if defect := search_for_defect(halved, offsets, rng, QUICK_SUSPECTS).defect:
            return kind, defect
    return None


def quick_search(score_at: ScoreAt, noise: Noise, rng: np.random.Generator) -> DefectSearch:
    """Within the noise's reach of the first few rows."""
    circles = circles_in_reach(score_at, noise, rng, QUICK_SWEEP, QUICK_RADII, most_columns=QUICK_SWEEP)
    return search_for_defect(*circles, rng, QUICK_SUSPECTS)


def as_fault(defect: Defect, noise: Noise, pilot: Pilot, also: str = "") -> Fault:
    """A defect, with what else there is to say of it."""

    def in_words() -> tuple[str, tuple[Location, ...]]:
        diagnosis = diagnose(defect, noise, pilot.trace, pilot.stream("explanation"))
        return f"{diagnosis.sentence} {also or f'That is at {defect.score_at.place()}.'}", diagnosis.locations

    return in_words


def unless_in_doubt(passed: Finding, context: CheckContext[Pilot], find: Callable[[ScoreAt], Fault | None]) -> Finding:
    """``passed`` with its figures, but inconclusive if ``find`` names a fault where training may or may not go."""
    pilot = context.pilot
    if (beyond := search_beyond(pilot, find, context.rng)) is not None:
        fault, locations = beyond.fault()
        message, advice = _describe(beyond, fault, pilot)
        passed = replace(passed, cause=FURTHER_OFF, locations=locations)
    elif pilot.invented and pilot.invented[0].inputs != NORMAL:
        message = (
            f"The claim holds on invented z {pilot.invented[0].inputs_in_words}. But the score is not finite "
            "at zero or below, so its domain has an edge, and the noise may carry your own rows over it."
        )
        advice = "Give sample=, or use Problem.from_data."
        passed = replace(passed, cause=EDGE_OF_DOMAIN)
    else:
        return passed
    # No larger sample would settle it.
    return replace(passed, verdict=Verdict.INCONCLUSIVE, message=message, advice=advice, shortfall=np.inf)


def searched_scope(context: CheckContext[Pilot], noise: Noise, *, further_out: bool = True) -> str:
    pilot = context.pilot
    thetas = f"searched {pilot.centres_in_words}"
    if pilot.problem.sample is not None and pilot.optimum is None and not pilot.score.is_model:
        thetas += ", where training on clean rows ends,"
    if further_out and not pilot.knows_where_training_ends:
        thetas += f" and up to {FACTORS[-1]} times as far out"
    return pilot.scope(thetas, noise, searched_rows=_swept_rows(context))


def proved_scope(pilot: Pilot, noise: Noise) -> str:
    return f"θ and rows of any value, as proved from the operations; {pilot.noise_and_sizes(noise)}"


def _swept_rows(context: CheckContext[Pilot]) -> int:
    rows = context.effort.swept_rows
    if context.pilot.noise is None:
        rows //= SHARED_OUT
    return rows // ONE_ROW_AT_A_TIME if context.pilot.score.is_slow else rows


def _describe(beyond: Beyond, fault: str, pilot: Pilot) -> tuple[str, str]:
    if beyond.safe is None:
        return (
            f"No fault shows where y is {pilot.invented[0].response}, but one does where y is {beyond.response}. "
            f"{fault} Both kinds of response were invented.",
            "Give sample=, or use Problem.from_data, so that the verdict is about your own responses.",
        )
    length = float(np.linalg.norm(beyond.safe))
    way = "up" if length >= np.linalg.norm(pilot.centres[-1].theta) else "down"
    if pilot.score.is_model:
        message = (
            "No fault shows at the starting or the trained weights. But nothing bounds the weights, and one sets in"
        )
        return f"{message} beyond a length of about {length:.2g}. {fault}", "Use entire layers, or bound the weights."
    known = "optimum=" if pilot.problem.sample is not None else "optimum= or sample="
    return (
        f"No fault shows near theta0, but nothing bounds θ, and one sets in further off. {fault} On the way "
        f"there θ is safe {way} to a length of about {length:.2g}, at {vector(beyond.safe)}.",
        f"If training ends within the safe range, give {known} to say so. Otherwise keep θ inside it (the radius "
        "option of ccsgd), or use an entire score of at most exponential growth.",
    )
