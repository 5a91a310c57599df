"""Traces a NumPy score, by calling it on arrays that report each operation.

NumPy hands most operations to such an array's own methods. It does not do so for ``np.asarray`` or ``np.zeros``, so
while a score is traced those names give stand-ins, in the tracing thread alone.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from threading import RLock
from types import ModuleType
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from scipy import special

from ..._util.arrays import Array, take
from ..._util.quiet import quietly
from ..._util.trees import leaves, mapped
from ...calling.form import off_zero
from ...calling.rules import agree, precision_of
from ...method.adapter import Form, Score, ScoreFunction
from .dependence import CONSTANT, Dependence, Suspect, Trace
from .eager import EagerTracer, users_line
from .operations import NOT_LISTED, Action, operation_named

CONVERTERS = ("array", "asarray", "asanyarray", "ascontiguousarray", "full")
BUFFERS = ("zeros", "ones", "empty")
STACKERS: dict[str, Callable[..., Any]] = {"c_": np.column_stack, "r_": np.hstack}
RENAMED = {"add.reduce": "sum", "multiply.outer": "outer", "select": "where"}
NOT_AS_IN_THE_TABLE = ("iscomplex", "pad", "view")  # these names mean less in PyTorch

_ACTIVE: ContextVar["_NumPyTracer | None"] = ContextVar("tracer", default=None)
_TRACING = RLock()


def trace_score(
    score: Score, theta: Array, z: Array, y: Array | None, sd: Array, batch_sizes: Iterable[int], degrees: Any = None
) -> Trace:
    """What calls of the score show, on batches of these sizes and in each form that it may be called in.

    Parameters
    ----------
    theta, z, y
        Where to call it. A proof holds for all other values too.
    sd
        (d,): the noise moves the columns in which this is not zero.
    degrees
        (d,): those of the columns, if not 1 for a noisy one and 0 for the rest.
    """
    theta, degrees = off_zero(theta, z), 1.0 * (sd > 0) if degrees is None else degrees
    calls: list[tuple[Array, Any]] = [(theta, 0)]
    if score.form is not Form.ROW:
        calls = [(theta, np.arange(size) % len(z)) for size in batch_sizes]
    if score.form is Form.BROADCAST:
        calls += [(np.tile(theta, (len(rows), 1)), rows) for _, rows in calls]
    with quietly():
        traces = (_trace_call(score.function, degrees, at, z[rows] + 1j * sd, take(y, rows)) for at, rows in calls)
        return sum(traces, Trace())


def _trace_call(function: ScoreFunction, degrees: Array, *arguments: Any) -> Trace:
    """The traced call must answer as a plain one does, or the function has told the two kinds of array apart."""
    dependences = CONSTANT, Dependence(degrees, has_zeros=True), CONSTANT
    given = [value.copy() for value in arguments if value is not None]
    tracer = _NumPyTracer()
    with suppress(Exception):
        expected = np.array(function(*(value.copy() for value in given)))
        with _standing_in(tracer):
            answer = function(*map(partial(Traced, tracer), given, dependences))
            if type(answer) is not Traced:  # a list of components, say
                answer = np.array(answer)
        if agree(np.atleast_2d(expected), np.atleast_2d(_plain(answer)), precision_of(expected)):
            return tracer.trace_of(tracer.dependence_of(answer))
    return tracer.unfinished()


class Traced(NDArrayOperatorsMixin):
    """An array or a number, with its dependence on the noise. It passes for its value in ``isinstance``."""

    __slots__ = ("dependence", "tracer", "value")

    def __init__(self, tracer: "_NumPyTracer", value: Any, dependence: Dependence) -> None:
        self.tracer, self.value, self.dependence = tracer, value, dependence
        tracer.values.append(value)
        tracer.kinds.setdefault(_storage(value), set()).add(value.dtype.kind)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if np.isscalar(options.get("out", [None])[0]):  # x += 1 makes a new number
            del options["out"]
        name = ufunc.__name__
        if "where" in options or ufunc is not getattr(np, name, getattr(special, name, None)):
            name += " of this kind"  # a user's own ufunc may have any name
        if method != "__call__":
            return self.tracer.call(f"{name}.{method}", getattr(ufunc, method), *inputs, **options)
        return self.tracer.call(name, ufunc, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        finds_zeros = function is np.where and (len(args) == 1 or np.asarray(_plain(args[0])).dtype.kind != "b")
        return self.tracer.call("nonzero" if finds_zeros else function.__name__, function, *args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # NumPy would otherwise find the value's own memory
            raise AttributeError(name)
        if callable(getattr(self.value, name)):
            return partial(self.tracer.call, name, lambda value, *a, **k: getattr(value, name)(*a, **k), self)
        return self.tracer.call(name, operator.attrgetter(name), self)

    def __getitem__(self, index: Any) -> Any:
        return self.tracer.call("getitem", operator.getitem, self, index)

    def __setitem__(self, index: Any, values: Any) -> None:
        self.tracer.call("setitem", _assigned, self, index, values)

    def __reduce_ex__(self, protocol: Any) -> Any:
        self.tracer.lose_sight("a copy")
        return self.value.__reduce_ex__(protocol)

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        self.tracer.lose_sight("a conversion")
        return np.asarray(self.value, dtype, copy=copy)


def _conversion(convert: Callable[..., Any]) -> Callable[..., Any]:
    return lambda traced, *options: traced.tracer.call("a conversion", convert, traced, *options)


for _convert in (bool, int, float, complex, operator.index, round, repr, format):
    setattr(Traced, f"__{_convert.__name__}__", _conversion(_convert))


class _NumPyTracer(EagerTracer):
    def __init__(self) -> None:
        super().__init__(_trace_call)
        self.values: list[Any] = []  # kept, so that no two storages have the same id

    def place(self, name: str) -> Suspect:
        return Suspect(name, next(filter(None, map(users_line, self.callers())), None))

    def followed(self, leaf: Any) -> tuple[int, Dependence] | None:
        return (_storage(leaf.value), leaf.dependence) if type(leaf) is Traced else None

    def kind_of(self, array: Any) -> str:
        return str(array.value.dtype.kind)

    def degrees_of(self, leaf: Any) -> Array:
        return np.broadcast_to(self.dependence_of(leaf).degree, np.shape(_plain(leaf)))

    def call(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Carries out one step, and gives its result a dependence."""
        is_active, token = _ACTIVE.get() is self, _ACTIVE.set(None)
        try:
            result = function(*_plain(args), **_plain(kwargs))
            # A score may keep an array for a later call, or hand it to another thread.
            traced = self._traced(RENAMED.get(name, name), function, result, args, kwargs) if is_active else None
        finally:
            _ACTIVE.reset(token)
        if traced is None:
            self.lose_sight(name)
        return result if traced is None else traced

    def _traced(self, name: str, function: Callable[..., Any], result: Any, args: Any, kwargs: Any) -> Any:
        """The result with its dependence, or None if the step cannot be followed."""
        operation, parts = operation_named(name), leaves(result)
        is_listed = (operation is not NOT_LISTED or isinstance(function, np.ufunc)) and name not in NOT_AS_IN_THE_TABLE
        if is_listed and operation.action is Action.SHAPE and not isinstance(result, np.ndarray):
            return result
        if not (is_listed and self.has_fixed_shape(operation.action, args, kwargs) and all(map(_is_numeric, parts))):
            return None
        dependences = self.results(name, function, args, kwargs, parts[0].dtype.kind)
        traced = mapped(lambda part: Traced(self, part, next(dependences)), result)

        # A step that returns one of its arguments has written to it, unless it only passes on the first.
        passes_on = operation.action in (Action.COPY, Action.MOVE, Action.LOOKUP)
        if targets := [leaf for leaf in leaves((args[passes_on:], kwargs)) if _plain(leaf) is result]:
            if not self.follows_any(targets):
                return None
            self.write(_storage(result), traced.dependence, name)
        return traced


