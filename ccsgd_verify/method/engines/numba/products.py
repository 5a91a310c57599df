"""Lets a compiled score multiply complex by real arrays, as in ``z @ theta``, which numba refuses.

Overloading ``@`` and ``np.dot`` would change them for all numba code in the process. So the scores that we
compile go through a compiler of their own, which replaces each product with a call of ``product``.
"""

import operator
from typing import Any

import numba
import numpy as np
from numba.core import ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions, get_definition, guard
from numba.core.untyped_passes import InlineClosureLikes
from numba.extending import overload

from ...._util.arrays import Array


class ScoreCompiler(CompilerBase):  # type: ignore[misc]
    """numba's usual compiler, with products replaced once comprehensions and local functions are inlined."""

    def define_pipelines(self) -> list[Any]:
        pipeline = DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(ReplaceProducts, InlineClosureLikes)
        pipeline.finalize()
        return [pipeline]


@register_pass(mutates_CFG=False, analysis_only=False)
class ReplaceProducts(FunctionPass):  # type: ignore[misc]
    """Turns ``a @ b``, ``np.dot(a, b)`` and ``a.dot(b)`` into ``product(a, b)``."""

    _name = "ccsgd_verify_replace_products"

    def __init__(self) -> None:  # abstract in numba
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        code = state.func_ir
        for block in code.blocks.values():
            for assignment in list(block.find_insts(ir.Assign)):
                if factors := _factors(code, assignment.value):
                    place = assignment.loc
                    function = block.scope.redefine("$product", place)
                    block.body.insert(0, ir.Assign(ir.Global("product", product, place), function, place))
                    assignment.value = ir.Expr.call(function, factors, (), place)
        code._definitions = build_definitions(code.blocks)
        return True


def _factors(code: Any, expression: Any) -> list[Any] | None:
    """The two variables that an expression multiplies as matrices, if it does."""
    if not isinstance(expression, ir.Expr):
        return None
    if expression.op == "binop" and expression.fn is operator.matmul:
        return [expression.lhs, expression.rhs]
    if expression.op != "call" or expression.kws or expression.vararg:
        return None
    called = guard(get_definition, code, expression.func)
    if isinstance(called, ir.Expr) and called.op == "getattr" and called.attr == "dot":
        owner = guard(get_definition, code, called.value)
        factors = list(expression.args) if _is(owner, np) else [called.value, *expression.args]
    else:
        factors = list(expression.args) if _is(called, np.dot) else []
    return factors if len(factors) == 2 else None


def _is(definition: Any, value: object) -> bool:
    return isinstance(definition, (ir.Global, ir.FreeVar)) and definition.value is value


def product(a: Array, b: Array) -> Array:
    return a @ b


def _compiled_product(a, b):  # type: ignore[no-untyped-def]  # numba wants the signature of the lambdas
    """The implementation of ``product`` for the types of ``a`` and ``b``."""
    arrays = isinstance(a, numba.types.Array) and isinstance(b, numba.types.Array)
    if not arrays or a.dtype == b.dtype or numba.types.complex128 not in (a.dtype, b.dtype):
        return lambda a, b: np.dot(a, b)
    if b.ndim == 1:  # the usual products, which take less time than a copy would
        return _vector_vector if a.ndim == 1 else _matrix_vector
    return lambda a, b: np.dot(a.astype(np.complex128), b.astype(np.complex128))


overload(product, strict=False)(_compiled_product)  # not strict, so that the loops below may have annotations


def _vector_vector(a: Array, b: Array) -> complex:
    if len(a) != len(b):
        raise ValueError("the arrays of a product differ in length")
    total = 0j
    for j in range(len(a)):
        total += a[j] * b[j]
    return total


def _matrix_vector(a: Array, b: Array) -> Array:
    out = np.empty(len(a), np.complex128)
    for i in range(len(a)):
        out[i] = product(a[i], b)
    return out
