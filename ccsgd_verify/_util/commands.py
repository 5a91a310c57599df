"""Writes commands that run on another machine, and show no folder of this one."""

import os
import shlex
from collections.abc import Sequence
from functools import cache
from pathlib import Path

# Parts of a path such as /home/ann. From a folder that shares fewer with a file, the way there would spell them out.
PRIVATE_PARTS = 3


@cache  # a run may have thousands of commands
def is_far(path: str | Path, start: Path) -> bool:
    return Path(path).is_absolute() and not Path(path).is_relative_to(Path(*start.parts[:PRIVATE_PARTS]))


@cache
def portable(path: str | Path, start: Path) -> str:
    """A path as it reads from the folder ``start``, or its last part alone if it lies far from there."""
    if not Path(path).is_absolute():
        return str(path)
    relative = Path(path).name if is_far(path, start) else os.path.relpath(path, start)
    # A program would read these as an option and as a file of arguments.
    return os.curdir + os.sep + relative if relative.startswith(("-", "@")) else relative


@cache
def program(path: str, start: Path, name: str) -> str:
    """A program by its path if that lies under ``start``, as in a project's own environment, or else by ``name``."""
    if not (start / path).is_relative_to(start):
        return name
    relative = portable(path, start)
    return relative if os.sep in relative else os.curdir + os.sep + relative


def command(words: Sequence[str], files: Sequence[str | Path], start: Path) -> str:
    """A line for the shell, with a comment on those of its files that go without their folders."""
    far = [shlex.quote(Path(file).name.partition(":")[0]) for file in files if is_far(file, start)]
    comment = f"  # in the folder of {', '.join(far)}" if far else ""
    return shlex.join(words) + comment.replace("\n", " ")
