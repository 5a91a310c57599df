"""Finds the subjects that a command line names."""

import runpy
from collections.abc import Mapping, Sequence, Set
from importlib import import_module
from pathlib import Path
from typing import Any

from .._util.text import describe_error
from ..checks.own import OwnCheck
from ..subjects.builtin import BUILT_IN
from ..subjects.subject import Subject
from .plan import in_fixed_order
from .workspace import Workspace


def load(targets: Sequence[str]) -> tuple[list[Subject], dict[Subject, Workspace], dict[Subject, list[OwnCheck]]]:
    """The subjects of the targets, and for each that is not built in, its workspace and the checks in its file.

    A target is ``file.py``, ``file.py:name``, ``module:name`` or a built-in's name. None means every built-in.
    """
    subjects: list[Subject] = []
    workspaces: dict[Subject, Workspace] = {}
    own_checks: dict[Subject, list[OwnCheck]] = {}
    for target in targets or BUILT_IN:
        if target in BUILT_IN:
            subjects.append(BUILT_IN[target]())
            continue
        source, name = _split(target)
        # As under `python file.py` and `python -m module`, neighbouring modules can be imported.
        home = Path(source).resolve().parent if source.endswith(".py") else Path.cwd()
        workspace = Workspace([str(home)])
        with workspace.entered():
            variables = _variables(source)
        if name and name not in variables:
            raise ValueError(f"{source} has no {name!r}.")
        found = _subjects_among([variables[name]] if name else list(variables.values()))
        if not found:
            raise ValueError(f"{target} holds no subject; write problem = cv.Problem(score, dim=...) at its top level.")
        subjects += found
        workspaces |= dict.fromkeys(found, workspace)
        for subject in found:
            own_checks[subject] = [value for value in variables.values() if isinstance(value, OwnCheck)]
    return subjects, workspaces, own_checks


def _split(target: str) -> tuple[str, str]:
    """The file or module, and the variable's name if there is one."""
    if target.endswith(".py"):
        return target, ""
    source, _, name = target.rpartition(":")
    if not source:
        raise ValueError(
            f"{target!r} is not a target; give file.py, file.py:name, module:name or one of {', '.join(BUILT_IN)}."
        )
    return source, name


def _variables(source: str) -> Mapping[str, Any]:
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise ValueError(f"{source} does not exist.")
    try:
        return runpy.run_path(str(Path(source).absolute())) if is_file else vars(import_module(source))
    except (Exception, SystemExit) as error:
        raise ValueError(f"Loading {source} raised {describe_error(error)}.") from error


def _subjects_among(values: Sequence[object]) -> list[Subject]:
    """Each subject once, whether it stands alone or in a list, a tuple or a set."""
    subjects: list[Subject] = []
    for value in values:
        items = value if isinstance(value, list | tuple | set | frozenset) else [value]
        found = [item for item in items if isinstance(item, Subject)]
        subjects += in_fixed_order(found) if isinstance(value, Set) else found
    return list(dict.fromkeys(subjects))
