"""Recompiles the user's functions so that each expression reports its value.

An expression ``e`` becomes ``recorder.end(recorder.begin(site), e)``, which evaluates to ``e``. Nothing is evaluated
twice or out of turn, and the values are the user's own arrays, so casts, buffers and compiled libraries behave as ever.
"""

import ast
import gc
import linecache
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from threading import RLock
from types import CodeType, FunctionType
from typing import Any

from ..._util.source import Span

PLACEHOLDER = "the recorder of ccsgd_verify"  # a constant, which is replaced once the code is compiled
# These are no values in themselves, or none that could depend on z.
NOT_RECORDED = (ast.Constant, ast.Starred, ast.Slice, ast.Lambda, ast.GeneratorExp, ast.Yield, ast.YieldFrom)

_SWAPPING = RLock()


class Role(Enum):
    """What a recorded value is to the code around it."""

    OPERAND = auto()  # of the expression around it or, if it is returned, of the call
    VARIABLE = auto()  # an operand that was computed earlier
    PART = auto()  # an operand that is an attribute or an item
    TEST = auto()  # decides which statements run
    STATEMENT = auto()  # is given a name, or thrown away
    WRITE = auto()  # reaches variables in a changed form: an array after a write into it, or one that is unpacked


@dataclass(frozen=True, eq=False)
class Site:
    """A piece of source code whose value is recorded."""

    file: str
    span: Span
    role: Role
    function: str


@contextmanager
def instrumented(codes: Collection[CodeType], recorder: Any, sites: list[Site]) -> Iterator[None]:
    """Within this, the functions that have these codes report to ``recorder``, by positions in ``sites``.

    Functions whose source is missing or has changed are left as they are.
    """
    replacements = {}
    for file in dict.fromkeys(code.co_filename for code in codes):
        candidates = _recompiled(file, recorder, sites)
        for code in codes:
            if code.co_filename == file and (twin := _counterpart(code, candidates)):
                replacements[id(code)] = twin
    # A function may be held anywhere: in a closure, a partial, an object or a library's wrapper.
    with _SWAPPING:
        functions = [found for found in gc.get_referrers(*codes) if isinstance(found, FunctionType)] if codes else []
        originals = {function: function.__code__ for function in functions}
        try:
            for function, code in originals.items():
                function.__code__ = replacements.get(id(code), code)
            yield
        finally:
            for function, code in originals.items():
                function.__code__ = code


def _recompiled(file: str, recorder: Any, sites: list[Site]) -> list[CodeType]:
    """Every function of a file, instrumented."""
    with suppress(SyntaxError, ValueError):
        tree = _Instrumenter(file, sites).visit(ast.parse("".join(linecache.getlines(file))))
        module = compile(ast.fix_missing_locations(tree), file, "exec", dont_inherit=True)
        return list(_with_nested(_bound(module, recorder)))
    return []


def _bound(code: CodeType, recorder: Any) -> CodeType:
    def bound(constant: Any) -> Any:
        if isinstance(constant, CodeType):
            return _bound(constant, recorder)
        return recorder if isinstance(constant, str) and constant == PLACEHOLDER else constant

    return code.replace(co_consts=tuple(map(bound, code.co_consts)))


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _counterpart(code: CodeType, candidates: list[CodeType]) -> CodeType | None:
    """The candidate that was compiled from the same text. Of lambdas on one line, that is told by the columns."""

    def outline(of: CodeType) -> tuple[object, ...]:
        return of.co_name, of.co_firstlineno, of.co_freevars, of.co_argcount

    alike = [other for other in candidates if outline(other) == outline(code) and {*code.co_names} <= {*other.co_names}]
    positions = set(code.co_positions())
    return max(alike, key=lambda other: len(positions.intersection(other.co_positions())), default=None)


