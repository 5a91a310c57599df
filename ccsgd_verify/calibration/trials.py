"""The runs that a calibration is made of, and what is kept of each."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from ..harness.plan import plan
from ..harness.runner import in_processes
from ..harness.verify import verify
from ..results import Report, Verdict
from ..subjects.builtin import BUILT_IN
from ..subjects.subject import Subject
from .faulty_loops import FAULTY_LOOPS
from .faulty_scores import FAULTY_SCORES
from .hidden_faults import HIDDEN_FAULTS, SOUND_TWINS
from .networks import NETWORK_FAULTS, SOUND_NETWORKS
from .planted_errors import PLANTED_ERRORS
from .sound_loops import SOUND_LOOPS
from .sound_problems import SOUND_PROBLEMS
from .theorem_controls import THEOREM_CONTROLS
from .training_loops import SOUND_TRAINING, TRAINING_FAULTS

Part = Literal["sound", "built_in", "theorems", "faults", "power"]
Outcome = dict[str, Any]

ALPHA = 1e-3
MULTIPLES = (0.25, 0.5, 0.75, 1.0, 1.5)  # of the error that a passing run said it could detect
SOUND: dict[str, Callable[[], Subject]] = {
    **SOUND_PROBLEMS,
    **SOUND_TWINS,
    **SOUND_NETWORKS,
    **SOUND_LOOPS,
    **SOUND_TRAINING,
}
FAULTY: dict[str, Callable[[], Subject]] = {**FAULTY_SCORES, **FAULTY_LOOPS}
NAMED_FAULTS = {**HIDDEN_FAULTS, **NETWORK_FAULTS, **TRAINING_FAULTS}
# Sound runs for each seed of the other parts, which cost more or need fewer.
RUNS_PER_SEED = {"built_in": 150, "theorems": 300, "faults": 30, "power": 30}


@dataclass(frozen=True)
class Trial:
    """One subject of a catalogue, by its name, to be verified with one seed in the way that its part asks."""

    part: Part
    subject: str
    seed: int

    @property
    def key(self) -> str:
        return f"{self.part} {self.subject} {self.seed}"

    def run(self) -> Outcome:
        runners = {"sound": _sound, "built_in": _built_in, "theorems": _theorems, "faults": _fault, "power": _power}
        return runners[self.part](self.subject, self.seed)


def trials(runs: int, first_seed: int) -> list[Trial]:
    """``runs`` sound runs, each with a seed of its own, and the other parts in proportion."""
    subjects: dict[Part, list[str]] = {
        "faults": [*FAULTY, *NAMED_FAULTS, *THEOREM_CONTROLS],
        "power": list(PLANTED_ERRORS),
        "built_in": list(BUILT_IN),
        "theorems": list(BUILT_IN),
    }
    sound, planned = list(SOUND), []
    # The parts take turns, so that the journal of an unfinished calibration says something of each.
    for k in range(runs):
        planned.append(Trial("sound", sound[k % len(sound)], first_seed + k))
        for part, names in subjects.items():
            turn, waiting = divmod(k, RUNS_PER_SEED[part])
            planned += [] if waiting else [Trial(part, name, first_seed + turn) for name in names]
    return planned


# The calibration shows its own progress.
_verify = partial(verify, progress=False)


def _sound(name: str, seed: int) -> Outcome:
    return _tally(_verify(SOUND[name](), seed=seed, effort="quick", alpha=ALPHA))


def _built_in(name: str, seed: int) -> Outcome:
    return _tally(_verify(BUILT_IN[name](), seed=seed, alpha=ALPHA))


def _theorems(name: str, seed: int) -> Outcome:
    subject = BUILT_IN[name]()
    optional = [c.id for c in plan(subject, seed=seed, effort="quick", alpha=ALPHA).everything if c.check.optional]
    return _tally(_verify(subject, checks=optional, seed=seed, effort="quick", alpha=ALPHA))


def _fault(name: str, seed: int) -> Outcome:
    """The first check that fails. The exact ones come first in every suite, and later ones are not run."""
    if name in NAMED_FAULTS:
        return _hidden_fault(name, seed)
    build, check = THEOREM_CONTROLS.get(name) or (FAULTY[name], None)
    planned = plan(build(), seed=seed, effort="standard", alpha=ALPHA, checks=check)
    results = in_processes(planned.cases, 1)
    return {"found by": next((result.check for result in results if result.verdict is Verdict.FAIL), None)}


def _hidden_fault(name: str, seed: int) -> Outcome:
    """Found only if its own check gives the verdict that is due, for the right reason."""
    fault = NAMED_FAULTS[name]
    results = _verify(fault.make(True), checks=fault.check, seed=seed, alpha=ALPHA).results
    found = any(result.verdict is fault.verdict and fault.words in result.message for result in results)
    return {"found by": fault.check if found else None}


def _power(name: str, seed: int) -> Outcome:
    """Plants multiples of the detectable error that one seed states, and looks for them with another."""
    check = name.split("/")[0]
    (stated,) = _verify(PLANTED_ERRORS[name](0.0), checks=check, seed=2 * seed, effort="quick").results
    if stated.verdict is not Verdict.PASS or stated.detectable is None:
        return {"found": None}
    planted = (PLANTED_ERRORS[name](multiple * stated.detectable) for multiple in MULTIPLES)
    reports = (_verify(problem, checks=check, seed=2 * seed + 1, effort="quick") for problem in planted)
    return {"found": [report.verdict is Verdict.FAIL for report in reports]}


def _tally(report: Report) -> Outcome:
    """What is kept of a sound subject's run: the cases that did not pass, and how many first stages rejected."""
    looks = [stage for result in report.results for stage in result.stages if not stage.confirming]
    return {
        "failed": [result.case_id for result in report.results if result.failed_unexpectedly],
        "inconclusive": [result.case_id for result in report.results if result.verdict is Verdict.INCONCLUSIVE],
        "looks": len(looks),
        "rejections": sum(stage.rejected for stage in looks),
    }
