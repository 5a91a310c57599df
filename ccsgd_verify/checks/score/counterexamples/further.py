"""The search where training may or may not go, for all that the problem says. A fault there leaves a claim in doubt.

That is a larger or a smaller θ if nothing bounds it, and other kinds of response or of z if the rows are invented.
"""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from ...._util.arrays import Array
from ...._util.text import vector
from ....method.noise.base import Noise
from ....pilot.invented_rows import NORMAL
from ....pilot.pilot import Pilot
from ....pilot.search import FACTORS, moved_thetas, where_defined
from ....results import Verdict
from ....validity.budget import CLOSE_ROWS
from ....validity.circles import Defect, quick_search, search_for_defect, suspect_circles
from ....validity.score_at import ScoreAt
from ....validity.steepest_growth import steepest_envelope
from ...check import Finding
from ...setting import Setting
from .explanations import diagnosis_of, growing_expression, too_fast
from .visited import swept_rows

FURTHER_OFF, EDGE_OF_DOMAIN = "a fault that training may or may not reach", "a domain with an edge"
GIVE_ROWS = "Give sample=, or use Problem.from_data, so that the verdict is about your own rows."

Fault = Callable[[], Finding]  # puts it into words: a search meets many, and only the one that it reports is worth that
# What a defect that was found about some rows does to a claim, in a sentence, or "" if it does none.
Harm = Callable[[Defect, ScoreAt], str]


def unless_in_doubt(passed: Finding, setting: Setting, harm: Harm, moment: int = 0) -> Finding:
    """``passed``, unless a fault shows. Then its figures and charts go, since they are from where there is none.

    ``moment`` is the moment of the corrected score that the claim needs, or 0.
    """
    search = _FurtherSearch(**vars(setting), harm=harm, moment=moment)
    if (doubt := search.at_other_thetas() or search.on_other_responses() or search.on_other_z()) is None:
        return passed
    return replace(doubt, verdict=Verdict.INCONCLUSIVE, evidence=setting.evidence, explain=None)


