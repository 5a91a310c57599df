"""Sends subjects to a process that is no copy of this one, with the state that they depend on.

Pickle names a module and lets the receiver import it. That loses ``model.ROBUST = True``, and a long-lived
receiver may even hold an older ``model``. So the user's own modules travel by value, as they are now. Installed
modules cannot, so the receiver compares their variables with the sender's, and refuses if they differ.
"""

import dis
import io
import linecache
import marshal
import os
import pickle
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from .._util.files import source_fingerprint
from .._util.source import PACKAGE, STANDARD_LIBRARY
from .._util.text import describe_error

PLAIN = (bool, int, float, str, type(None))
INSTALL_FOLDERS = {"site-packages", "dist-packages"}
IGNORED = {"polars.jemalloc_conf", "polars.override"}  # they differ in any child of a process that imported polars
CACHED_FUNCTION = type(cache(abs))

_REGISTRY_LOCK = threading.Lock()  # cloudpickle has one list of modules to send by value, for all threads


class StateError(ValueError):
    """Another process cannot be given the same code in the same state."""


@dataclass(frozen=True)
class Packed:
    """A pickled value, and the pickled calls that first make its receiver ready, or refuse."""

    pickled: bytes
    preparations: bytes
    our_source: str

    def unpack(self) -> Any:
        """The value, or a StateError that says how this process differs from the sender."""
        if self.our_source != source_fingerprint():
            raise StateError("A worker has another version of ccsgd_verify; install the same one everywhere.")
        try:
            for prepare in pickle.loads(self.preparations):
                prepare()
            return pickle.loads(self.pickled)
        except ModuleNotFoundError as error:
            raise StateError(f"A worker lacks the module {error.name!r}; install it there.") from None


def pack(value: object, name: str) -> Packed:
    """``name`` is the subject's, for the StateError if ``value`` cannot be pickled."""
    file = io.BytesIO()
    pickler = _Pickler(file)
    with _REGISTRY_LOCK:
        added = pickler.own_modules - cloudpickle.list_registry_pickle_by_value()
        try:
            for module in added:
                cloudpickle.register_pickle_by_value(sys.modules[module])
            pickler.dump(value)
        except Exception as error:
            raise StateError(
                f"{name} cannot be sent to another process ({describe_error(error)}). "
                "Run it in one process, without a timeout, or create that object inside the function that uses it."
            ) from None
        finally:
            for module in added & cloudpickle.list_registry_pickle_by_value():
                cloudpickle.unregister_pickle_by_value(sys.modules[module])
    modules, variables = pickler.named_modules, pickler.variable_names & os.environ.keys()
    packages = {module.partition(".")[0] for module in modules}
    preparations = []
    if packages & {"jax", "jaxlib"}:
        preparations.append(partial(_configure_jax, sys.modules["jax"].config.values))
    if "torch" in packages:
        preparations.append(partial(sys.modules["torch"].set_default_dtype, sys.modules["torch"].get_default_dtype()))
    preparations.append(partial(_require_state, modules, variables, _state(modules, variables)))
    return Packed(file.getvalue(), pickle.dumps(preparations), source_fingerprint())


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also notes the modules that the receiver will import, and the environment variables that the code may read."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.own_modules = _own_modules()
        self.named_modules: set[str] = set()
        self.variable_names: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType):
            if value.__name__ in self.own_modules or value.__name__ not in sys.modules:
                variables = {name: item for name, item in vars(value).items() if not name.startswith("__")}
                return ModuleType, (value.__name__,), variables
            self._note_module(value.__name__)
        elif isinstance(value, CodeType):
            self._note_code(value)
            # cloudpickle would erase the file's name, and a finding could then name no line.
            return _code_with_source, (marshal.dumps(value), linecache.getlines(value.co_filename))
        elif isinstance(value, FunctionType | type | CACHED_FUNCTION):
            if value.__module__ in sys.modules and value.__module__ not in {*self.own_modules, "__main__"}:
                self._note_module(value.__module__)
            elif isinstance(value, CACHED_FUNCTION):  # it would be pickled as a name
                return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)

    def _note_module(self, name: str) -> None:
        package = name.partition(".")[0]
        if name in sys.modules and package not in sys.stdlib_module_names and package not in (PACKAGE, "__main__"):
            self.named_modules.add(name)

    def _note_code(self, code: CodeType) -> None:
        for instruction in dis.get_instructions(code):
            if instruction.opname == "IMPORT_NAME":
                self._note_module(instruction.argval)
        if {"environ", "getenv"} & set(code.co_names):
            self.variable_names |= {constant for constant in code.co_consts if isinstance(constant, str)}
        for constant in code.co_consts:
            if isinstance(constant, CodeType):
                self._note_code(constant)


def _code_with_source(marshalled: bytes, lines: list[str]) -> CodeType:
    """Code from another process, whose source is made known here: this machine may not have the file."""
    code: CodeType = marshal.loads(marshalled)
    if lines:
        linecache.cache[code.co_filename] = (sum(map(len, lines)), None, lines, code.co_filename)
    return code


def _own_modules() -> set[str]:
    """The loaded modules that are not installed. A package with compiled parts cannot travel, so it is left out."""
    files = {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is ModuleType and module.__name__ == name else None
        if file and not file.startswith(STANDARD_LIBRARY) and INSTALL_FOLDERS.isdisjoint(Path(file).parts):
            files[name] = file
    staying = {PACKAGE, "__main__"} | {name.partition(".")[0] for name in files if not files[name].endswith(".py")}
    return {name for name in files if name.partition(".")[0] not in staying}


def _configure_jax(sent: dict[str, Any]) -> None:
    config = import_module("jax").config
    for name, value in config.values.items():
        if sent.get(name, value) != value:
            config.update(name, sent[name])


def _require_state(modules: set[str], variables: set[str], sent: dict[str, str]) -> None:
    own = _state(modules, variables)
    if differing := sorted(name for name in sent.keys() & own.keys() - IGNORED if own[name] != sent[name]):
        raise StateError(
            f"A worker would not verify the same code, because it differs in {', '.join(differing[:3])}. "
            "Make it the same for the workers, or run in one process."
        )


def _state(modules: set[str], variables: set[str]) -> dict[str, str]:
    """Environment variables and the modules' public names, with text that is equal in two processes if they are."""
    state = {f"${name}": repr(os.environ.get(name)) for name in variables}
    for module in sorted(modules):
        contents = dict(vars(import_module(module)))
        state |= {f"{module}.{name}": _as_text(value) for name, value in contents.items() if not name.startswith("_")}
    return state


def _as_text(value: object) -> str:
    if isinstance(value, FunctionType):
        numbers = [constant for constant in value.__code__.co_consts if isinstance(constant, int | float)]
        return repr((value.__code__.co_code, value.__code__.co_names, numbers))
    parts = [*value, *value.values()] if isinstance(value, dict) else [value]
    return repr(value) if all(type(part) in PLAIN for part in parts) else type(value).__name__


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)
