"""Names every operation of a model that has no entire extension. It explains a fault, and never decides a verdict.

Two passes, at some rows and just beside them, show which inputs of each operation the noise moves. The operation is
then run alone, with those inputs on circles. So one offender hides no later one, even if it refuses complex input,
and a ReLU that acts on weights or on an error-free column is not accused.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._util.arrays import Array, take
from .._util.fourier import not_holomorphic
from .._util.precision import DOUBLE, SINGLE
from .._util.source import location_at, where_raised
from .._util.text import describe_error
from ..method.adapter import ScoreError
from ..models.model import Model, Operation
from ..results import Location
from ..results.causes import NOT_HOLOMORPHIC
from .entire_replacements import CONJUGATES, GENERAL_ADVICE, NO_COMPLEX_VERSION, NOT_ENTIRE, known_operation

ROWS = 4
NUDGE = 1e-3  # of the offsets, for the second pass; it shows in single precision too
TURNS = np.exp(2j * np.pi * (np.arange(96) + 0.3) / 96)
TINY = 1e-4  # of an input's size: a circle that fails though it is this small has a conjugate on it
# A circle that holds 0 and ±iπ, and so the kinks, poles and branch points of the usual activations.
WIDE_CENTRE, WIDE_RADIUS = 0.3, 4.0
MOST_GROWTH = 1e10  # an exponential that grows more on a circle has frequencies that the points alias
MOST_NAMED = 6  # offenders in one message, besides the first of each kind


@dataclass(frozen=True)
class Offender:
    """An operation, and its ``fault`` in words such as "has a kink"."""

    operation: Operation
    fault: str

    @property
    def location(self) -> Location:
        """Its line, or else its layer."""
        if self.operation.source is None:
            return Location(self.operation.layer or "the loss", expression=self.operation.name)
        return location_at(*self.operation.source)

    def __str__(self) -> str:
        operation, known = self.operation, known_operation(self.operation.name)
        fault = self.fault if known is None else known.fault
        if operation.source is None and operation.layer.startswith("layer"):
            return f"{operation.layer} {fault}"
        name = operation.name if known is None else known.title
        layer = f" in {operation.layer}" if operation.layer else ""
        return f"{name}{layer} {fault}" + ("" if operation.source is None else f" ({self.location})")


def offenders(model: Model, theta: Array, z: Array, y: Array | None, offsets: Array) -> list[Offender]:
    """One for each place in the code, in order. ``offsets`` are complex moves of the rows z, of the noise's size."""
    z, y, offsets = z[:ROWS].real, take(y, slice(ROWS)), offsets[:ROWS]
    try:
        here, beside = (model.operations(theta, z + share * (offsets.real + offsets.imag), y) for share in (0, NUDGE))
    except Exception:  # the verdict stands without the names
        return []
    found: dict[object, Offender] = {}
    for operation, moved in zip(here, beside, strict=False):
        if (fault := _fault(operation, moved)) is None:
            continue
        offender = Offender(operation, fault)
        place = operation.layer, offender.location.place
        # In relu(h.real) the fault is better put down to relu, and in where(h.real > 0, …) to the comparison.
        if place not in found or (known_operation(operation.name) and not known_operation(found[place].operation.name)):
            found[place] = offender
    return list(found.values())


def blaming(opening: str, found: Sequence[Offender]) -> ScoreError:
    """A sentence on a fault, followed by the offenders, with their places and what to put there."""
    if not found:
        return ScoreError(opening, GENERAL_ADVICE)
    # However many there are, every kind is named once.
    first_of_each_kind = {offender.operation.name: place for place, offender in reversed(list(enumerate(found)))}
    shown = sorted({*first_of_each_kind.values(), *range(min(len(found), MOST_NAMED))})
    clauses = [str(found[place]) for place in shown]
    if len(shown) < len(found):
        clauses.append(f"and {len(found) - len(shown)} more of these")
    known = [known_operation(offender.operation.name) for offender in found]
    advice = dict.fromkeys(GENERAL_ADVICE if entry is None else entry.advice for entry in known)
    locations = tuple(offender.location for offender in found)
    return ScoreError(f"{opening} At fault: {'; '.join(clauses)}.", " ".join(advice), locations, NOT_HOLOMORPHIC)


def not_run_on_complex(error: Exception, found: Sequence[Offender]) -> ScoreError:
    """For a model that works on real input, and raised ``error`` on complex input."""
    if found:
        return blaming("The model is not holomorphic, and cannot be run on complex input.", found)
    message = f"The model works on real input, but on complex input it raised {describe_error(error)}."
    return ScoreError(message, GENERAL_ADVICE, where_raised(error))


def _fault(operation: Operation, moved: Operation) -> str | None:
    """What is wrong with an operation, in words. ``moved`` is the same one in the pass beside the rows."""
    changes = _changes(operation, moved)
    if not any(change.any() for change in changes):
        return None
    fault = _fault_alone(operation, changes)
    # A layer may rightly split its input into real and imaginary parts, and put them together again.
    is_split = fault == CONJUGATES or not any(map(np.iscomplexobj, operation.inputs))
    if fault and is_split and operation.within is not None and moved.within is not None:
        whole = operation.within
        return fault if _fault_alone(whole, _changes(whole, moved.within), wide=False) else None
    return fault


def _changes(operation: Operation, moved: Operation) -> list[Array]:
    """How far the offsets move each input, to first order."""
    if [value.shape for value in operation.inputs] != [value.shape for value in moved.inputs]:
        return []  # the two passes took different branches
    return [np.nan_to_num(there - here) / NUDGE for here, there in zip(operation.inputs, moved.inputs, strict=True)]


def _fault_alone(operation: Operation, changes: Sequence[Array], *, wide: bool = True) -> str | None:
    """Runs the operation on a tiny circle, on one of the noise's size and, if ``wide``, on a wide one about zero."""
    inputs = operation.inputs
    largest = max((float(np.abs(change).max(initial=0)) for change in changes), default=0) or 1.0
    size = max(float(np.abs(value[change != 0]).max(initial=1)) for value, change in zip(inputs, changes, strict=True))
    centred = [np.where(change != 0, WIDE_CENTRE, value) for value, change in zip(inputs, changes, strict=True)]
    try:
        if _fails_on_circle(operation, inputs, [TINY * size * change / largest for change in changes]):
            return CONJUGATES
        if _fails_on_circle(operation, inputs, changes):
            return NOT_ENTIRE
        if wide and _fails_on_circle(operation, centred, [WIDE_RADIUS * change / largest for change in changes]):
            return NOT_ENTIRE
    except Exception:
        return NO_COMPLEX_VERSION
    return None


def _fails_on_circle(operation: Operation, centres: Sequence[Array], radii: Sequence[Array]) -> bool:
    """Whether some result has negative Fourier frequencies round the circle, which no holomorphic function has."""

    def at(turn: complex) -> Array:
        pairs = zip(centres, radii, strict=True)
        return operation.run([centre + turn * radius if radius.any() else centre for centre, radius in pairs])

    values = np.array([at(turn) for turn in TURNS])
    in_single = np.array_equal(values, values.astype(np.complex64), equal_nan=True)
    tame = np.abs(values).max(axis=0) < MOST_GROWTH * (1 + np.abs(at(0j)))
    return bool((not_holomorphic(values, SINGLE / 100 if in_single else DOUBLE) & tame).any())
