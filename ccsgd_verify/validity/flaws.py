"""The words for each way in which a function fails to be entire, and for what to do about it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from .._util.location import Location
from .._util.text import listed
from ..method.adapter import MOST_PLACES, ScoreError
from ..method.scores import FOR_LOGISTIC
from ..results.causes import NOT_HOLOMORPHIC
from .trace.dependence import Trace
from .trace.operations import GENERAL_ADVICE

MOST_LAYERS = 6  # in one message, besides the first of each kind


@dataclass(frozen=True)
class Diagnosis:
    """What is wrong and where, and what to do. ``is_approximate`` is as in a ``Flaw``."""

    sentence: str
    advice: str
    locations: tuple[Location, ...] = ()
    is_approximate: bool = False

    def refusal(self, opening: str = "") -> ScoreError:
        return ScoreError(f"{opening} {self.sentence}".strip(), self.advice, self.locations, NOT_HOLOMORPHIC)


@dataclass(frozen=True)
class Flaw:
    """What an expression or the whole score does wrong, where to look if that is not known, and what to do.

    If it ``is_approximate``, the correction holds near each row, and its bias may be too small to care about.
    """

    what: str
    suspects: str
    remedy: str
    is_approximate: bool = False
    outcome: str = "{} is not entire"

    def at(self, locations: Sequence[Location]) -> Diagnosis:
        """This flaw in the expressions that have it, if they were found, with the first one in the lead."""
        subject, score = (locations[0].as_subject, "the score") if locations else ("The score", "it")
        sentence = f"{subject} {self.what}, so {self.outcome.format(score)}."
        if others := locations[1:][:MOST_PLACES]:
            sentence += f" It is broken at {listed(list(map(str, others)))} too."
        advice = self.remedy if locations and locations[0].expression else f"{self.suspects} {self.remedy}"
        return Diagnosis(sentence, advice, tuple(locations), self.is_approximate)


DROPPED = Flaw(
    "makes real numbers of complex ones: the imaginary part is dropped",
    "Look for float(), .real, dtype=float, the math module or a float buffer.",
    "Keep whatever depends on z complex: leave out casts and .real, call NumPy's functions in place of math's, and "
    "create buffers with dtype=z.dtype.",
)
NOWHERE_SMOOTH = Flaw(
    "is not complex-differentiable, even close to z",
    "Look for abs, sign, conj, np.linalg.norm, np.vdot or .real applied to something that depends on z.",
    "Write r**2 for abs(r)**2, (r * r).sum(-1) for a squared norm, and (z * theta).sum(-1) for vdot or vecdot. An "
    "absolute value or a sign of a noisy quantity cannot be corrected this way: use a smooth loss, such as the square.",
)
KINK = Flaw(
    "has a kink within the noise's reach",
    "Look for np.maximum, np.clip, np.where or a comparison on something that depends on z.",
    "Remove the guard, move it out of the noise's reach, or use a smooth loss: ReLU, hinge and Huber functions cannot "
    "be corrected exactly.",
    is_approximate=True,
)
STEP = replace(KINK, what="has a jump within the noise's reach")
EDGE = Flaw(
    "is not defined for all the real values that the noise reaches, and has a branch cut beyond the edge of its domain",
    "Look for log, sqrt or a fractional power of something that depends on z.",
    "Use a polynomial or an exponential in its place. If the error is additive on the transformed scale, transform the "
    "column first and give the noise on that scale.",
    is_approximate=True,
)
CUT = Flaw(
    "has a branch cut or another singularity off the real axis",
    "Look for log, sqrt, arctan or a fractional power of something that depends on z; softplus has one too.",
    "Use an entire function in its place: polynomials, exp, sin and cos are entire.",
    is_approximate=True,
)
POLE = Flaw(
    "has a pole",
    "Look for a division by something that depends on z, as in the logistic function, tanh or a probit likelihood.",
    f"For an exact correction use a function without poles, built from polynomials, exp, sin and cos. {FOR_LOGISTIC}",
    is_approximate=True,
)
ROUNDING = Flaw(
    "loses precision on complex numbers",
    "Look for a tiny number that is added to a large one, a difference of nearly equal numbers, or a narrow dtype.",
    "Avoid the rounding: stay in double precision, and rescale or use a short series so that nothing cancels. NumPy's "
    "log1p loses digits near 0 on complex numbers, though not on real ones.",
    outcome="the correction is not exact",  # the function as written may be entire
)


def blaming(opening: str, trace: Trace) -> Diagnosis:
    """A sentence on a model's fault, followed by every step of it that is not entire."""
    if not (suspects := trace.suspects):
        return Diagnosis(opening, GENERAL_ADVICE)
    first_of_each_kind = {suspect.name: place for place, suspect in reversed(list(enumerate(suspects)))}
    shown = sorted({*first_of_each_kind.values(), *range(min(len(suspects), MOST_LAYERS))})
    clauses = [str(suspects[place]) for place in shown]
    if len(shown) < len(suspects):
        clauses.append(f"and {len(suspects) - len(shown)} more of these")
    advice = " ".join(dict.fromkeys(suspect.advice for suspect in suspects))
    locations = tuple(suspect.place for suspect in suspects)
    return Diagnosis(f"{opening} At fault: {'; '.join(clauses)}.", advice, locations, not trace.may_conjugate)
