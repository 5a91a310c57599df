"""Writing files safely, and telling whether this package's own have changed."""

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from uuid import uuid4

StrPath = str | os.PathLike[str]

# How a report, a page and a calibration begin, in every release. An empty file holds nothing to lose.
OUR_OPENINGS = re.compile(
    rb"""\s*( \{\s*"format":\s*"ccsgd-verify\ report"
           | <!DOCTYPE\ html>.*<title>[^<]*CCSGD\ verification
           | \{\s*"command":\s*"ccsgd-verify\ calibrate
           | \Z )""",
    re.DOTALL | re.VERBOSE,
)


def is_our_file(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(OUR_OPENINGS.match(file.peek()))


def require_replaceable(*paths: Path) -> None:
    for path in paths:
        if path.exists() and not is_our_file(path):
            raise FileExistsError(f"{path} was not written by ccsgd-verify; move it, or write somewhere else.")


@contextmanager
def replacing(*paths: Path) -> Iterator[None]:
    """Remove these files of an earlier run, and keep other runs waiting while the block writes new ones.

    So the files, which share a folder, are never of two runs, even if this one is killed. The folder itself is
    locked, which leaves nothing behind. Windows and some network disks have no such lock, and go without.
    """
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        with suppress(ImportError, OSError):
            import fcntl

            folder = os.open(paths[0].parent, os.O_RDONLY)
            stack.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX)
        require_replaceable(*paths)
        for path in paths:
            path.unlink(missing_ok=True)
        yield


def write_atomically(path: StrPath, text: str) -> None:
    """A reader finds the old file or the new one, never half of either."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    # Not tempfile, whose files only their owner can read.
    draft = target.with_name(f".{uuid4().hex}.tmp")
    try:
        # An undecodable file name in a message holds lone surrogates, which UTF-8 refuses.
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


@cache
def source_fingerprint() -> str:
    """A digest of this package's source, which tells whether two processes or two runs have the same code."""
    sources = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()[:12]
