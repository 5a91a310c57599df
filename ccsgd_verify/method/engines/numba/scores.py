"""Hands a user's score to numba, with the plain functions that it calls and today's values of its names."""

import dis
import hashlib
import marshal
import pickle
from collections.abc import Callable, Iterator
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

from numba.extending import is_jitted

from ...._util.arrays import Array
from ...scores import ExponentialLoss, SingleIndexScore
from .kernels import inner
from .products import ScoreCompiler

# numba has its own versions of these libraries' functions.
LIBRARIES = ("builtins", "cmath", "math", "numba", "numpy", "operator", "scipy")


def jitted(value: Any, used: frozenset[str] = frozenset()) -> Any:
    """A fresh numba function for a plain one, also among the ``used`` names of a module; else ``value``."""
    if isinstance(value, SingleIndexScore):
        mean = jitted(value.mean)
        return _from_residual(inner()(lambda index, y: mean(index) - y))
    if isinstance(value, ExponentialLoss):
        return _from_residual(jitted(value.residual))
    if isinstance(value, ModuleType) and not _in_library(value.__name__):
        module = ModuleType(value.__name__)
        vars(module).update({name: jitted(item, used - {name}) for name, item in _attributes(value, used)})
        return module
    if (function := _users_function(value)) is None:
        return value
    code = function.__code__
    used = frozenset(_names(code))
    names = function.__globals__ | {name: jitted(item, used) for name, item in _globals_read(function).items()}
    cells = tuple(CellType(jitted(cell.cell_contents, used)) for cell in function.__closure__ or ())
    # numba overlooks the default of a keyword-only argument.
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    code = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
    copy = FunctionType(code, names, None, defaults or None, cells)
    return inner(boundscheck=True, pipeline_class=ScoreCompiler)(copy)


def fingerprint(value: Any, used: frozenset[str] = frozenset()) -> bytes:
    """Changes with anything that numba would freeze into ``jitted(value)``."""
    if (function := _users_function(value)) is not None:
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        read = [*_globals_read(function).values(), *cells, function.__defaults__, function.__kwdefaults__]
        used = frozenset(_names(function.__code__))
        # Later versions of marshal depend on reference counts.
        parts = [marshal.dumps(function.__code__, 2), *(fingerprint(item, used) for item in read)]
    elif isinstance(value, ModuleType):
        attributes = [] if _in_library(value.__name__) else _attributes(value, used)
        parts = [value.__name__.encode(), *(fingerprint(item, used - {name}) for name, item in attributes)]
    elif isinstance(value, SingleIndexScore):
        parts = [b"single index", fingerprint(value.mean)]
    else:
        parts = [pickle.dumps(value)]
    return hashlib.sha256(b"".join(parts)).digest()


def _attributes(module: ModuleType, used: frozenset[str]) -> list[tuple[str, Any]]:
    return [(name, getattr(module, name)) for name in sorted(used) if hasattr(module, name)]


def _users_function(value: Any) -> FunctionType | None:
    # One that is compiled already may hold values that its names no longer have.
    value = value.py_func if is_jitted(value) else value
    return value if isinstance(value, FunctionType) and not _in_library(value.__module__) else None


def _in_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in LIBRARIES


def _globals_read(function: FunctionType) -> dict[str, Any]:
    known = function.__globals__
    return {name: known[name] for name in _names(function.__code__, "LOAD_GLOBAL") if name in known}


def _names(code: CodeType, operation: str | None = None) -> Iterator[str]:
    for step in dis.get_instructions(code):
        if step.opcode in dis.hasname and operation in (None, step.opname):
            yield step.argval
        elif isinstance(step.argval, CodeType):
            yield from _names(step.argval, operation)


def _from_residual(residual: Callable[[Any, Any], Any]) -> Any:
    """A built-in score r(θ'z, y) z, for one row or a batch."""

    @inner(pipeline_class=ScoreCompiler)
    def score(theta: Array, z: Array, y: Any) -> Any:
        return (residual(z @ theta, y) * z.T).T

    return score
