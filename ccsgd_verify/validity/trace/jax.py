"""Traces a JAX loss from its jaxpr, which needs the shapes of its arguments and not their values."""

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal

from ..._util.arrays import Array, take
from ..._util.quiet import quietly
from ..._util.source import location_at
from ...subjects.jax.arithmetic import Loss, call_loss, weights_in, with_weights
from .dependence import CONSTANT, Dependence, Suspect, Trace, Tracer, joined
from .operations import Action, operation_named

WITH_OWN_BACKWARD = ("custom_jvp_call", "custom_vjp_call")
# Primitives that only call another program, which is then followed in their place.
CALLS = ("jit", "pjit", "closed_call", "core_call", "checkpoint", "remat2", *WITH_OWN_BACKWARD)
LIBRARIES = ("jax", "flax", "equinox", "haiku", "optax")
# Files whose functions only pass a call on, and so never name an operation.
WRAPPERS = ("array_methods", "ufunc_api", "contextlib")
MACHINERY = ("jax/_src/*.py", "jax/_src/interpreters/*.py")


def trace_loss(loss: Loss, params: Any, q: Any, y: Any, degrees: Array) -> Trace:
    """The trace on the complex rows q, whose numbers have these ``degrees``.

    A hand-written backward pass is not covered by its forward one, so where there is one the gradient is traced too.
    """

    def total(rows: Any, weights: list[Any], responses: Any) -> Any:
        return jnp.sum(call_loss(loss, with_weights(params, weights), rows, responses)).real

    def of(function: Callable[..., Any], rows: Any, tracer: _JaxTracer) -> Trace:
        with quietly(), jax.disable_jit():  # so that loops are unrolled, and every primitive knows all its callers
            program = jax.make_jaxpr(function)(rows, weights_in(params), y)
            of_rows = Dependence(degrees.reshape(q.shape[1:]), has_zeros=True)
            results = tracer.run(program, [of_rows, *[CONSTANT] * (len(program.in_avals) - 1)])
        return tracer.trace_of(joined([result.mixed for result in results]))

    tracer = _JaxTracer()
    with suppress(Exception):
        forward = of(total, q, tracer)
        return of(jax.value_and_grad(total, 1), q, tracer) if forward.is_entire and tracer.has_backward else forward
    tracer = _JaxTracer(on_real_rows=True)  # on which a loss that takes no complex ones still shows its steps
    with suppress(Exception):
        of(total, q.real, tracer)
    return tracer.unfinished()


def shapes_in_loss(loss: Loss, params: Any, w: Any, y: Any, rows: Any) -> list[tuple[int, ...]]:
    """Those of all that the loss computes on some ``rows``.

    Of the batch as it is, only that of the result is given: a hidden layer may well be as wide as the batch is long.
    """
    with quietly(), jax.disable_jit():
        program = jax.make_jaxpr(lambda q, responses: call_loss(loss, params, q, responses))(w[rows], take(y, rows))
    inner = [] if isinstance(rows, slice) else [result.aval for step in program.eqns for result in step.outvars]
    return [value.shape for value in inner + program.out_avals]


