"""What it takes to follow a library that carries out each step as it is called, as NumPy and PyTorch do."""

import sys
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from itertools import takewhile
from traceback import walk_stack
from types import FrameType
from typing import Any

import numpy as np

from ..._util.location import Location
from ..._util.source import PACKAGE, TOOLS, location_at
from ..._util.trees import leaves, mapped
from .dependence import CONSTANT, Dependence, Tracer, joined
from .operations import Action, operation_named


class EagerTracer(Tracer):
    """Arrays that share memory are known by a storage. What is written to one of them counts for every entry of all."""

    def __init__(self, started_by: Callable[..., Any]) -> None:
        super().__init__()
        self.started_by = started_by.__code__  # its frame would keep every traced array alive, in a cycle
        self.kinds: dict[Hashable, set[Hashable]] = {}  # of the arrays in each storage
        self._written: dict[Hashable, Dependence] = {}

    @abstractmethod
    def followed(self, leaf: Any) -> tuple[Hashable, Dependence] | None:
        """An array's storage and its own dependence. None for what is the same at every θ and row."""

    @abstractmethod
    def kind_of(self, array: Any) -> str:
        """That of its type, as NumPy has it."""

    @abstractmethod
    def degrees_of(self, leaf: Any) -> Any:
        """Those of its entries, as an array of the library's that has its shape."""

    def follows_any(self, tree: Any) -> bool:
        return any(map(self.followed, leaves(tree)))

    def dependence_of(self, argument: Any) -> Dependence:
        if found := self.followed(argument):
            storage, own = found
            return joined([own, self._written[storage]]) if storage in self._written else own
        if not self.follows_any(argument):
            return Dependence(literal=argument)
        return joined([self.dependence_of(leaf).mixed for leaf in leaves(argument)])

    def results(
        self, name: str, function: Callable[..., Any], args: Any, kwargs: Any, kind: str
    ) -> Iterator[Dependence]:
        """The dependence of each result of a step. One that moves entries is run again, on their degrees."""
        operands = [*args, *(value for key, value in kwargs.items() if key != "out")]
        operands = leaves(operands) if name == "einsum" else operands  # PyTorch's takes its factors as a list too
        result = self.step(name, list(map(self.dependence_of, operands)), kind)
        # Whole numbers could not hold the degrees.
        moves_entries = kind in "fc" and operation_named(name).action in (Action.MOVE, Action.LOOKUP)
        if moves_entries and not (result.is_constant or self.follows_any((args[1:], kwargs))):
            for part in leaves(function(mapped(self.degrees_of, args[0]), *args[1:], **kwargs)):
                yield result.with_degree(np.asarray(part).real)
        while True:
            yield result

    def has_fixed_shape(self, action: Action | None, args: Any, kwargs: Any) -> bool:
        """Whether no value of θ or the data can change the shape of the result, as a mask or a count would."""
        others = list(filter(self.followed, leaves((args[1:], kwargs))))
        if action is Action.LOOKUP:
            return all(self.kind_of(index) != "b" for index in others)
        return bool(args) and not (others and action is Action.MOVE)

    def write(self, storage: Hashable, written: Dependence, name: str) -> None:
        if len(self.kinds[storage]) > 1:  # a write to z.imag changes z, whatever is written
            self.lose_sight(name)
        self._written[storage] = joined([written.mixed, self._written.get(storage, CONSTANT)])

    def callers(self) -> Iterator[FrameType]:
        """The frames of the traced call, the innermost first."""
        frames = (frame for frame, _ in walk_stack(sys._getframe()))
        return takewhile(lambda frame: frame.f_code is not self.started_by, frames)


def users_line(frame: FrameType) -> Location | None:
    is_users = str(frame.f_globals.get("__name__")).partition(".")[0] not in (PACKAGE, *TOOLS)
    return location_at(frame.f_code, frame.f_lasti) if is_users else None
