"""How the noise moves a value, how each kind of operation passes that on, and what a whole call then proves."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from ..._util.arrays import Array
from ..._util.location import Location
from ...method.noise.base import Noise
from .operations import CONJUGATES, GENERAL_ADVICE, UNSEEN, Action, operation_named

ANY_DEGREE = 1e6  # stands for the degree of a polynomial, such as a product along an axis, that is only known to be one


@dataclass(frozen=True)
class Suspect:
    """A step that stands in the way of a proof. ``layer`` is such as "layer 1 (ReLU)", in a PyTorch module."""

    name: str
    location: Location | None = None
    layer: str = ""
    fault: str = UNSEEN
    advice: str = GENERAL_ADVICE

    @property
    def place(self) -> Location:
        """Its line, or else its layer."""
        return self.location or Location(self.layer or "the loss", expression=self.name)

    def __str__(self) -> str:
        if self.location is None and self.layer.startswith("layer"):
            return f"{self.layer} {self.fault}"
        layer = f" in {self.layer}" if self.layer else ""
        return f"{self.name}{layer} {self.fault}" + (f" ({self.location})" if self.location else "")


class Dependence(NamedTuple):  # a trace makes dozens, and a frozen dataclass is slow to make
    """How the noise moves the entries of an array.

    Attributes
    ----------
    degree
        Broadcasts to the array's shape. It is 0 for a constant entry, k for a polynomial of degree k at most, infinite
        for any other entire function, and NaN for what is not known to be entire.
    order
        No entry grows faster than exp(c‖z‖^order).
    real_part
        The step, if any, that took a real part or a conjugate. That keeps the mean of an entire function, but only for
        as long as linear steps follow.
    has_zeros
        Whether a moving entry may vanish. An exponential does not, so its reciprocal is entire.
    suspects
        The steps through which an entry is not known to be entire.
    literal
        The array's values, if they are the same for every θ and row and are at hand.
    """

    degree: Any = 0.0
    order: float = 0.0
    real_part: Suspect | None = None
    has_zeros: bool = False
    suspects: frozenset[Suspect] = frozenset()
    literal: Any = None

    @property
    def moves(self) -> bool:
        """Whether some entry is a function of the noise that is entire, or has the mean of one."""
        return bool(np.count_nonzero(self.degree > 0))  # np.any takes several times as long

    @property
    def is_constant(self) -> bool:
        return not np.count_nonzero(self.degree)

    @property
    def mixed(self) -> "Dependence":
        """What holds for any one of the entries, whatever its place."""
        return self._replace(degree=np.asarray(self.degree).max(initial=0))

    def with_degree(self, degree: Any) -> "Dependence":
        """That of some of the entries, in other places."""
        if not np.count_nonzero(degree > 0):
            return Dependence(degree, suspects=self.suspects) if np.count_nonzero(degree) else CONSTANT
        return self._replace(degree=degree, order=self.order if np.isinf(degree).any() else 0.0, literal=None)


CONSTANT, UNKNOWN = Dependence(), Dependence(np.nan)


def joined(operands: Sequence[Dependence], combine: Any = np.maximum) -> Dependence:
    """What holds for any of the operands, entry by entry. With ``np.add``, it holds for their product."""
    degrees, orders, real_parts, have_zeros, suspects, _ = zip(*operands, strict=True)
    real_part = next(filter(None, real_parts), None)
    return Dependence(reduce(combine, degrees), max(orders), real_part, any(have_zeros), frozenset().union(*suspects))


@dataclass(frozen=True)
class Trace:
    """What one call, or a few, showed of a function. It is entire if there are no ``suspects``.

    ``degree`` and ``order`` bound its growth, as in a ``Dependence``. If it ``is_opaque``, some values went out of
    sight, so that other rows may take other steps.
    """

    suspects: tuple[Suspect, ...] = ()
    degree: float = 0.0
    order: float = 0.0
    is_opaque: bool = False

    @property
    def is_entire(self) -> bool:
        return not self.suspects

    @property
    def may_conjugate(self) -> bool:
        return any(suspect.fault == CONJUGATES for suspect in self.suspects)

    def settles(self, noise: Noise) -> bool:
        """Whether it proves the correction exact, with every moment finite, however large this kind of noise is."""
        return self.is_entire and self.order < noise.order

    def __add__(self, other: "Trace") -> "Trace":
        suspects = tuple(dict.fromkeys(self.suspects + other.suspects))
        degree, order = max(self.degree, other.degree), max(self.order, other.order)
        return Trace(suspects, degree, order, self.is_opaque or other.is_opaque)


class Tracer(ABC):
    """Applies the rules to the steps of one call. A subclass feeds it the steps of one library."""

    def __init__(self) -> None:
        self.suspects: dict[object, Suspect] = {}
        self.is_opaque = False

    @abstractmethod
    def place(self, name: str) -> Suspect:
        """The step that is being taken, under the name that the user knows it by."""

    def step(self, name: str, operands: Sequence[Dependence], kind: str) -> Dependence:
        """The dependence of a result, whose type has the NumPy ``kind``. One that only moves entries is ``mixed``."""
        operation = operation_named(name)
        if operation.action is Action.COPY:
            operands = operands[:1]
        if operation.action is Action.SHAPE or all(operand.is_constant for operand in operands):
            return CONSTANT
        if operation.action is not None and not any(operand.moves for operand in operands):
            return joined([operand.mixed for operand in operands])  # an earlier suspect is to blame
        if operation.action is None or kind not in "fc":
            return self._accused(self._suspect(name), operands)

        if kind == "f" or operation.action is Action.REAL_PART:
            operands = [self._real_part(operand, name) for operand in operands]
        elif operation.action is Action.HERMITIAN:
            operands = [self._real_part(operands[0], name), *operands[1:]]
        if (result := _entire(operation.action, operands)) is None:
            return self._accused(self._suspect(name), operands)
        if result.real_part is not None and not _is_linear(operation.action, operands):
            return self._accused(result.real_part, operands)
        return result

    def lose_sight(self, name: str) -> None:
        """Notes a step that hands a value, which depends on θ or the data, to code that is not traced."""
        self.is_opaque = True
        self._accused(self._suspect(name), [])

    def trace_of(self, result: Dependence) -> Trace:
        """A suspect whose value does not reach the result is no obstacle."""
        degree = float(result.mixed.degree)
        if self.is_opaque or (np.isnan(degree) and not result.suspects):
            return self.unfinished()
        reaching = (suspect for suspect in self.suspects.values() if suspect in result.suspects)
        return Trace(tuple(reaching)) if np.isnan(degree) else Trace((), degree, result.order)

    def unfinished(self) -> Trace:
        """The trace of a call that could not be followed to its end."""
        return Trace(tuple(self.suspects.values()) or (Suspect("code that cannot be traced"),), is_opaque=True)

    def _suspect(self, name: str) -> Suspect:
        found = self.place(name)
        known = operation_named(found.name)
        if known.action is not None or not known.title:  # the user's name for it says nothing more
            known = replace(operation_named(name), title=found.name)
        return replace(found, name=known.title, fault=known.fault, advice=known.advice)

    def _accused(self, suspect: Suspect, operands: Sequence[Dependence]) -> Dependence:
        first_there = self.suspects.setdefault((suspect.layer, suspect.place.place), suspect)
        return Dependence(np.nan, suspects=frozenset([first_there]).union(*(one.suspects for one in operands)))

    def _real_part(self, operand: Dependence, name: str) -> Dependence:
        if operand.real_part is not None or not operand.moves:
            return operand
        return operand._replace(real_part=replace(self.place(name), fault=CONJUGATES), has_zeros=True)


def _entire(action: Action, operands: Sequence[Dependence]) -> Dependence | None:
    """The result of an operation on entire operands, or None if that may not be entire."""
    match action:
        case Action.COPY | Action.REAL_PART:
            return operands[0]
        case Action.SUM:
            return joined(operands)._replace(has_zeros=True)
        case Action.PRODUCT:
            return joined(operands, np.add)
        case Action.SQUARE:
            return joined([*operands, *operands], np.add)
        case Action.QUOTIENT | Action.RECIPROCAL:
            divisors = operands[1:] if action is Action.QUOTIENT else operands
            return None if joined(divisors).has_zeros else joined(operands, np.add)
        case Action.POWER:
            return _power(*operands[:2])
        case Action.EXPONENTIAL:
            return _exponential(joined(operands))
        case Action.SINE | Action.ERROR_FUNCTION:
            factors = [joined(operands)] * (1 if action is Action.SINE else 2)
            return _exponential(joined(factors, np.add))._replace(has_zeros=True)
        case Action.EXPONENTIAL_SUM:
            return _entire(Action.SINE, [operand.mixed for operand in operands])
        case Action.SOLVE if not operands[0].is_constant:
            return None

    mixed = [operand.mixed for operand in operands]
    result = joined(mixed, np.add if action in (Action.CONTRACTION, Action.HERMITIAN) else np.maximum)
    if action in (Action.MOVE, Action.LOOKUP):
        return result
    return result._replace(degree=result.degree * (ANY_DEGREE if action is Action.POLYNOMIAL else 1), has_zeros=True)


def _exponential(exponent: Dependence) -> Dependence:
    degree = exponent.degree
    order = np.fmax.reduce(degree, axis=None, initial=0)
    return exponent._replace(degree=np.where(degree > 0, np.inf, degree), order=order, has_zeros=False)


def _power(base: Dependence, exponent: Dependence) -> Dependence | None:
    if base.is_constant:
        return _exponential(exponent)
    if exponent.literal is None:
        return None
    powers: Array = np.asarray(exponent.literal)
    if (powers != np.round(powers.real)).any() or (base.has_zeros and (powers.real < 0).any()):
        return None
    return base.with_degree(np.where(powers == 0, 0, base.degree) * np.abs(powers))


def _is_linear(action: Action, operands: Sequence[Dependence]) -> bool:
    """Whether the operation is affine in its moving operands, so that a real part keeps its mean."""
    if action in (Action.PRODUCT, Action.CONTRACTION, Action.HERMITIAN):
        return sum(operand.moves for operand in operands) == 1
    if action is Action.QUOTIENT:
        return not joined(operands[1:]).moves
    return action in (Action.COPY, Action.REAL_PART, Action.SUM, Action.MOVE, Action.LOOKUP, Action.TOTAL, Action.SOLVE)
