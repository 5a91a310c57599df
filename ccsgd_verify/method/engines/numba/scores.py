"""Hands a user's score to numba, with the plain functions that it calls and today's values of its names.

Functions, lambdas and closures are compiled, and ``@`` and ``np.dot`` may mix complex and real arrays in them. Methods,
other callable objects and ``functools.partial`` are not. A change of a global in the middle of a run is not seen.
"""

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


class JittedScore:
    """A score as a numba ``function``. Two are equal if numba would freeze the same code and values into them."""

    def __init__(self, score: Any) -> None:
        self._frozen = hashlib.sha256()
        self.function = self._jitted(score, frozenset())

    def __hash__(self) -> int:
        return hash(self._frozen.digest())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, JittedScore) and self._frozen.digest() == other._frozen.digest()

    def _jitted(self, value: Any, used: frozenset[str]) -> Any:
        """A fresh numba function for a plain one, also among the ``used`` names of a module; else ``value``."""
        if isinstance(value, SingleIndexScore):
            self._frozen.update(b"single index")
            mean = self._jitted(value.mean, used)
            return _from_residual(inner()(lambda index, y: mean(index) - y))
        if isinstance(value, ExponentialLoss):
            return _from_residual(self._jitted(value.residual, used))
        if isinstance(value, ModuleType):
            self._frozen.update(value.__name__.encode())
            return value if _in_library(value.__name__) else self._module(value, used)
        # One that is compiled already may hold values that its names no longer have.
        function = value.py_func if is_jitted(value) else value
        if isinstance(function, FunctionType) and not _in_library(function.__module__):
            return self._function(function)
        self._frozen.update(pickle.dumps(value))
        return value

    def _module(self, module: ModuleType, used: frozenset[str]) -> ModuleType:
        copy = ModuleType(module.__name__)
        for name in sorted(used):
            if hasattr(module, name):
                setattr(copy, name, self._jitted(getattr(module, name), used - {name}))
        return copy

    def _function(self, function: FunctionType) -> Any:
        code, known = function.__code__, function.__globals__
        used = frozenset(_names(code))
        read = {name: self._jitted(known[name], used) for name in _names(code, "LOAD_GLOBAL") if name in known}
        cells = tuple(CellType(self._jitted(cell.cell_contents, used)) for cell in function.__closure__ or ())
        # numba overlooks the default of a keyword-only argument.
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        code = code.replace(co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0)
        # Later versions of marshal depend on reference counts.
        self._frozen.update(marshal.dumps(code, 2) + pickle.dumps(defaults))
        copy = FunctionType(code, known | read, None, defaults or None, cells)
        return inner(boundscheck=True, pipeline_class=ScoreCompiler)(copy)


def _in_library(module: str | None) -> bool:
    return str(module).partition(".")[0] in LIBRARIES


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
