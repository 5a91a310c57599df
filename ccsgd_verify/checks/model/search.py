"""The search for a defect in a model's loss, which is made once and read by several checks.

If the loss is entire in z at every θ, so is its gradient in θ. So no gradient is needed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..._util.arrays import Array
from ...analysis.circles import Defect, DefectSearch, search_for_defect
from ...analysis.model_pilot import ModelPilot
from ...analysis.offending_layers import Offender, blaming
from ...analysis.reach import Circles, circles_in_reach
from ...analysis.score_at import ScoreAt
from ...analysis.screening import suspect_circles
from ...analysis.search import at_unusual_rows
from ...method.noise.base import Noise
from ...results import Verdict
from ...results.causes import NOT_HOLOMORPHIC
from ..check import CheckContext, Finding
from ..effort import Effort
from ..noises import full_noise
from ..score.shared.counterexamples import quick_defect

ROWS = 128  # that get circles at each θ
MOST_SUSPECTS = 8  # circles that do not clear at first, and are examined with more points
# A deep network grows so fast that the widest circles may not settle. They are then drawn so much smaller.
NARROWER = 0.75
FACTORS = (2, 4, 16, 64)  # by which the trained weights are multiplied, when nothing bounds them


@dataclass(frozen=True)
class Fault:
    """A defect, the weights at which it shows, in words, and the operations that cause it."""

    defect: Defect
    weights: str
    offenders: list[Offender]

    def finding(self, verdict: Verdict, message: str, figures: Finding | None = None) -> Finding:
        """``message``, followed by the offenders. The figures and charts of another finding may be kept."""
        named = blaming(message, self.offenders)
        return replace(
            figures or Finding(verdict, ""),
            verdict=verdict,
            message=named.message,
            advice=named.advice,
            cause=NOT_HOLOMORPHIC,
            locations=named.locations,
            shortfall=np.inf,
        )


@dataclass(frozen=True)
class Search:
    """What the circles showed.

    Attributes
    ----------
    scope
        What was searched, in a line.
    fault
        A defect at weights that training passes through.
    further_out
        A defect at larger weights, which longer training may reach.
    clear
        The searches that found none.
    reach
        The share of the usual reach that the circles covered.
    """

    scope: str
    fault: Fault | None = None
    further_out: Fault | None = None
    clear: tuple[DefectSearch, ...] = ()
    reach: float = 1.0

    @property
    def unresolved(self) -> int:
        return sum(search.unresolved for search in self.clear)

    def unless_in_doubt(self, finding: Finding) -> Finding:
        """A pass becomes inconclusive if larger weights would bring a defect into reach."""
        if finding.verdict is not Verdict.PASS or self.further_out is None:
            return finding
        message = (
            "No fault shows at the starting or the trained weights. But nothing bounds the weights, and one sets in "
            f"at {self.further_out.weights}."
        )
        return self.further_out.finding(Verdict.INCONCLUSIVE, message, finding)


def search_of(context: CheckContext[ModelPilot]) -> tuple[Search, Noise]:
    """The search at this effort, which the first check to ask for it makes, and the noise that it used."""
    noise = full_noise(context.about(context.pilot.losses))
    pilot, effort = context.pilot, context.effort
    return pilot.losses.once(("circles", effort.name), lambda: _search(pilot, noise, effort)), noise


def _search(pilot: ModelPilot, noise: Noise, effort: Effort) -> Search:
    rng = pilot.losses.stream("circles")
    weights = "the starting and the trained weights" + ("" if pilot.has_optimum else f", and {FACTORS[-1]} times those")
    scope = pilot.scope(weights, searched_rows=effort.swept_rows)

    clear, reach = [], 1.0
    for words, (centres, offsets) in _circles(pilot, effort, noise, rng):
        search = search_for_defect(centres, reach * offsets, rng, MOST_SUSPECTS)
        if search.unresolved and reach == 1 and noise.is_gaussian:
            reach = NARROWER
            search = search_for_defect(centres, reach * offsets, rng, MOST_SUSPECTS)
        if search.defect is not None:
            return Search(scope, Fault(search.defect, words, pilot.offenders_at(centres.theta, search.defect)))
        clear.append(search)
    return Search(scope, None, None if pilot.has_optimum else _further_out(pilot, noise, rng), tuple(clear), reach)


def _circles(
    pilot: ModelPilot, effort: Effort, noise: Noise, rng: np.random.Generator
) -> Iterator[tuple[str, Circles]]:
    """Many circles about a few rows at each θ, and then the suspects among one circle about every row."""
    visited = pilot.visited(rng)
    for words, theta in visited.items():
        rows = at_unusual_rows(pilot.losses, theta, rng, ROWS)
        yield words, circles_in_reach(rows, noise, rng, sweep=effort.holomorphy_rows)
    words, theta = next(iter(visited.items()))
    rows = _many_rows(pilot, theta, effort.swept_rows, rng)
    suspects, centres, offsets = suspect_circles(rows, noise, rng, along_leading_axis=False)
    if len(suspects):
        yield words, (centres, offsets)


def _many_rows(pilot: ModelPilot, theta: Array, count: int, rng: np.random.Generator) -> ScoreAt:
    """Every row if there are no more than ``count``, and otherwise the most unusual half and a random half."""
    assert pilot.losses.unusual is not None
    rarest_first = np.argsort(-pilot.losses.unusual.rarity)
    others = rng.permutation(rarest_first[count // 2 :])
    return pilot.losses.at_positions(theta, np.append(rarest_first[: count // 2], others)[:count])


def _further_out(pilot: ModelPilot, noise: Noise, rng: np.random.Generator) -> Fault | None:
    """A fault at the least multiple of the trained weights that shows one."""
    for factor in FACTORS:
        theta = factor * pilot.trained
        # At such weights rounding may pass for a defect, so an operation must be found that accounts for it.
        defect = quick_defect(pilot.losses.score_at(theta, rng, ROWS), noise, rng)
        if defect is not None and (found := pilot.offenders_at(theta, defect)):
            return Fault(defect, f"{factor} times the trained ones", found)
    return None
