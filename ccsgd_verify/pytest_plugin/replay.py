"""The shell command that runs one test again, from the folder where pytest was started."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import pytest

from .._util.commands import command, portable, program

# Without these a test might not be found, imported or selected as it was.
PATHS = ("-c", "--config-file", "--rootdir", "--confcutdir")
CARRIED = (*PATHS, "--import-mode", "-o", "--override-ini", "-p", "-m")
REPORT = "--ccsgd-report"


def replay_command(item: pytest.Item, options: Sequence[str]) -> str:
    start = item.config.invocation_params.dir
    path = portable(item.path, start)
    selection = [f"{path}::{item.nodeid.partition('::')[2]}"]
    if "[" in path:  # pytest takes no such path
        selection = [str(Path(*takewhile(lambda part: "[" not in part, Path(path).parts))), "-k", item.name]
    # The `pytest` on the PATH may belong to another environment, and does not import from the current folder.
    words = [program(sys.executable, start, "python"), "-m", "pytest", *selection, *options]
    return command(words, [item.path], start)


def options_to_repeat(config: pytest.Config) -> list[str]:
    """The options of this run that a replay repeats."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in (*CARRIED, REPORT):
        parser.add_argument(flag, dest=flag, action="append", nargs="?", default=[])
    typed = vars(parser.parse_known_args(list(map(str, config.invocation_params.args)))[0])
    options = []
    for flag in CARRIED:
        for value in typed[flag]:
            if value is not None:
                options += [flag, portable(value, config.invocation_params.dir) if flag in PATHS else value]
    if config.option.ccsgd_report and not typed[REPORT]:
        options.append(f"{REPORT}=")  # it comes from addopts, and one case must not overwrite the report of them all
    return [*options, f"--ccsgd-seed={config.option.ccsgd_seed}"]