@dataclass(frozen=True)
class _FurtherSearch(Setting):
    """For what would break one claim."""

    harm: Harm
    moment: int

    def at_other_thetas(self) -> Finding | None:
        for safe, unsafe in pairwise((1, *FACTORS)):
            for way, theta in enumerate(moved_thetas(self.pilot, unsafe)):
                if fault := self._fault_at(self.pilot, theta):
                    factors = np.geomspace(safe, unsafe, 32, endpoint=False)  # to 4%
                    first = bisect_left(factors, True, lo=1, key=self._has_fault_at)
                    return _beyond(moved_thetas(self.pilot, factors[first - 1])[way], fault(), self.pilot)
        return None

    def on_other_responses(self) -> Finding | None:
        pilot = self.pilot
        # A large response may be matched only by a large θ.
        large = [*moved_thetas(pilot, FACTORS[-2])[:1], *moved_thetas(pilot, FACTORS[-1])[1:2]]
        for kind in pilot.invented[1:]:
            for theta in (pilot.centre.near(self.rng), *large):
                if fault := self._fault_at(replace(pilot, invented=(kind,)), theta):
                    return _on_another_kind(f"y is {pilot.invented[0].response}", f"y is {kind.response}", fault())
        return None

    def on_other_z(self) -> Finding | None:
        """A score may take a branch there that it otherwise never takes.

        The defect must stay in place when θ is halved. One that moves, as a cap on θ'z does, is the concern of the
        search over θ: a large z with the given θ is no model of anyone's data.
        """
        pilot, rng = self.pilot, self.rng
        if pilot.invented and pilot.invented[0].inputs != NORMAL:
            message = (
                f"The claim holds on invented z {pilot.invented[0].inputs_in_words}. But the score is not finite "
                "at zero or below, so its domain has an edge, and the noise may carry your own rows over it."
            )
            return Finding(Verdict.INCONCLUSIVE, message, GIVE_ROWS, cause=EDGE_OF_DOMAIN)
        if not pilot.invented or self.moment:
            return None
        rows = pilot.draw(rng, swept_rows(self) // 2)
        for kind, z in _other_kinds(rows.z, self.noise, rng).items():
            score_at = where_defined(pilot, pilot.centre.near(rng), replace(rows, z=z))
            if np.array_equal(z, rows.z) or not score_at:
                continue
            centres, offsets = suspect_circles(score_at, self.noise, rng, along_leading_axis=False)
            if not centres:
                continue
            halved = ScoreAt.of(centres.score, centres.theta / 2, centres, centres.precision)
            if defect := search_for_defect(halved, offsets, rng).defect:
                fault = self._diagnosed(defect, self.harm(defect, halved))
                return _on_another_kind(f"z is {NORMAL}", f"z {kind}", fault)
        return None

    def _has_fault_at(self, factor: float) -> bool:
        return any(self._fault_at(self.pilot, theta) for theta in moved_thetas(self.pilot, factor))

    def _fault_at(self, pilot: Pilot, theta: Array) -> Fault | None:
        noise, rng = self.noise, self.rng
        if not (rows := where_defined(pilot, theta, pilot.draw(rng, CLOSE_ROWS))):
            return None
        if self.moment and (steepest := steepest_envelope(rows, noise, rng)).diverges(self.moment):
            return partial(growing_expression, steepest, noise, too_fast(steepest, noise))
        defect = None if pilot.trace.is_entire else quick_search(rows, noise, rng).defect
        if defect is None or not (harm := self.harm(defect, rows)):
            return None
        return partial(self._diagnosed, defect, harm)

    def _diagnosed(self, defect: Defect, harm: str) -> Finding:
        diagnosis = diagnosis_of(self, defect)
        return Finding(Verdict.INCONCLUSIVE, f"{diagnosis.sentence} {harm}", locations=diagnosis.locations)


def _other_kinds(z: Array, noise: Noise, rng: np.random.Generator) -> dict[str, Array]:
    """A large value goes in one column only, so that few rows overflow. A noisy column never equals a code."""
    # Up to 10⁴, which is beyond the knot of a spline in an age, a blood pressure or a year.
    large = rng.choice([-1, 1, 1, 1], (len(z), 1)) * 10 ** rng.uniform(0, 4, (len(z), 1))
    chosen = rng.integers(noise.dim, size=(len(z), 1)) == np.arange(noise.dim)
    return {
        "has a large value": np.where(chosen, large, z),
        "holds codes such as 0 and 1": np.where(noise.sd > 0, z, rng.integers(-1, 5, z.shape)),
    }


def _on_another_kind(plain: str, other: str, fault: Finding) -> Finding:
    message = f"No fault shows where {plain}, but one does where {other}. {fault.message} Both kinds were invented."
    return replace(fault, message=message, advice=GIVE_ROWS, cause=FURTHER_OFF)


def _beyond(safe: Array, fault: Finding, pilot: Pilot) -> Finding:
    """A fault that sets in past the θ that is ``safe``."""
    length = float(np.linalg.norm(safe))
    if pilot.score.is_model:
        message = (
            "No fault shows at the starting or the trained weights. But nothing bounds the weights, and one sets in "
            f"beyond a length of about {length:.2g}. {fault.message}"
        )
        advice = "Use entire layers, or bound the weights."
    else:
        way = "up" if length >= np.linalg.norm(pilot.centre.theta) else "down"
        known = "optimum= or sample=" if pilot.invented else "optimum="
        message = (
            f"No fault shows near theta0, but nothing bounds θ, and one sets in further off. {fault.message} On the "
            f"way there θ is safe {way} to a length of about {length:.2g}, at {vector(safe)}."
        )
        advice = (
            f"If training ends within the safe range, give {known} to say so. Otherwise keep θ inside it (the radius "
            "option of ccsgd), or use an entire score of at most exponential growth."
        )
    return replace(fault, message=message, advice=advice, cause=FURTHER_OFF)
