"""Recompiles the user's functions so that each expression and each assignment reports its value.

An expression ``e`` becomes ``recorder.end(recorder.begin(site), e)``, which evaluates to ``e``. Nothing is evaluated
twice or out of turn, and the values are the user's own arrays, so casts, buffers and compiled libraries behave as ever.
"""

import ast
import copy
import gc
import linecache
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum, auto
from threading import RLock
from types import CodeType, FunctionType
from typing import Any

from ..._util.source import Span

PLACEHOLDER = "the recorder of ccsgd_verify"  # a constant, which is replaced once the code is compiled

_SWAPPING = RLock()

Site = tuple[str, str, Span]  # the role, the file and the place of a piece of code whose value is recorded


class Role(StrEnum):
    """What a piece of code does."""

    OPERATION = auto()
    ACCESS = auto()  # of a variable, an attribute or an item
    TEST = auto()  # decides which statements run
    STATEMENT = auto()  # its value is that of the variables that it sets or may change, and is no operand of anything


@contextmanager
def instrumented(codes: Collection[CodeType], recorder: Any) -> Iterator[None]:
    """Within this, the functions that have these codes report to ``recorder``.

    Functions whose source is missing or has changed are left as they are.
    """
    by_file = {file: _recompiled(file, recorder) for file in {code.co_filename for code in codes}}
    with _SWAPPING:
        # A function may be held anywhere: in a closure, a partial, an object or a library's wrapper.
        originals = {found: found.__code__ for found in gc.get_referrers(*codes) if isinstance(found, FunctionType)}
        try:
            for function, code in originals.items():
                function.__code__ = _counterpart(code, by_file[code.co_filename])
            yield
        finally:
            for function, code in originals.items():
                function.__code__ = code


def _recompiled(file: str, recorder: Any) -> list[CodeType]:
    """Every function of a file, instrumented."""
    functions = []

    def bound(constant: Any) -> Any:
        if not isinstance(constant, CodeType):
            return recorder if constant == PLACEHOLDER else constant
        functions.append(constant.replace(co_consts=tuple(map(bound, constant.co_consts))))
        return functions[-1]

    with suppress(SyntaxError, ValueError):
        tree = _Instrumenter(file).visit(ast.parse("".join(linecache.getlines(file))))
        bound(compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True))
    return functions


def _counterpart(code: CodeType, candidates: list[CodeType]) -> CodeType:
    """The candidate that was compiled from the same text. Of lambdas on one line, that is told by the columns."""

    def outline(of: CodeType) -> tuple[object, ...]:
        return of.co_name, of.co_firstlineno, of.co_freevars, of.co_argcount

    alike = [other for other in candidates if outline(other) == outline(code) and {*code.co_names} <= {*other.co_names}]
    positions = set(code.co_positions())
    return max(alike, key=lambda other: len(positions.intersection(other.co_positions())), default=code)


class _Instrumenter(ast.NodeTransformer):
    def __init__(self, file: str) -> None:
        self.file = file

    def visit(self, node: Any) -> Any:
        if isinstance(node, ast.Constant | ast.pattern | ast.JoinedStr):
            return node
        if isinstance(node, ast.Assign | ast.AugAssign | ast.AnnAssign | ast.Assert | ast.Expr):
            return self._statement(node)
        self.generic_visit(node)
        match node:
            case ast.If() | ast.While():
                node.test = self._recorded(node.test, Role.TEST)
            case ast.For():
                node.iter = self._recorded(node.iter, Role.STATEMENT)
            case ast.Starred() | ast.expr(ctx=ast.Store() | ast.Del()):  # type: ignore[misc]
                pass  # no value in itself
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return self._recorded(node, Role.ACCESS)
            case ast.expr():
                return self._recorded(node, Role.OPERATION)
        return node

    def _statement(self, node: ast.stmt) -> list[ast.AST]:
        if isinstance(node, ast.Expr) and not isinstance(node.value, ast.Call):  # a docstring, or a yield
            return [self.generic_visit(node)]
        site, variables = self._site(node, Role.STATEMENT), _variables_of(node)
        # The old value of g is an operand of g += x.
        before = [ast.Expr(self.visit(old)) for old in _variables_of(node) if isinstance(node, ast.AugAssign)]
        end = _report("end", site, ast.Tuple(variables, ast.Load()))
        return [ast.Expr(_report("begin", site)), *before, self.generic_visit(node), ast.Expr(end)]

    def _recorded(self, node: ast.expr, role: Role) -> ast.expr:
        return ast.copy_location(_report("end", _report("begin", self._site(node, role)), node), node)

    def _site(self, node: Any, role: Role) -> ast.expr:
        site: Any = role.value, self.file, (node.lineno, node.end_lineno, node.col_offset, node.end_col_offset)
        return ast.Constant(site)


def _report(method: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Constant(PLACEHOLDER), method, ast.Load()), list(arguments), [])


def _variables_of(node: ast.AST) -> list[ast.expr]:
    """What a statement sets or may change in place, such as ``a.b`` in ``a.b[i] = 0``, ready to be read again."""
    parts: list[Any] = []
    match node:
        case ast.Name() | ast.Attribute() if not any(isinstance(part, ast.Call) for part in ast.walk(node)):
            variable = copy.deepcopy(node)
            variable.ctx = ast.Load()
            return [variable]
        case ast.Assign(targets=targets) | ast.Tuple(elts=targets):
            parts = targets
        case ast.AugAssign(target=part) | ast.AnnAssign(target=part, value=ast.expr()):
            parts = [part]
        case ast.Subscript(value=whole) | ast.keyword(value=whole):
            parts = [whole]
        case ast.Expr(value=ast.Call() as call):
            parts = [getattr(call.func, "value", None), *call.args, *call.keywords]
    return [variable for part in parts for variable in _variables_of(part)]
