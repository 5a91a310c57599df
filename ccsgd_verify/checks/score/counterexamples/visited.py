"""The search where training is known to go: θ0, the optimum and the way between them, or the end of a clean run."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ...._util.arrays import Array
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
from ...setting import Setting

# Of the reach, for the circles that cross-check a proof. A deep network overflows on wider ones.
CROSS_CHECK = 0.25
SHARED_OUT = 4  # times fewer rows of a sample, where each family of random Ω draws its own


def defect_search(setting: Setting) -> DefectSearch:
    """The search for a defect at this noise, which the first case to ask makes for all. A proof gets a few circles."""
    pilot, noise = setting.pilot, setting.noise

    def search(rng: np.random.Generator) -> DefectSearch:
        if pilot.trace.is_entire:
            (theta,) = pilot.thetas_near_centres(rng, 1)
            rows = pilot.score_at(theta, rng, CLOSE_ROWS)
            return replace(quick_search(rows, noise.scaled(CROSS_CHECK), rng), unresolved=0)
        largest, threshold, unresolved = 0.0, 0.0, 0
        for circles in _circles(replace(setting, rng=rng)):
            found = search_for_defect(*circles, rng)
            if found.defect is not None:
                return found
            largest, threshold = max(largest, found.largest), max(threshold, found.threshold)
            unresolved += found.unresolved
        return DefectSearch(None, largest, threshold, unresolved)

    return pilot.once("circles", search, setting.effort, noise)


def steepest_growth(setting: Setting) -> Envelope:
    """The same for the worst envelope. Where a trace has bounded the growth, one θ is enough to describe it."""
    pilot, noise = setting.pilot, setting.noise

    def search(rng: np.random.Generator) -> Envelope:
        if pilot.trace.settles(noise):
            (theta,) = pilot.thetas_near_centres(rng, 1)
            steepest = steepest_envelope(at_unusual_rows(pilot, theta, rng), noise, rng)
            return replace(steepest, proved_order=int(pilot.trace.order))
        thetas = visited_thetas(pilot, rng, setting.effort.searched_thetas)
        unusual = [at_unusual_rows(pilot, theta, rng) for theta in thetas]
        swept = sweeps(replace(setting, rng=rng), thetas)
        envelopes = (steepest_envelope(rows, noise, rng) for rows in (*unusual, *swept))
        return max(envelopes, key=lambda found: found.severity)

    return pilot.once("growth", search, setting.effort, noise)


def design_sparingly(check: Check, context: CheckContext[Pilot]) -> Finding | Experiment:
    """The check's design. Once an exact check has failed, no sample can save the verdict, so little is spent."""
    design, pilot = check.design(context), context.pilot
    if isinstance(design, Finding) or pilot.noise is None:
        return design
    setting, expected = Setting.of(context, pilot.noise), pilot.problem.expected_failures
    if "holomorphy" not in expected and defect_search(setting).defect is not None:
        failed = "holomorphy"
    elif "growth" not in expected and steepest_growth(setting).diverges(2):
        failed = "growth"
    else:
        return design
    if pilot.score.is_slow and not pilot.score.is_model:
        message = f"Not run, because {failed} fails and the score takes one row at a time."
        return Finding(Verdict.SKIPPED, message, f"It runs once {failed} passes, or is listed under expected_failures.")
    design.largest_size = design.first_size
    return design


def sweeps(setting: Setting, thetas: list[Array]) -> Iterator[ScoreAt]:
    """The score on every row of a data set, or on many rows of a sample, at the first few ``thetas``."""
    pilot, count = setting.pilot, setting.effort.swept_thetas
    for theta in thetas[:count]:
        yield pilot.at(theta, pilot.every_row(setting.rng, swept_rows(setting) // count))


def _circles(setting: Setting) -> Iterator[Circles]:
    """Many circles about a few rows at each θ, and then the suspects among one circle about every row."""
    pilot, rng, rows = setting.pilot, setting.rng, setting.effort.holomorphy_rows
    thetas = visited_thetas(pilot, rng, setting.effort.holomorphy_thetas)
    for theta in thetas:
        yield circles_in_reach(at_unusual_rows(pilot, theta, rng, rows), setting.noise, rng, rows)
    for k, score_at in enumerate(sweeps(setting, thetas)):
        yield suspect_circles(score_at, setting.noise, rng, along_leading_axis=k % 2 == 0)


def searched_scope(setting: Setting, *, further_out: bool = True) -> str:
    pilot = setting.pilot
    thetas = f"searched {pilot.centres_in_words}"
    if not pilot.invented and pilot.optimum is None and not pilot.score.is_model:
        thetas += ", where training on clean rows ends,"
    if further_out and not pilot.knows_where_training_ends:
        thetas += f" and up to {FACTORS[-1]} times as far out"
    return pilot.scope(thetas, setting.noise, searched_rows=swept_rows(setting))


def proved_scope(setting: Setting) -> str:
    return f"θ and rows of any value, as proved from the operations; {setting.pilot.noise_and_sizes(setting.noise)}"


def swept_rows(setting: Setting) -> int:
    """How many rows of a sample are searched."""
    rows = setting.effort.swept_rows
    if setting.pilot.noise is None:
        rows //= SHARED_OUT
    return rows // SLOWER if setting.pilot.score.is_slow else rows
