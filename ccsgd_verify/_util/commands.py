"""Writes commands that run on another machine, and show no folder of this one."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

# Parts of a path such as /home/ann. From a folder that shares fewer with a file, the way there would spell them out.
PRIVATE_PARTS = 3


def from_here(path: str | os.PathLike[str], start: Path) -> str | None:
    """A path as it reads from the folder ``start``, or None if it is absolute and lies far from there."""
    if not (given := Path(path)).is_absolute():
        return os.fspath(path)
    if not given.is_relative_to(Path(*start.parts[:PRIVATE_PARTS])):
        return None
    relative = os.path.relpath(given, start)
    # A program would read these as an option and as a file of arguments.
    return os.curdir + os.sep + relative if relative.startswith(("-", "@")) else relative


def program(path: str, start: Path, name: str) -> str:
    """A program by its path if that lies under ``start``, as in a project's own environment, or else by ``name``."""
    if not Path(path).absolute().is_relative_to(start) or (relative := from_here(path, start)) is None:
        return name
    return relative if os.sep in relative else os.curdir + os.sep + relative


def command(words: Sequence[str], elsewhere: Sequence[str] = ()) -> str:
    """A line for the shell, with a comment on the files that it names without their folders."""
    comment = f"  # in the folder of {', '.join(map(shlex.quote, elsewhere))}" if elsewhere else ""
    return shlex.join(words) + " ".join(comment.split("\n"))