class _JaxTracer(Tracer):
    def __init__(self, *, on_real_rows: bool = False) -> None:
        super().__init__()
        self.on_real_rows, self.has_backward = on_real_rows, False
        self.equations: list[Any] = []  # the one that is being followed, after the calls that it is within
        self.sources: dict[Any, Any] = {}  # for each variable that is no input, its value or the equation that makes it

    def place(self, name: str) -> Suspect:
        """By the library function that the user's code called, such as "gelu" or "LayerNorm", and that call."""
        homes = {Path(sys.modules[library].__path__[0]): library for library in LIBRARIES if library in sys.modules}
        for equation in reversed(self.equations):
            for code, offset in zip(*equation.source_info.traceback.raw_frames(), strict=True):  # the innermost first
                file = Path(code.co_filename)
                library = next((homes[folder] for folder in file.parents if folder in homes), None)
                if file.is_relative_to(Path(__file__).parents[2]):
                    break
                if file.stem in WRAPPERS or any(map(file.match, MACHINERY)):
                    continue
                if library is None:
                    return Suspect(name, location_at(code, offset))
                if library != "jax" and code.co_name == "__call__" and "Norm" in code.co_qualname:
                    name = code.co_qualname.partition(".")[0]
                elif library in ("jax", "optax") and name[0].islower():
                    name = code.co_name.strip("_")
        return Suspect(name)

    def run(self, program: Any, arguments: Sequence[Dependence]) -> list[Dependence]:
        jaxpr = getattr(program, "jaxpr", program)
        self.sources.update(zip(jaxpr.constvars, getattr(program, "consts", ()), strict=True))
        known = dict(zip(jaxpr.invars, arguments, strict=True))

        def read(variable: Any) -> Dependence:
            return CONSTANT if isinstance(variable, Literal) else known.get(variable, CONSTANT)

        for equation in jaxpr.eqns:
            self.sources.update(dict.fromkeys(equation.outvars, equation))
            self.has_backward |= equation.primitive.name in WITH_OWN_BACKWARD  # on the weights too, it gets noisy input
            operands = list(map(read, equation.invars))
            if equation.outvars and not all(operand.is_constant for operand in operands):
                self.equations.append(equation)
                known.update(zip(equation.outvars, self._results(equation, operands), strict=True))
                self.equations.pop()
        return list(map(read, jaxpr.outvars))

    def _results(self, equation: Any, operands: list[Dependence]) -> list[Dependence]:
        name, params = equation.primitive.name, equation.params
        if name in CALLS:
            return self.run(params.get("call_jaxpr") or params["jaxpr"], operands)
        if name == "cond":
            by_branch = [self.run(branch, operands[1:]) for branch in params["branches"]]
            return [joined([operands[0].mixed, *results]) for results in zip(*by_branch, strict=True)]
        if name == "custom_linear_solve":  # whose right-hand side comes last
            name, operands = "solve", [joined([operand.mixed for operand in operands[:-1]]), operands[-1]]
        if name == "scatter" and params["update_jaxpr"]:  # from at[…].apply, whose function is not followed
            name = "apply"
        if name in ("pow", "integer_pow") and operands[0].moves:
            exponent = params["y"] if name == "integer_pow" else self._value(equation.invars[1])
            operands = operands if exponent is None else [operands[0], Dependence(literal=exponent)]

        kind = equation.outvars[0].aval.dtype.kind
        result = self.step(name, operands, "c" if kind == "f" and self.on_real_rows else kind)
        action = operation_named(name).action
        if action is Action.ERROR_FUNCTION:  # which is entire, but JAX has no complex version of it
            self.lose_sight(name)
        if action in (Action.MOVE, Action.LOOKUP) and (len(operands) > 1 or np.ndim(operands[0].degree)):
            pairs = zip(equation.invars, operands, strict=True)
            inputs = [np.broadcast_to(np.float32(of.degree), variable.aval.shape) for variable, of in pairs]
            if action is Action.LOOKUP:
                inputs[1:] = map(self._value, equation.invars[1:])
            if degrees := _evaluated(equation, inputs):
                return list(map(result.with_degree, degrees))
        return [result] * len(equation.outvars)

    def _value(self, variable: Any) -> Any:
        """That of an exponent or an index that depends on no argument, and otherwise None."""
        source: Any = variable.val if isinstance(variable, Literal) else self.sources.get(variable)
        if not hasattr(source, "primitive"):
            return None if isinstance(source, jax.core.Tracer) else source
        values = _evaluated(source, list(map(self._value, source.invars)))
        return values[source.outvars.index(variable)] if values else None


def _evaluated(equation: Any, inputs: Sequence[Any]) -> list[Array] | None:
    """Its results, unless an input is not known."""
    if any(value is None for value in inputs):
        return None
    with jax.ensure_compile_time_eval():
        results = equation.primitive.bind(*map(jnp.asarray, inputs), **equation.params)
    return list(map(np.asarray, results if equation.primitive.multiple_results else [results]))
