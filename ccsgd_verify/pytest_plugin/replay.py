"""The shell command that runs one test again, from the folder where pytest was started.

It is stored with the report, so it holds names and relative paths, and none of the user's other words.
"""

import os
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import pytest

from .._util.commands import command, portable, program

# Without these a test might not be found or imported as it was.
CARRIED = ("-c", "--config-file", "--rootdir", "--confcutdir", "--import-mode", "-p")
REPORT = "--ccsgd-report"


def replay_command(item: pytest.Function, case_id: str, options: Sequence[str], left_out: Sequence[str]) -> str:
    start = item.config.invocation_params.dir
    path = portable(item.path, start)
    selection = [f"{path}::{item.nodeid.partition('::')[2]}"]
    # pytest takes no path with a bracket, and the ids of a test's other parameters are the user's words.
    if "[" in path or item.callspec.id != case_id:
        folder = Path(*takewhile(lambda part: "[" not in part, Path(path).parts))
        selection = [str(folder), "-k", f"{item.originalname} and {case_id}"]
    # The `pytest` on the PATH may belong to another environment, and does not import from the current folder.
    words = [program(sys.executable, start, "python"), "-m", "pytest", *selection, *options]
    return command(words, [item.path], start) + "".join(f"  # add your -o {name}" for name in left_out)


def options_to_repeat(config: pytest.Config) -> tuple[list[str], list[str]]:
    """The options of this run that a replay repeats, and the settings of ``-o`` whose values it may not hold."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in (*CARRIED, REPORT, "-m"):
        parser.add_argument(flag, dest=flag, action="append", nargs="?", default=[])
    parser.add_argument("-o", "--override-ini", dest="-o", action="append", default=[])
    typed = vars(parser.parse_known_args(list(map(str, config.invocation_params.args)))[0])
    options, left_out = [], []
    for flag in CARRIED:
        for value in filter(None, typed[flag]):
            options += [flag, portable(value, config.invocation_params.dir)]
    for setting in typed["-o"]:
        name, _, value = setting.partition("=")
        if os.path.exists(config.rootpath / value):  # noqa: PTH110, because Path.exists raises on a long text
            options += ["-o", f"{name}={portable(value, config.rootpath)}"]
        else:
            left_out.append(name)
    if typed["-m"]:
        options += ["-m", "ccsgd"]  # it may have overridden a -m in addopts
    if config.option.ccsgd_report and not typed[REPORT]:
        options.append(f"{REPORT}=")  # it comes from addopts, and one case must not overwrite the report of them all
    return [*options, f"--ccsgd-seed={config.option.ccsgd_seed}"], left_out
