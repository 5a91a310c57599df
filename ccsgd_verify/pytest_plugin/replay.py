"""The shell command that runs one test again, from the folder where pytest was started."""

import sys
from argparse import ArgumentParser
from functools import cache, partial
from itertools import takewhile
from pathlib import Path

import pytest

from .._util.commands import command, from_here, program

# Without these a test might not be found, imported or selected as it was.
PATHS = ("-c", "--config-file", "--rootdir", "--confcutdir")
CARRIED = (*PATHS, "--import-mode", "-o", "--override-ini", "-p", "-m")
REPORT = "--ccsgd-report"


class Replays:
    """Writes each test's command. What the commands share is worked out once, since there may be thousands."""

    def __init__(self, config: pytest.Config) -> None:
        start = config.invocation_params.dir
        # The `pytest` on the PATH may belong to another environment, and does not import from the current folder.
        self.program = [program(sys.executable, start, "python"), "-m", "pytest"]
        self.options = _options(config)
        self.from_here = cache(partial(from_here, start=start))

    def command(self, item: pytest.Item, effort: str) -> str:
        path = self.from_here(item.path)
        words = [*self.program, *_selection(item, path or item.path.name), *self.options, f"--ccsgd-effort={effort}"]
        return command(words, [] if path else [item.path.name])


def _selection(item: pytest.Item, path: str) -> list[str]:
    if "[" not in path:
        return [f"{path}::{item.nodeid.partition('::')[2]}"]
    # pytest takes no path with a bracket in it.
    return [str(Path(*takewhile(lambda part: "[" not in part, Path(path).parts))), "-k", item.name]


def _portable(path: str, config: pytest.Config) -> str:
    return from_here(path, config.invocation_params.dir) or Path(path).name


def _options(config: pytest.Config) -> list[str]:
    """The options of this run that a replay repeats."""
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in (*CARRIED, REPORT):
        parser.add_argument(flag, dest=flag, action="append", nargs="?", default=[])
    typed = vars(parser.parse_known_args(list(map(str, config.invocation_params.args)))[0])
    for flag in PATHS:
        typed[flag] = [value and _portable(value, config) for value in typed[flag]]
    options = [word for flag in CARRIED for value in typed[flag] if value is not None for word in (flag, value)]
    if config.option.ccsgd_report and not typed[REPORT]:
        options.append(f"{REPORT}=")  # it comes from addopts, and one case must not overwrite the report of them all
    return [*options, f"--ccsgd-seed={config.option.ccsgd_seed}"]
