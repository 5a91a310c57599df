"""The search where training is known to go: θ0, the optimum and the way between them, or the end of a clean run."""

from collections.abc import Iterator
from dataclasses import replace

from ...._util.arrays import Array
from ....method.noise.base import Noise
from ....pilot.pilot import Pilot
from ....pilot.search import FACTORS, at_unusual_rows, visited_thetas
from ....results import Verdict
from ....validity.budget import CLOSE_ROWS, SLOWER
from ....validity.circles import DefectSearch, quick_search, search_for_defect, suspect_circles
from ....validity.envelope import Envelope
from ....validity.reach import Circles, circles_in_reach
from ....validity.score_at import ScoreAt
from ....validity.steepest_growth import steepest_envelope
from ...check import Check, CheckContext, Experiment, Finding

# Of the reach, for the circles that cross-check a proof. A deep network overflows on wider ones.
CROSS_CHECK = 0.25
SHARED_OUT = 4  # times fewer rows of a sample, where each family of random Ω draws its own


def defect_search(context: CheckContext[Pilot], noise: Noise) -> DefectSearch:
    """The search for a defect at this noise, which the first case to ask makes for all. A proof gets a few circles."""
    pilot = context.pilot

    def search() -> DefectSearch:
        rng, searches = pilot.stream("circles"), []
        if pilot.trace.is_entire:
            (rows,) = pilot.near_centres(rng, 1, CLOSE_ROWS)
            return replace(quick_search(rows, noise.scaled(CROSS_CHECK), rng), unresolved=0)
        for circles in _circles(replace(context, rng=rng), noise):
            searches.append(search_for_defect(*circles, rng))
            if searches[-1].defect is not None:
                return searches[-1]
        largest, threshold, unresolved = zip(
            *((one.largest, one.threshold, one.unresolved) for one in searches), strict=True
        )
        return DefectSearch(None, max(largest), max(threshold), sum(unresolved))

    return pilot.once(("circles", context.effort.name, noise), search)


def steepest_growth(context: CheckContext[Pilot], noise: Noise) -> Envelope:
    """The same for the worst envelope. Where a trace has bounded the growth, one θ is enough to describe it."""
    pilot = context.pilot

    def search() -> Envelope:
        rng, is_proved = pilot.stream("growth"), pilot.trace.settles(noise)
        thetas = (
            pilot.thetas_near_centres(rng, 1) if is_proved else visited_thetas(pilot, rng, context.effort.growth_thetas)
        )
        unusual = [at_unusual_rows(pilot, theta, rng) for theta in thetas]
        swept = () if is_proved else sweeps(replace(context, rng=rng), thetas)
        envelopes = (steepest_envelope(rows, noise, rng) for rows in (*unusual, *swept))
        return replace(max(envelopes, key=lambda found: found.severity), is_proved=is_proved)

    return pilot.once(("growth", context.effort.name, noise), search)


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
        rows = context.pilot.every_row(context.rng, swept_rows(context) // context.effort.swept_thetas)
        yield context.pilot.at(theta, rows)


def _circles(context: CheckContext[Pilot], noise: Noise) -> Iterator[Circles]:
    """Many circles about a few rows at each θ, and then the suspects among one circle about every row."""
    pilot, rng, effort = context.pilot, context.rng, context.effort
    thetas = visited_thetas(pilot, rng, effort.holomorphy_thetas)
    for theta in thetas:
        yield circles_in_reach(
            at_unusual_rows(pilot, theta, rng, effort.holomorphy_rows), noise, rng, effort.holomorphy_rows
        )
    for k, score_at in enumerate(sweeps(context, thetas)):
        yield suspect_circles(score_at, noise, rng, along_leading_axis=k % 2 == 0)


def searched_scope(context: CheckContext[Pilot], noise: Noise, *, further_out: bool = True) -> str:
    pilot = context.pilot
    thetas = f"searched {pilot.centres_in_words}"
    if pilot.problem.sample is not None and pilot.optimum is None and not pilot.score.is_model:
        thetas += ", where training on clean rows ends,"
    if further_out and not pilot.knows_where_training_ends:
        thetas += f" and up to {FACTORS[-1]} times as far out"
    return pilot.scope(thetas, noise, searched_rows=swept_rows(context))


def proved_scope(pilot: Pilot, noise: Noise) -> str:
    return f"θ and rows of any value, as proved from the operations; {pilot.noise_and_sizes(noise)}"


def swept_rows(context: CheckContext[Pilot]) -> int:
    """How many rows of a sample are searched."""
    rows = context.effort.swept_rows
    if context.pilot.noise is None:
        rows //= SHARED_OUT
    return rows // SLOWER if context.pilot.score.is_slow else rows
