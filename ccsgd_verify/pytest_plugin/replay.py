"""The shell command that runs one test again, from the folder where pytest was started."""

import os
import shlex
import sys
from argparse import ArgumentParser
from itertools import takewhile
from pathlib import Path

import pytest

# Without these a test might not be found, imported or selected as it was.
CARRIED = ("-c", "--config-file", "--rootdir", "--confcutdir", "--import-mode", "-o", "--override-ini", "-p", "-m")
REPORT = "--ccsgd-report"


def replay_command(item: pytest.Item, effort: str) -> str:
    # The `pytest` on the PATH may belong to another environment, and does not import from the current folder.
    python, start = Path(sys.executable), item.config.invocation_params.dir
    program = _from(start, python) if python.is_relative_to(start) else str(python)
    program = program if os.sep in program else os.curdir + os.sep + program
    return shlex.join([program, "-m", "pytest", *_selection(item), *_options(item.config), f"--ccsgd-effort={effort}"])


def _selection(item: pytest.Item) -> list[str]:
    path = _from(item.config.invocation_params.dir, item.path)
    if "[" not in path:
        return [f"{path}::{item.nodeid.partition('::')[2]}"]
    # pytest takes no path with a bracket in it.
    return [str(Path(*takewhile(lambda part: "[" not in part, Path(path).parts))), "-k", item.name]


def _from(start: Path, path: Path) -> str:
    relative = os.path.relpath(path, start)
    # pytest would read these as an option and as a file of arguments.
    return os.curdir + os.sep + relative if relative.startswith(("-", "@")) else relative


def _options(config: pytest.Config) -> list[str]:
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in (*CARRIED, REPORT):
        parser.add_argument(flag, dest=flag, action="append", nargs="?", default=[])
    typed = vars(parser.parse_known_args(list(map(str, config.invocation_params.args)))[0])
    options = [word for flag in CARRIED for value in typed[flag] if value is not None for word in (flag, value)]
    if config.option.ccsgd_report and not typed[REPORT]:
        options.append(f"{REPORT}=")  # it comes from addopts, and one case must not overwrite the report of them all
    return [*options, f"--ccsgd-seed={config.option.ccsgd_seed}"]