def _is_numeric(value: Any) -> bool:
    return (type(value) is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufc"


def _storage(value: Any) -> int:
    while getattr(value, "base", None) is not None:
        value = value.base
    return id(value)


def _assigned(array: Array, index: Any, values: Any) -> Array:
    array[index] = values
    return array


def _plain(tree: Any) -> Any:
    return mapped(lambda leaf: leaf.value if type(leaf) is Traced else leaf, tree)


class _Stacker:
    """Stands in for ``np.c_`` or ``np.r_``. With a slice or a directive it answers otherwise, and proves nothing."""

    def __init__(self, stack: Callable[..., Any]) -> None:
        self.stack = stack

    def __getitem__(self, parts: Any) -> Any:
        return self.stack(parts)


def _stand_in_for(name: str, module: ModuleType) -> Any:
    original = vars(module)[name]
    if (tracer := _ACTIVE.get()) is None:
        return original
    if name in STACKERS:
        return _Stacker(STACKERS[name])

    def stand_in(*args: Any, **kwargs: Any) -> Any:
        if name in BUFFERS or tracer.follows_any((args, kwargs)):
            return tracer.call(name, original, *args, **kwargs)
        return original(*args, **kwargs)

    return stand_in


# With properties, and no ``__getattribute__``, all other names are found as fast as ever.
_NumPyWithStandIns = type(
    "NumPyWithStandIns",
    (ModuleType,),
    {name: property(partial(_stand_in_for, name)) for name in (*CONVERTERS, *BUFFERS, *STACKERS)},
)


@contextmanager
def _standing_in(tracer: _NumPyTracer) -> Iterator[None]:
    with _TRACING:
        token, earlier, np.__class__ = _ACTIVE.set(tracer), type(np), _NumPyWithStandIns
        try:
            yield
        finally:
            np.__class__ = earlier
            _ACTIVE.reset(token)
