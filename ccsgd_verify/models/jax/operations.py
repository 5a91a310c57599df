"""Lists the primitives that a JAX function carries out, each with the function and the line that it came from."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from ..._util.arrays import Array
from ..model import Operation, flatten
from .arithmetic import has_dtype

# Primitives that only call another program, which is then run in their place.
CALLS = {"jit", "pjit", "closed_call", "core_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2"}
# A cast between real types would drop an imaginary part only because the real pass fixed its type.
TYPE_ARGUMENTS = ("preferred_element_type", "new_dtype")
LIBRARIES = ("jax", "flax", "equinox", "haiku", "optax")
# Files whose functions only pass a call on, and so never name an operation.
WRAPPERS = (
    "traceback_util.py",
    "custom_derivatives.py",
    "pjit.py",
    "array_methods.py",
    "ufunc_api.py",
    "contextlib.py",
)

Origin = tuple[str, tuple[CodeType, int] | None]  # as an Operation has them: the name, and the source


def operations_of(function: Callable[[Any], Any], z: Array) -> list[Operation]:
    """The operations of ``function`` on real z, typed as complex if it allows that."""
    with jax.disable_jit():  # so that every primitive has the whole stack of its callers
        try:
            z, program = z + 0j, jax.make_jaxpr(function)(z + 0j)
        except Exception:
            program = jax.make_jaxpr(function)(z)
    operations: list[Operation] = []
    _interpret(program, [z], operations, None)
    return operations


def _interpret(program: Any, arguments: Any, operations: list[Operation], caller: Origin | None) -> list[Any]:
    """Runs a jaxpr one equation at a time. ``caller`` is the origin of any whose own traceback has been cut short."""
    jaxpr, constants = getattr(program, "jaxpr", program), getattr(program, "consts", ())
    values = dict(zip([*jaxpr.constvars, *jaxpr.invars], [*constants, *arguments], strict=True))

    def read(variable: Any) -> Any:
        return jnp.asarray(variable.val, variable.aval.dtype) if isinstance(variable, Literal) else values[variable]

    for equation in jaxpr.eqns:
        inputs = list(map(read, equation.invars))
        name, source = _origin(equation)
        if is_cut_short := source is None and caller is not None:
            name, source = caller
        if equation.primitive.name in CALLS:
            inner = equation.params.get("call_jaxpr") or equation.params["jaxpr"]
            name = name if is_cut_short else getattr(inner, "jaxpr", inner).debug_info.func_name
            results = _interpret(inner, inputs, operations, (name, source))
        else:
            results = _bind(equation, inputs, equation.params)
            numbers = tuple(np.asarray(value) for value in inputs if has_dtype(value, jnp.inexact))
            operations.append(Operation(name, numbers, partial(_run, equation, inputs), source=source))
        values.update(zip(equation.outvars, results, strict=True))
    return list(map(read, jaxpr.outvars))


def _bind(equation: Any, inputs: Sequence[Any], params: dict[str, Any]) -> list[Any]:
    results = equation.primitive.bind(*inputs, **params)
    return list(results) if equation.primitive.multiple_results else [results]


def _run(equation: Any, recorded: Sequence[Any], numbers: Sequence[Array]) -> Array:
    remaining = iter(numbers)
    params = dict(equation.params)
    is_a_cast = any(np.iscomplexobj(value) for value in recorded)
    for name in TYPE_ARGUMENTS:
        if params.get(name) is not None and jnp.issubdtype(params[name], jnp.floating) and not is_a_cast:
            params[name] = np.dtype(complex)
    with jax.enable_x64():
        inputs = [
            np.asarray(next(remaining), complex) if has_dtype(value, jnp.inexact) else value for value in recorded
        ]
        return flatten([np.asarray(result) for result in _bind(equation, inputs, params)])


def _origin(equation: Any) -> Origin:
    """The library function that the user's code called, such as "gelu" or "LayerNorm", and that call."""
    name = equation.primitive.name
    homes = {library: Path(sys.modules[library].__path__[0]) for library in LIBRARIES if library in sys.modules}
    for code, offset in zip(*equation.source_info.traceback.raw_frames(), strict=True):  # the innermost first
        file = Path(code.co_filename)
        library = next((library for library, home in homes.items() if file.is_relative_to(home)), None)
        if file.is_relative_to(Path(__file__).parent):
            break
        if library is None and file.name not in WRAPPERS:
            return name, (code, offset)
        if library != "jax" and _is_normalising_layer(code):
            name = code.co_qualname.partition(".")[0]
        elif library in ("jax", "optax") and file.name not in WRAPPERS and name[0].islower():
            name = code.co_name.strip("_")
    return name, None


def _is_normalising_layer(code: CodeType) -> bool:
    """Whether ``code`` is the call of a normalising layer of Flax or Equinox, which hides its arithmetic."""
    return code.co_name == "__call__" and "Norm" in code.co_qualname
