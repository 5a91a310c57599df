"""Sends subjects to a process that is no copy of this one, with the state that they depend on.

Pickle names a module and lets the receiver import it. That loses ``model.ROBUST = True``, and a long-lived
receiver may even hold an older ``model``. So the user's own modules travel by value, as they are now. Installed
modules cannot, so the receiver compares their variables with the sender's, and refuses if they differ.
"""

import dis
import functools
import io
import linecache
import marshal
import os
import pickle
import sys
import sysconfig
import threading
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from .._util.files import source_fingerprint
from .._util.source import PACKAGE
from .._util.text import describe_error

PLAIN = (bool, int, float, str, type(None))
INSTALL_FOLDERS = {"site-packages", "dist-packages"}
IGNORED = {"polars.jemalloc_conf", "polars.override"}  # they differ in any child of a process that imported polars
CACHED_FUNCTION = type(functools.cache(abs))

_REGISTRY_LOCK = threading.Lock()  # cloudpickle has one list of modules to send by value, for all threads


class StateError(ValueError):
    """Another process cannot be given the same code in the same state."""


@dataclass(frozen=True)
class Packed:
    """A pickled value, and what must hold where it is unpacked."""

    pickled: bytes
    our_source: str
    module_states: dict[str, dict[str, str]]
    environment: dict[str, str]
    jax_config: dict[str, Any]
    torch_dtype: str | None

    def unpack(self) -> Any:
        """The value, or a StateError that says how this process differs from the sender."""
        if self.our_source != source_fingerprint():
            raise StateError("A worker has another version of ccsgd_verify; install the same one everywhere.")
        try:
            self._adopt_precision()
            self._require_same_state()
            return pickle.loads(self.pickled)
        except ModuleNotFoundError as error:
            raise StateError(f"A worker lacks the module {error.name!r}; install it there.") from None

    def _adopt_precision(self) -> None:
        if self.jax_config:
            config = import_module("jax").config
            for name, value in config.values.items():
                if self.jax_config.get(name, value) != value:
                    config.update(name, self.jax_config[name])
        if self.torch_dtype:
            torch = import_module("torch")
            torch.set_default_dtype(getattr(torch, self.torch_dtype))

    def _require_same_state(self) -> None:
        differing = [f"${name}" for name, value in self.environment.items() if os.environ.get(name) != value]
        for module, sent in self.module_states.items():
            own = _state_of(import_module(module))
            differing += [f"{module}.{name}" for name in sent if own.get(name, sent[name]) != sent[name]]
        if differing:
            raise StateError(
                f"A worker would not verify the same code, because it differs in {', '.join(differing[:3])}. "
                "Make it the same for the workers, or run in one process."
            )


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
    packages = {module.partition(".")[0] for module in pickler.named_modules}
    return Packed(
        file.getvalue(),
        source_fingerprint(),
        {module: _state_of(sys.modules[module]) for module in sorted(pickler.named_modules)},
        {name: os.environ[name] for name in pickler.variable_names & os.environ.keys()},
        dict(sys.modules["jax"].config.values) if packages & {"jax", "jaxlib"} else {},
        str(sys.modules["torch"].get_default_dtype()).removeprefix("torch.") if "torch" in packages else None,
    )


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
                return _empty_module, (value.__name__,), variables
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
    standard_library = sysconfig.get_path("stdlib")
    files = {}
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is ModuleType and module.__name__ == name else None
        if file and not file.startswith(standard_library) and INSTALL_FOLDERS.isdisjoint(Path(file).parts):
            files[name] = file
    staying = {PACKAGE, "__main__"} | {name.partition(".")[0] for name in files if not files[name].endswith(".py")}
    return {name for name in files if name.partition(".")[0] not in staying}


def _state_of(module: ModuleType) -> dict[str, str]:
    """The module's public settings and functions, as text that is equal in two processes if they are."""
    state = {}
    for name, value in list(vars(module).items()):
        if name.startswith("_") or f"{module.__name__}.{name}" in IGNORED:
            continue
        if type(value) in PLAIN or _is_plain_dict(value):
            state[name] = repr(value)
        elif isinstance(value, FunctionType):
            numbers = [constant for constant in value.__code__.co_consts if isinstance(constant, int | float)]
            state[name] = repr((value.__code__.co_code, value.__code__.co_names, numbers))
        else:
            state[name] = type(value).__name__
    return state


def _is_plain_dict(value: object) -> bool:
    return isinstance(value, dict) and all(type(item) in PLAIN for item in (*value, *value.values()))


def _empty_module(name: str) -> ModuleType:
    return ModuleType(name)


def _cached(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)
