"""Writing files safely, and telling whether this package's own have changed."""

import hashlib
import os
from functools import cache
from pathlib import Path
from uuid import uuid4

StrPath = str | os.PathLike[str]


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
