"""Finds the subjects that a command line names."""

import runpy
import sys
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from .._util.text import describe_error
from ..problems.builtin import BUILT_IN
from ..problems.subject import Subject


def load(targets: Sequence[str]) -> list[Subject]:
    """``file.py``, ``file.py:name``, ``module:name`` or a built-in's name; none means every built-in."""
    return [subject for target in targets or BUILT_IN for subject in _load(target)]


def _load(target: str) -> list[Subject]:
    if target in BUILT_IN:
        return [BUILT_IN[target]()]
    source, name = (target, "") if target.endswith(".py") else target.rpartition(":")[::2]
    if not source:
        raise ValueError(
            f"{target!r} is not a target; give file.py, file.py:name, module:name or one of {', '.join(BUILT_IN)}."
        )
    names = _names(source)
    if name and name not in names:
        raise ValueError(f"{source} has no {name!r}.")
    values = [names[name]] if name else names.values()
    listed = (item for value in values for item in (value if isinstance(value, list | tuple) else [value]))
    if not (subjects := list(dict.fromkeys(item for item in listed if isinstance(item, Subject)))):
        raise ValueError(f"{target} holds no subject; write problem = cv.Problem(score, dim=...) at its top level.")
    return subjects


def _names(source: str) -> Mapping[str, Any]:
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise ValueError(f"{source} does not exist.")
    # As under `python file.py` and `python -m module`, neighbouring modules can be imported.
    sys.path.insert(0, str(Path(source).resolve().parent if is_file else Path.cwd()))
    try:
        return runpy.run_path(source) if is_file else vars(import_module(source))
    except (Exception, SystemExit) as error:
        raise ValueError(f"Loading {source} raised {describe_error(error)}.") from error