class _Instrumenter(ast.NodeTransformer):
    def __init__(self, file: str, sites: list[Site]) -> None:
        self.file, self.sites, self.function = file, sites, ""
        self.roles: dict[ast.AST, Role | None] = {}  # set by a node's parent; None leaves the node unrecorded

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.pattern | ast.JoinedStr | ast.arguments):
            return node
        self._assign_roles(node)
        changed, outer = _changed_by(node), self.function
        self.function = node.name if isinstance(node, ast.FunctionDef) else outer
        self.generic_visit(node)
        self.function = outer
        if changed:
            return self._as_write(node, changed)
        role = self.roles.get(node, _usual_role(node))
        if role is None or not isinstance(node, ast.expr) or isinstance(node, NOT_RECORDED):
            return node
        return self._call("end", node, self._call("begin", node, self._site(node, role)), node)

    def _assign_roles(self, node: ast.AST) -> None:
        match node:
            case ast.Call(func=called):
                self.roles[called] = None
            case ast.Subscript(slice=ast.Tuple() as indices):
                self.roles[indices] = None
            case ast.If(test=test) | ast.While(test=test):
                self.roles[test] = Role.TEST
            case (
                ast.For(iter=value)
                | ast.comprehension(iter=value)
                | ast.Assign(targets=[ast.Tuple() | ast.List(), *_], value=value)
            ):
                self.roles[value] = Role.WRITE
            case ast.Assert(test=value) | ast.Assign(value=value) | ast.AnnAssign(value=ast.expr() as value):
                # A variable stays one, or its value would seem to arise here.
                if not _changed_by(node) and _usual_role(value) is Role.OPERAND:
                    self.roles[value] = Role.STATEMENT

    def _as_write(self, statement: Any, changed: list[str]) -> list[ast.stmt]:
        """The statement as one step, from the variables that it changes to their values afterwards."""
        site = self._site(statement, Role.WRITE)

        def variables() -> ast.expr:
            parsed = ast.parse(f"({', '.join(changed)},)", mode="eval").body
            for node in ast.walk(parsed):
                ast.copy_location(node, statement)
            return parsed

        steps = [self._call("begin", statement, site), self.visit(variables())]
        last = self._call("end", statement, site, variables())
        *before, after = (ast.copy_location(ast.Expr(step), statement) for step in (*steps, last))
        return [*before, statement, after]

    def _site(self, node: Any, role: Role) -> ast.expr:
        span = node.lineno, node.end_lineno, node.col_offset, node.end_col_offset
        self.sites.append(Site(self.file, span, role, self.function))
        return ast.Constant(len(self.sites) - 1)

    @staticmethod
    def _call(method: str, at: ast.AST, *arguments: ast.expr) -> ast.expr:
        function = ast.Attribute(ast.Constant(PLACEHOLDER), method, ast.Load())
        return ast.copy_location(ast.Call(function, list(arguments), []), at)


def _usual_role(node: ast.AST) -> Role | None:
    if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del):
        return None
    if isinstance(node, ast.Name):
        return Role.VARIABLE
    return Role.PART if isinstance(node, ast.Attribute | ast.Subscript) else Role.OPERAND


def _changed_by(node: ast.AST) -> list[str]:
    """The variables that a statement may change in place."""
    targets: list[ast.expr] = []
    match node:
        case ast.AugAssign(target=target) | ast.Assign(targets=[ast.Subscript() as target]):
            targets = [target]
        case ast.Expr(value=ast.Call(func=called, args=arguments, keywords=keywords)):
            receiver = [called.value] if isinstance(called, ast.Attribute) else []
            targets = [*receiver, *arguments, *(keyword.value for keyword in keywords)]
    return [name for name in map(_variable_of, targets) if name]


def _variable_of(node: ast.expr) -> str | None:
    """The text of ``a.b`` in ``a.b[i][j]``, which can be read again without any effect."""
    while isinstance(node, ast.Subscript):
        node = node.value
    root = node
    while isinstance(root, ast.Attribute):
        root = root.value
    return ast.unparse(node) if isinstance(root, ast.Name) else None
