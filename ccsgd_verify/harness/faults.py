"""Tells an exception of the user's code from a fault of ours, and puts ours into words."""

import sys
from traceback import walk_tb

from .._util.redaction import private
from .._util.source import PACKAGE, module_of
from ..method.adapter import ScoreError

# What our own code computes with. A frame of any other package belongs to the user's function.
OUR_LIBRARIES = {PACKAGE, "narwhals", "numpy", "pandas", "scipy", "statsmodels", "threadpoolctl"}
# Subjects call the user's functions, and refuse what they return. Built-in ones are our own.
SUBJECTS = (f"{PACKAGE}.subjects.", f"{PACKAGE}._util.tables")
BUILT_IN = f"{PACKAGE}.subjects.builtin"


def is_ours(error: BaseException) -> bool:
    """Whether ``error`` arose without passing through the user's code, and is no refusal of that code."""
    chain = [error]
    while (cause := chain[-1].__cause__) and cause not in chain:
        chain.append(cause)
    modules = [module_of(frame) for link in chain for frame, _ in walk_tb(link.__traceback__)]
    raised_by_subject = modules[-1].startswith(SUBJECTS) and not modules[-1].startswith(BUILT_IN)
    if raised_by_subject or any(isinstance(link, ScoreError) for link in chain):
        return False
    return {module.partition(".")[0] for module in modules} <= OUR_LIBRARIES | sys.stdlib_module_names


def traceback_text(error: BaseException) -> str:
    """A traceback that names modules and not files, so that a report shows no folder of the user's machine."""
    lines = ["Traceback (most recent call last):"]
    for frame, line in walk_tb(error.__traceback__):
        lines.append(f"  {module_of(frame)}, line {line}, in {frame.f_code.co_name}")
    lines.append(f"{type(error).__name__}: {private(str(error))}")
    return "\n".join(lines)
